"""Numbers derived from a field: its peak, its minimum, or its mean over a region."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.designs.trial import QUANTITIES
from uq_core.data.geometry import EAST, Quantity
from uq_core.data.layout import Layout
from uq_core.errors import InputError, suggestion

_FORM = "Write peak, minimum or mean, with an optional region, as in mean:lat=30..60,lon=-10..40."


@dataclass(frozen=True, eq=False)
class Derived:
    quantity: Quantity
    kind: str
    channel: int
    points: Array | slice
    shares: Array  # of the region's area, at each of its points
    placed: bool  # coordinates bound the region

    @classmethod
    def parse(cls, text: str, layout: Layout, present: Array) -> "Derived":
        kind, channel, region = parse_quantity(text, layout.channels)
        geometry = layout.geometry
        inside = present[:, channel].copy()
        for axis, span in region.items():
            inside &= _within(layout, axis, span)
        if not inside.any():
            raise InputError(f"The region of '{text}' holds no point of the field.")
        areas = np.ones(geometry.points) if geometry.weights is None else geometry.weights
        quantity = Quantity(text, layout.channels[channel].units)
        shares = areas[inside] / areas[inside].sum()
        points = slice(None) if inside.all() else np.flatnonzero(inside)  # a slice copies nothing
        return cls(quantity, kind, channel, points, shares, bool(region))

    def of(self, fields: Array) -> Array:
        """(..., points, channels) -> (...)"""
        if self.kind == "mean":
            return self.average(fields)
        values = fields[..., self.points, self.channel]
        extreme = values.max(axis=-1) if self.kind == "peak" else values.min(axis=-1)
        return extreme.astype(np.float64)

    def average(self, fields: Array) -> Array:
        return fields[..., self.points, self.channel] @ self.shares


def parse_quantity(text: str, channels: Sequence[Quantity]) -> tuple[str, int, dict[str, str]]:
    """Its kind, its channel's number, and the range of each axis that bounds its region."""
    kind, _, conditions = (part.strip() for part in text.partition(":"))
    if kind not in QUANTITIES:
        raise InputError(f"There is no quantity '{kind}'.{suggestion(kind, QUANTITIES)} {_FORM}")
    pairs = (item.partition("=") for item in conditions.split(",") if item.strip())
    region = {name.strip(): value.strip() for name, _, value in pairs}
    names = [channel.name for channel in channels]
    name = region.pop("channel", names[0] if len(names) == 1 else "")
    if name not in names:
        raise InputError(
            f"'{text}' must name one of {', '.join(names)}, as in {kind}:channel=NAME."
        )
    return kind, names.index(name), region


def _within(layout: Layout, name: str, span: str) -> Array:
    axes = [axis.name for axis in layout.geometry.axes]
    if name not in axes:
        raise InputError(f"The field has no axis '{name}'. Its axes are {', '.join(axes)}.")
    try:
        low, high = map(float, span.split(".."))
    except ValueError:
        raise InputError(f"'{span}' is not a range. {_FORM}") from None
    values = layout.geometry.coordinates[:, axes.index(name)]
    if layout.geometry.axes[axes.index(name)].standard_units == EAST and high - low < 360:
        return (values - low) % 360 <= (high - low) % 360
    return (low <= values) & (values <= high)

"""A band as it is drawn, and the user's choice of a window, points and a channel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.conformal.band import Band
from uq_core.conformal.level import percent
from uq_core.data.dataset import time_label
from uq_core.data.geometry import EAST, Geometry, Quantity
from uq_core.errors import InputError, suggestion


@dataclass(frozen=True, eq=False)
class BandView:
    geometry: Geometry
    channels: tuple[Quantity, ...]
    # mean, lower, upper, promised and any truth, each (windows, points, channels).
    fields: Mapping[str, Array]
    ticks: Array  # (windows, channels): the date or the number of each
    along: str  # what the windows count
    name: str  # of the band, as in "95% band"

    def channel(self, given: Any) -> int:
        names = [own.name for own in self.channels]
        return position("channel", 0 if given is None else given, len(names), names)

    def window(self, given: Any, channel: int, what: str) -> int:
        """By its number, or by its date. With none it is the last."""
        ticks = self.ticks[:, channel]
        if given is None or isinstance(given, Integral) or ticks.dtype.kind != "M":
            return position(what, -1 if given is None else given, len(ticks))
        found = np.flatnonzero(ticks == pd.to_datetime(given, utc=True, errors="coerce").asm8)
        if not len(found):
            first, last = map(time_label, (ticks.min(), ticks.max()))
            raise InputError(
                f"{what} is {given!r}, but must be one of the times from {first} to {last}."
            )
        return int(found[0])

    def points(self, given: Any) -> list[int]:
        """A point is a number, a name or a dictionary of coordinates. A list holds several."""
        return [self._point(own) for own in (given if isinstance(given, list) else [given])]

    def point_label(self, point: int) -> str:
        if self.geometry.names:
            return self.geometry.names[point]
        place = zip(self.geometry.axes, self.geometry.coordinates[point], strict=True)
        return ", ".join(f"{axis.name} = {value:.4g}" for axis, value in place)

    def window_label(self, window: int, channel: int) -> str:
        tick = self.ticks[window, channel]
        return (
            time_label(tick).replace("T", " ")
            if tick.dtype.kind == "M"
            else f"{self.along} {tick:g}"
        )

    def _point(self, given: Any) -> int:
        geometry = self.geometry
        if not isinstance(given, Mapping):
            return position("point", given, geometry.points, geometry.names or ())
        names = [axis.name for axis in geometry.axes]
        if set(given) != set(names):
            raise InputError(f"point has {list(given)}, but must give each of {names}.")
        offsets = geometry.coordinates - [given[name] for name in names]
        around = [axis.standard_units == EAST for axis in geometry.axes]
        offsets = np.where(around, (offsets + 180) % 360 - 180, offsets)
        return int(np.square(offsets).sum(axis=1).argmin())


def band_name(band: Band) -> str:
    return "band" if band.terms is None else f"{percent(1 - band.terms.level.alpha)} band"


def position(what: str, given: Any, count: int, names: Sequence[str] = ()) -> int:
    """Of a name, or of a number that may count from the end."""
    if isinstance(given, str) and given in names:
        return names.index(given)
    if isinstance(given, Integral) and -count <= int(given) < count:
        return int(given) % count
    named = f", or a name such as {names[0]!r}" if names else ""
    hint = suggestion(given, names) if isinstance(given, str) else ""
    raise InputError(
        f"{what} is {given!r}, but must be a number from 0 to {count - 1}{named}.{hint}"
    )

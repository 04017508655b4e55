"""Where sensors may go: the option `candidates`."""

import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry
from uq_core.errors import InputError
from uq_files.axes.vocabulary import is_longitude
from uq_files.field.space import axis_names, on_the_map
from uq_files.options import FilesOptions, is_table_file
from uq_files.placing.positions import points_of, table_of
from uq_files.sources.catalogue import Catalogue
from uq_readers import match_names, plain_axis

# Limits are widened by this share of a coordinate, which may have been stored in single precision.
_ROUNDING = 1e-6


def candidate_points(
    geometry: Geometry, present: Array, catalogue: Catalogue, options: FilesOptions
) -> Array:
    """Mark the (points,) that the option allows. `present` marks those that have values."""
    if not (text := options.candidates):
        return present
    allowed = np.zeros(geometry.points, dtype=bool)
    if is_table_file(text) or (geometry.names and "=" not in text):
        table = table_of(text, geometry, catalogue)
        labels = [f"{row + 1} of the candidates" for row in range(len(table))]
        allowed[points_of(table, geometry, present, labels)] = True
        return allowed
    for region in filter(str.strip, text.split(";")):
        inside = np.logical_and.reduce([_within(part, geometry) for part in region.split(",")])
        if not (inside & present).any():
            raise InputError(
                f"candidates has the region '{region.strip()}', where the field has no values. "
                f"It spans {_extent(on_the_map(geometry))}. Separate regions by semicolons."
            )
        allowed |= inside
    return allowed & present


def _within(condition: str, geometry: Geometry) -> Array:
    """Mark the points that meet `x=0..1`, `x=..1`, `x=0..`, or `x=0` for the nearest value."""
    name, _, span = (part.strip() for part in condition.partition("="))
    frames = (geometry, on_the_map(geometry))
    axes = {axis.name: (frame, at) for frame in frames for at, axis in enumerate(frame.axes)}
    first, dots, last = (part.strip() for part in span.partition(".."))
    try:
        frame, at = list(axes.values())[match_names([name], axes, plain_axis)[name]]
        low, high = (float(first or "-inf"), float(last or "inf")) if dots else (float(span),) * 2
    except (KeyError, ValueError):
        example = geometry.axes[0].name
        raise InputError(
            f"candidates has '{condition.strip()}', which is no range of {axis_names(frames[1])}. "
            f"Write {example}=0..0.5, with a decimal point, or name a table of points."
        ) from None
    values = np.asarray(frame.coordinates[:, at], dtype=np.float64)
    slack = _ROUNDING * np.abs(values).max()
    if is_longitude(frame.axes[at]) and high - low < 360:  # eastward, across any date line
        values = low + (values - low + slack) % 360 - slack
        high = low + (high - low) % 360
    if not dots:
        away = np.abs(values - low)
        away = np.minimum(away, 360 - away) if is_longitude(frame.axes[at]) else away
        near = away.min() <= max(slack, np.diff(np.unique(values)).max(initial=0) / 2)
        return near & (away <= away.min() + slack)
    return (values >= low - slack) & (values <= high + slack)


def _extent(geometry: Geometry) -> str:
    limits = zip(geometry.axes, geometry.coordinates.T, strict=True)
    return ",".join(f"{axis.name}={at.min():g}..{at.max():g}" for axis, at in limits)

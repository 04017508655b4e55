"""The channels and the geometry of arrays that come with no run."""

from math import prod

import numpy as np

from uq_core.data.geometry import Geometry, Grid, Mesh, Quantity
from uq_core.io.labels import Labels
from uq_core.io.numeric import FieldShape


def channels_of(field: FieldShape, labels: Labels | None) -> tuple[Quantity, ...]:
    named = labels.units if labels else {"": ""}
    if field.channel_axis is None or (labels and labels.dataset):
        return tuple(Quantity(name or "field", units) for name, units in named.items())
    names = [f"channel {at}" for at in range(field.channels)]
    ticks = labels and labels.coordinates.get(labels.dims[field.channel_axis])
    if ticks and len(np.unique(ticks.values)) == field.channels:
        names = [str(tick) for tick in ticks.values]
    return tuple(Quantity(name, next(iter(named.values()))) for name in names)


def geometry_of(field: FieldShape, labels: Labels | None) -> Geometry:
    """A geometry to draw on. Where there are no coordinates, points are at their indices."""
    dims = labels.dims if labels else ()
    sizes = {
        dims[axis] if axis < len(dims) else f"axis {axis + 1}": field.shape[axis]
        for axis in field.point_axes
        if field.shape[axis] > 1
    }
    numeric = {
        name: coordinate
        for name, coordinate in (labels.coordinates if labels else {}).items()
        if coordinate.values.dtype.kind in "iuf" and np.isfinite(coordinate.values).all()
    }
    positions = {n: c for n, c in numeric.items() if c.dims == tuple(sizes) and n not in sizes}
    own = labels.coordinates.get(next(iter(sizes))) if labels and len(sizes) == 1 else None
    names = tuple(own.values.tolist()) if own and own.values.dtype.kind == "U" else None
    if len(sizes) == 1 and len(positions) in (2, 3):
        axes = tuple(Quantity(name, coordinate.units) for name, coordinate in positions.items())
        return Mesh(axes, np.stack([c.values for c in positions.values()], axis=1), names=names)
    if len(sizes) > 3:
        *leading, up, across = sizes
        merged = {" x ".join(leading): prod(sizes[name] for name in leading)}
        sizes = merged | {up: sizes[up], across: sizes[across]}

    quantities = []
    ticks = []
    for name, size in (sizes or {"output": 1}).items():
        values = numeric[name].values.astype(np.float64) if name in numeric else np.zeros(size)
        if size > 1 and abs(np.sign(np.diff(values)).sum()) == size - 1:
            quantities.append(Quantity(name, numeric[name].units))
            ticks.append(values)
        else:
            quantities.append(Quantity(name, "index"))
            ticks.append(np.arange(size, dtype=np.float64))
    return Grid(tuple(quantities), tuple(ticks), names=names)

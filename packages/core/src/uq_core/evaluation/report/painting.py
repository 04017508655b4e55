"""Colouring the cells or the points of a geometry."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry, Mesh

_CORNERS = {"triangle": 3, "quad": 4}
# Beyond so many points, whatever is smaller than a pixel is averaged into an image.
_MOST_DRAWN = 20_000
_PIXELS = 256
MOST_OUTLINED = 500
_LEAST_TRIANGLES = 4000
_QUARTERS = [[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]]  # of three corners, then three midpoints


def cell_edges(ticks: Array) -> Array:
    """The (ticks + 1,) bounds of the cells around ascending ticks."""
    half = np.diff(ticks) / 2 if len(ticks) > 1 else np.array([0.5])
    return np.concatenate([ticks[:1] - half[0], ticks[:-1] + half, ticks[-1:] + half[-1]])


def paint(
    axes: Axes, geometry: Geometry, plane: list[int], values: Array, merge: str, **style: Any
) -> Any:
    """Colour (points,) values in the plane of two of the geometry's axes, across and then up.

    A 3-D grid shows its middle slice. Where points share a pixel, `merge` says whether it gets
    their "mean" or their "max". The first is for amounts, which are also interpolated between a
    mesh's nodes, and the second for classes. The result carries the colour scale.
    """
    # One scale for all that is drawn.
    style.setdefault("norm", Normalize(np.fmin.reduce(values), np.fmax.reduce(values)))
    if isinstance(geometry, Mesh):
        return _draw_mesh(axes, geometry, plane, values, merge, style)
    image = np.moveaxis(values.reshape(geometry.shape), plane, (-1, -2))
    image = image[len(image) // 2] if image.ndim == 3 else image
    x, y = (np.asarray(geometry.ticks[axis], dtype=np.float64) for axis in plane)
    image = image[np.ix_(np.argsort(y), np.argsort(x))]
    return axes.pcolorfast(cell_edges(np.sort(x)), cell_edges(np.sort(y)), image, **style)


def _draw_mesh(
    axes: Axes, mesh: Mesh, plane: list[int], values: Array, merge: str, style: dict[str, Any]
) -> Any:
    """Fill the cells of a plane mesh. Anything else is shown as points, seen from above."""
    corners = [_CORNERS.get(kind.rstrip("0123456789")) for kind, _ in mesh.cells]
    large = mesh.points > _MOST_DRAWN
    if not corners or None in corners:
        if large:
            return _draw_pixels(axes, mesh.coordinates[:, plane], values, merge, style)
        order = np.argsort(mesh.coordinates[:, -1])
        x, y = mesh.coordinates[order].T[plane]
        size = min(45, max(1, 8_000 / mesh.points))
        style |= {"edgecolors": "#555555", "linewidths": 0.4 if mesh.points < MOST_OUTLINED else 0}
        return axes.scatter(x, y, size, values[order], plotnonfinite=True, **style)
    blocks = [cells[:, :count] for (_, cells), count in zip(mesh.cells, corners, strict=True)]
    vertices = (mesh.coordinates if mesh.vertices is None else mesh.vertices)[:, plane]
    outlines = [vertices[cells] for cells in blocks]
    if mesh.vertices is None:
        at_corners = [values[cells] for cells in blocks]
    else:
        at_corners = np.split(values[:, None], np.cumsum([len(cells) for cells in blocks[:-1]]))
    drawn = [np.ones(len(cells), dtype=bool) for cells in blocks]
    if large:
        centres = np.concatenate([outline.mean(axis=1) for outline in outlines])
        merged = np.concatenate([getattr(np, merge)(own, axis=1) for own in at_corners])
        _draw_pixels(axes, centres, merged, merge, style)
        pixel = np.ptp(centres, axis=0) / _PIXELS
        drawn = [(np.ptp(outline, axis=1) > pixel).any(axis=1) for outline in outlines]
    for outline, own, kept in zip(outlines, at_corners, drawn, strict=True):
        _draw_cells(axes, outline[kept], own[kept], merge == "mean", style)
    return ScalarMappable(style["norm"], style.get("cmap"))


def _draw_cells(
    axes: Axes, outlines: Array, values: Array, blend: bool, style: dict[str, Any]
) -> None:
    """Take (cells, corners, 2) outlines, and a value for each corner or one for each cell."""
    even = (values == values[:, :1]).all(axis=1) | np.isnan(values).all(axis=1)
    blended = ~even & ~np.isnan(values).any(axis=1) & blend
    shared = ~even & ~blended
    flat: dict[str, Any] = {"edgecolors": "face", "linewidths": 0.2, "antialiased": False}
    polygons: Any  # one array, which is quicker to draw than a list
    for polygons, own in (
        (outlines[even], values[even, 0]),
        (_corner_shares(outlines[shared]), values[shared].ravel()),
    ):
        if len(own):
            axes.add_collection(PolyCollection(polygons, array=own, **flat, **style))
    if blended.any():
        x, y, own = _small_triangles(np.dstack([outlines[blended], values[blended]])).T
        triangles = np.arange(len(own)).reshape(-1, 3)
        axes.tripcolor(x, y, own, triangles=triangles, shading="gouraud", **style)


def _corner_shares(outlines: Array) -> Array:
    """(cells * corners, 4, 2): the part of each cell that is nearest to each of its corners."""
    before, after = ((outlines + np.roll(outlines, shift, axis=1)) / 2 for shift in (1, -1))
    centres = np.broadcast_to(outlines.mean(axis=1, keepdims=True), outlines.shape)
    return np.stack([outlines, after, centres, before], axis=2).reshape(-1, 4, 2)


def _small_triangles(cells: Array) -> Array:
    """Cut (cells, corners, 3) places and values into triangles, whose corners follow each other.

    Shading blends colours and not values, so it is true to the colour scale only over small steps.
    """
    centres = np.broadcast_to(cells.mean(axis=1, keepdims=True), cells.shape)
    triangles = np.stack([cells, np.roll(cells, -1, axis=1), centres], axis=2).reshape(-1, 3, 3)
    while len(triangles) < _LEAST_TRIANGLES:
        midpoints = (triangles + np.roll(triangles, -1, axis=1)) / 2
        triangles = np.hstack([triangles, midpoints])[:, _QUARTERS].reshape(-1, 3, 3)
    return triangles.reshape(-1, 3)


def _draw_pixels(
    axes: Axes, places: Array, values: Array, merge: str, style: dict[str, Any]
) -> Any:
    """Merge the values in each pixel."""
    from scipy.stats import binned_statistic_2d

    known = ~np.isnan(values) | np.isnan(values).all()
    pixels = min(_PIXELS, 1 + int(len(values) ** 0.5 / 2))
    means, x, y, _ = binned_statistic_2d(*places[known].T, values[known], merge, bins=pixels)
    return axes.pcolormesh(x, y, means.T, **style)

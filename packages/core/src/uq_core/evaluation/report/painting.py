"""Colouring the cells or the points of a geometry."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry, Mesh

_CORNERS = {"triangle": 3, "quad": 4}
# Beyond so many points, whatever is smaller than a pixel is averaged into an image.
_MOST_DRAWN = 20_000
_PIXELS = 256
_MOST_OUTLINED = 500


def cell_edges(ticks: Array) -> Array:
    """The (ticks + 1,) bounds of the cells around ascending ticks."""
    half = np.diff(ticks) / 2 if len(ticks) > 1 else np.array([0.5])
    return np.concatenate([ticks[:1] - half[0], ticks[:-1] + half, ticks[-1:] + half[-1]])


def paint(
    axes: Axes, geometry: Geometry, plane: list[int], values: Array, merge: str, **style: Any
) -> Any:
    """Colour (points,) values in the plane of two of the geometry's axes, across and then up.

    A 3-D grid shows its middle slice. Where points share a cell or a pixel, `merge` says whether it
    gets their "mean" or their "max". The result carries the colour scale.
    """
    style.setdefault("norm", Normalize())  # one scale for all that is drawn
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
        style |= {"edgecolors": "#555555", "linewidths": 0.4 if mesh.points < _MOST_OUTLINED else 0}
        return axes.scatter(x, y, size, values[order], plotnonfinite=True, **style)
    blocks = [cells[:, :count] for (_, cells), count in zip(mesh.cells, corners, strict=True)]
    vertices = mesh.vertices
    if vertices is None:
        vertices = mesh.coordinates
        values = np.concatenate([getattr(np, merge)(values[cells], axis=1) for cells in blocks])
    outlines = [vertices[:, plane][cells] for cells in blocks]
    if large:
        centres = np.concatenate([outline.mean(axis=1) for outline in outlines])
        pixel = np.ptp(centres, axis=0) / _PIXELS
        coarse = [(np.ptp(outline, axis=1) > pixel).any(axis=1) for outline in outlines]
        _draw_pixels(axes, centres, values, merge, style)
        outlines = [outline[kept] for outline, kept in zip(outlines, coarse, strict=True)]
        values = values[np.concatenate(coarse)]
    polygons = [polygon for outline in outlines for polygon in outline]
    style |= {"edgecolors": "face", "linewidths": 0.2, "antialiased": False}
    return axes.add_collection(PolyCollection(polygons, array=values, **style))


def _draw_pixels(
    axes: Axes, places: Array, values: Array, merge: str, style: dict[str, Any]
) -> Any:
    """Merge the values in each pixel."""
    from scipy.stats import binned_statistic_2d

    known = ~np.isnan(values) | np.isnan(values).all()
    pixels = min(_PIXELS, 1 + int(len(values) ** 0.5 / 2))
    means, x, y, _ = binned_statistic_2d(*places[known].T, values[known], merge, bins=pixels)
    return axes.pcolormesh(x, y, means.T, **style)

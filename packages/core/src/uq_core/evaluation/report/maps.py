"""Drawing one field on its geometry."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry, Grid, Mesh

_CORNERS = {"triangle": 3, "quad": 4}
# Beyond so many points, whatever is smaller than a pixel is averaged into an image.
_MOST_DRAWN = 20_000
_PIXELS = 256


def aspect(geometry: Geometry) -> float:
    """Height over width of a map, kept within what a page can show."""
    if len(geometry.axes) == 1:
        return 0.7
    extent = np.ptp(geometry.coordinates, axis=0)
    height, width = extent[-2:] if isinstance(geometry, Grid) else extent[1::-1]
    same_units = geometry.axes[-1].units[:3] == geometry.axes[-2].units[:3]
    return float(np.clip(height / width, 0.25, 1.2)) if width and same_units else 0.7


def draw_field(axes: Axes, geometry: Geometry, values: Array, title: str, **style: Any) -> None:
    """Draw (points,) values. NaN stays blank. A 3-D grid shows its middle slice."""
    axes.set_title(title, fontsize=10)
    axes.tick_params(labelsize=7)
    if len(geometry.axes) == 1:
        order = np.argsort(geometry.coordinates[:, 0])
        axes.plot(geometry.coordinates[order, 0], values[order])
        axes.set_xlabel(geometry.axes[0].label, fontsize=8)
        return

    shown: Any
    if isinstance(geometry, Grid):
        up, across = geometry.axes[-2:]
        image = values.reshape(geometry.shape)
        if image.ndim == 3:
            middle = len(image) // 2
            image = image[middle]
            at = f"{geometry.axes[0].name} = {geometry.ticks[0][middle]:.3g}"
            axes.set_title(f"{title}, {at}", fontsize=10)
        shown = axes.pcolormesh(geometry.ticks[-1], geometry.ticks[-2], image, **style)
    else:
        across, up = geometry.axes[:2]
        shown = _draw_mesh(axes, geometry, values, style)
    axes.set_box_aspect(aspect(geometry))
    axes.set_xlabel(across.label, fontsize=8)
    axes.set_ylabel(up.label, fontsize=8)
    bar = axes.figure.colorbar(shown, cax=axes.inset_axes((1.03, 0, 0.04, 1)))
    bar.ax.tick_params(labelsize=7)
    bar.ax.yaxis.get_offset_text().set_fontsize(7)


def _draw_mesh(axes: Axes, mesh: Mesh, values: Array, style: dict[str, Any]) -> Any:
    """Fill the cells of a plane mesh. Anything else is shown as points, seen from above."""
    corners = [_CORNERS.get(kind.rstrip("0123456789")) for kind, _ in mesh.cells]
    large = mesh.points > _MOST_DRAWN
    if not corners or None in corners:
        if large:
            return _draw_pixels(axes, mesh.coordinates, values, style)
        order = np.argsort(mesh.coordinates[:, -1])
        x, y = mesh.coordinates[order].T[:2]
        size = min(60, max(1, 12_000 / mesh.points))
        return axes.scatter(x, y, s=size, c=values[order], linewidths=0, **style)
    blocks = [cells[:, :count] for (_, cells), count in zip(mesh.cells, corners, strict=True)]
    vertices = mesh.vertices
    if vertices is None:
        vertices = mesh.coordinates
        values = np.concatenate([values[cells].mean(axis=1) for cells in blocks])
    outlines = [vertices[:, :2][cells] for cells in blocks]
    if large:
        centres = np.concatenate([outline.mean(axis=1) for outline in outlines])
        pixel = np.ptp(centres, axis=0) / _PIXELS
        coarse = [(np.ptp(outline, axis=1) > pixel).any(axis=1) for outline in outlines]
        image = _draw_pixels(axes, centres, values, style)
        style = style | dict(zip(("vmin", "vmax"), image.get_clim(), strict=True))
        outlines = [outline[kept] for outline, kept in zip(outlines, coarse, strict=True)]
        values = values[np.concatenate(coarse)]
    polygons = [polygon for outline in outlines for polygon in outline]
    shown = PolyCollection(
        polygons, array=values, edgecolors="face", linewidths=0.2, antialiased=False
    )
    shown.set(cmap=style.get("cmap"), clim=(style.get("vmin"), style.get("vmax")))
    axes.add_collection(shown)
    axes.autoscale_view()
    return shown


def _draw_pixels(axes: Axes, places: Array, values: Array, style: dict[str, Any]) -> Any:
    """Show the mean of the values in each pixel, on a colour scale that spans all of them."""
    from scipy.stats import binned_statistic_2d

    known = ~np.isnan(values)
    pixels = min(_PIXELS, 1 + int(len(values) ** 0.5 / 2))
    means, x, y, _ = binned_statistic_2d(*places[known, :2].T, values[known], bins=pixels)
    limits = {"vmin": values[known].min(), "vmax": values[known].max()}
    return axes.pcolormesh(x, y, means.T, **limits | style)

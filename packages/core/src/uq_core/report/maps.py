"""Drawing one field on its geometry."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry, Grid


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
        if geometry.cells is not None and geometry.vertices is not None:
            polygons = geometry.vertices[geometry.cells][..., :2]
            shown = PolyCollection(list(polygons), array=values, edgecolors="face", linewidths=0.2)
            shown.set(cmap=style.get("cmap"), clim=(style.get("vmin"), style.get("vmax")))
            axes.add_collection(shown)
            axes.autoscale_view()
        else:
            x, y = geometry.coordinates.T[:2]
            size = max(1, 12_000 / geometry.points)
            shown = axes.scatter(x, y, s=size, c=values, linewidths=0, **style)
    axes.set_box_aspect(aspect(geometry))
    axes.set_xlabel(across.label, fontsize=8)
    axes.set_ylabel(up.label, fontsize=8)
    bar = axes.figure.colorbar(shown, cax=axes.inset_axes((1.03, 0, 0.04, 1)))
    bar.ax.tick_params(labelsize=7)
    bar.ax.yaxis.get_offset_text().set_fontsize(7)

"""The page's two maps."""

import base64
import io

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from uq_core import Band
from uq_core.data.layout import Layout
from uq_core.evaluation import aspect, draw_field


def picture(band: Band, layout: Layout, channel: int, simulated: bool) -> str:
    """Draw the field and the width of the band's only window, as a data URL."""
    geometry, label = layout.geometry, layout.channels[channel].label
    label += ", simulated" * simulated
    maps = ((band.mean, label, "viridis"), (band.width, f"Band width: {label}", "magma"))
    file = io.BytesIO()
    with matplotlib.rc_context({"text.parse_math": False}):  # users' names stay text
        height = 4.1 * aspect(geometry) + 0.8
        figure = Figure(figsize=(11, height))
        for left, (field, title, colours) in zip((0.055, 0.555), maps, strict=True):
            # Fixed places, since an automatic layout would draw everything twice.
            axes = figure.add_axes((left, 0.45 / height, 4.1 / 11, 1 - 0.8 / height))
            values = np.reshape(field, (geometry.points, -1))[:, channel]
            draw_field(axes, geometry, values, title, cmap=colours)
        figure.savefig(file, format="png", dpi=110)
    figure.clear()  # its cycles would hold the arrays until a full collection
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()

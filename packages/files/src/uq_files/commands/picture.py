"""The picture of `uq place`."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories
from uq_core.evaluation import Map
from uq_files.commands.comparison import Accuracy
from uq_files.placing.placement import SensorPlacement
from uq_files.placing.siting import Siting

_MOST_CHANNELS = 4


def draw(
    path: Path, siting: Siting, placement: SensorPlacement, curve: list[Accuracy], level: str
) -> None:
    """Write a PNG: error and width against the count for the first channels, and the map."""
    channels = siting.targets.channels[:_MOST_CHANNELS]
    counts = [one.sensors for one in curve]
    with rc_context({"text.parse_math": False}):  # names are the user's text
        figure = Figure(figsize=(13, 1.5 + 3 * len(channels)), layout="constrained")
        grid = figure.add_gridspec(len(channels), 3, width_ratios=(1, 1, 1.2))
        for row, channel in enumerate(channels):
            error, width = (figure.add_subplot(grid[row, column]) for column in (0, 1))
            error.plot(counts, [one.rmse[row] for one in curve], "o-", label="all sensors")
            lost = [one.rmse_after_loss[row] for one in curve]
            error.plot(counts, lost, ".--", label="the worst one lost")
            error.legend()
            width.plot(counts, [one.width[row] for one in curve], "o-")
            for axes, title in ((error, "RMSE"), (width, f"Mean width of the {level} band")):
                axes.set(xlabel="sensors", ylabel=channel.label, ylim=(0, None))
                axes.set_title(title, fontsize=10)
                axes.xaxis.set_major_locator(MaxNLocator(integer=True))
                axes.grid(alpha=0.3)
        _draw_map(figure.add_subplot(grid[:, 2]), siting, placement)
        figure.savefig(path, format="png", dpi=120)


def _draw_map(axes: Axes, siting: Siting, placement: SensorPlacement) -> None:
    """Show the sensors as the run's report will, on the spread of what they read."""
    geometry = siting.read.geometry
    scaling = siting.training.scaling
    spread = np.where(np.isnan(scaling.centre), np.nan, scaling.spread)[:, 0]
    places = tuple(map(tuple, geometry.coordinates[placement.points].tolist()))
    chart = Map(geometry, Histories(tuple(map(Quantity, placement.names)), 1, positions=places))
    label = f"Standard deviation of {siting.read.channels[0].label}"
    with chart.showing(spread, label, 0, np.nanmax(spread), "viridis") as figure:
        figure.canvas.draw()
        axes.imshow(np.array(figure.canvas.buffer_rgba()))
    axes.set_title(f"The {len(places)} sensors. {chart.note}", fontsize=10)
    axes.set_axis_off()

"""A band around a line: through time at a point, or along one axis of space."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from uq_core.arrays import Array
from uq_core.conformal.guarantee import OUTSIDE
from uq_core.evaluation.plotting.view import BandView
from uq_core.evaluation.report.drawing import BLUE, GREY, ORANGE, RED

_COLOURS = (BLUE, ORANGE, "#009e73", "#cc79a7")
_MOST_NAMED = 40


def draw_series(axes: Axes, view: BandView, points: list[int], channel: int) -> Axes:
    order = np.argsort(view.ticks[:, channel], kind="stable")
    ticks = view.ticks[order, channel]
    for number, point in enumerate(points):
        fields = {name: own[order, point, channel] for name, own in view.fields.items()}
        label = view.point_label(point) if len(points) > 1 else "prediction"
        _draw(
            axes, ticks, fields, len(ticks) > 1, label, view.name, _COLOURS[number % len(_COLOURS)]
        )
    if ticks.dtype.kind == "M":
        axes.xaxis.set_major_locator(locator := AutoDateLocator())
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        axes.locator_params("x", integer=True)
    title = view.point_label(points[0]) if len(points) == 1 else ""
    return _finished(axes, view.along, view.channels[channel].label, title)


def draw_profile(axes: Axes, view: BandView, window: int, channel: int) -> Axes:
    """Stations are not joined by a line."""
    geometry = view.geometry
    order = np.argsort(geometry.coordinates[:, 0])
    places = geometry.coordinates[order, 0]
    fields = {name: own[window, order, channel] for name, own in view.fields.items()}
    _draw(axes, places, fields, not geometry.names, "prediction", view.name, BLUE)
    across = geometry.axes[0].label
    if geometry.names and len(places) <= _MOST_NAMED:
        axes.set_xticks(places, np.array(geometry.names)[order], rotation=90, parse_math=False)
        across = ""
    return _finished(axes, across, view.channels[channel].label, view.window_label(window, channel))


def _draw(
    axes: Axes,
    x: Array,
    fields: Mapping[str, Array],
    joined: bool,
    label: str,
    band: str,
    colour: str,
) -> None:
    """A value outside the promise is grey, and gets a cross, which shows in any short spell."""
    mean, lower, upper, promised = (fields[name] for name in ("mean", "lower", "upper", "promised"))
    outside = ~promised & ~np.isnan(lower)
    for chosen, shade, name in ((promised, colour, band), (outside, GREY, "")):
        if not chosen.any():
            continue
        alone = (
            chosen & ~(np.r_[False, chosen[:-1]] | np.r_[chosen[1:], False]) if joined else chosen
        )
        if joined:
            axes.fill_between(
                x, lower, upper, where=chosen, color=shade, alpha=0.3, lw=0, label=name
            )
        if alone.any():
            axes.vlines(
                x[alone],
                lower[alone],
                upper[alone],
                shade,
                lw=3,
                alpha=0.4,
                label="" if joined else name,
            )
    axes.plot(x, mean, "-" if joined else "o", color=colour, lw=1.2, ms=4, label=label)
    if outside.any():
        axes.plot(x[outside], mean[outside], "x", color=RED, ms=4, label=OUTSIDE)
    if "truth" in fields:
        axes.plot(x, fields["truth"], "o", color=colour, mec="black", ms=3, label="truth")


def _finished(axes: Axes, across: str, up: str, title: str) -> Axes:
    axes.set(xlabel=across, ylabel=up)
    axes.set_title(title, loc="left")
    handles, labels = axes.get_legend_handles_labels()
    keys = dict(zip(labels, handles, strict=True))
    axes.legend(keys.values(), keys, loc="upper left", bbox_to_anchor=(1, 1))
    return axes

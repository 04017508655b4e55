"""Choosing the kind of picture, and the axes that it goes on."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry, Quantity
from uq_core.data.layout import Inputs
from uq_core.errors import InputError
from uq_core.evaluation.plotting.curves import draw_profile, draw_series
from uq_core.evaluation.plotting.maps import PARTS, draw_band_map, draw_map
from uq_core.evaluation.plotting.view import BandView
from uq_core.evaluation.report.drawing import BLUE, style
from uq_core.evaluation.report.maps import Map
from uq_core.evaluation.report.sensor_marks import mark_sensors

_MOST_SERIES = 4  # so few points say more as series than as a map
_PANELS = {1: ("mean",), 2: ("mean", "width"), 3: ("lower", "mean", "upper")}
_CURVE_SIZE = (8, 3.5)
_MAP_WIDTH = 5.5


def plot_band(
    view: BandView,
    ax: Any,
    window: tuple[str, Any],
    point: Any = None,
    channel: Any = None,
    part: str | None = None,
) -> Axes:
    """`window` is the name of the argument that chooses one, and its value."""
    at = view.channel(channel)
    what, chosen = window
    geometry = view.geometry
    few = geometry.points <= _MOST_SERIES and chosen is None and len(view.ticks) > 1
    if point is None and (few or geometry.points == 1):
        point = list(range(geometry.points))
    if part is not None and (part not in PARTS or point is not None or len(geometry.axes) < 2):
        raise InputError(
            f"part is {part!r}, but is for maps alone, and must be one of {', '.join(PARTS)}."
        )
    with style():
        if point is not None:
            points = view.points(point)
            return draw_series(_axes(ax, 1, _CURVE_SIZE)[0], view, points, at)
        shown = view.window(chosen, at, what)
        if len(geometry.axes) < 2:
            return draw_profile(_axes(ax, 1, _CURVE_SIZE)[0], view, shown, at)
        parts = (part,) if part else _PANELS.get(2 if ax is None else np.size(ax), ("mean",))
        sheet = Map(geometry)
        panels = _axes(ax, len(parts), _map_size(sheet))
        for axes, own in zip(panels, parts, strict=True):
            draw_band_map(axes, sheet, view, shown, at, own, parts)
    return panels[0]


def plot_sensors(
    geometry: Geometry, inputs: Inputs, values: Array, quantity: Quantity, ax: Any
) -> Axes:
    """A usual (points,) field, with the sensors whose places are known."""
    if not geometry.axes:
        raise InputError("This run's outputs have no places. Plot a band instead.")
    sheet = Map(geometry, inputs)
    with style():
        if len(geometry.axes) == 1:
            (axes,) = _axes(ax, 1, _CURVE_SIZE)
            order = np.argsort(geometry.coordinates[:, 0])
            axes.plot(geometry.coordinates[order, 0], values[order], ".-", color=BLUE)
            axes.set(xlabel=geometry.axes[0].label, ylabel=quantity.label)
        else:
            (axes,) = _axes(ax, 1, _map_size(sheet))
            draw_map(axes, sheet, values, quantity.label)
        axes.set_title(f"Usual {quantity.name}" + (", and the sensors" if sheet.sensors else ""))
        if sheet.sensors and len(sheet.sensors) < geometry.points:  # or else each point is one
            axes.figure.figure.draw_without_rendering()  # names are placed in the final layout
            mark_sensors(axes, sheet.sensors)
    return axes


def _map_size(sheet: Map) -> tuple[float, float]:
    return _MAP_WIDTH, _MAP_WIDTH * min(sheet.aspect, 1) * 0.8


def _axes(given: Any, count: int, size: tuple[float, float]) -> list[Axes]:
    """The user's, or those of a new figure with a panel of this size for each."""
    if given is None:
        from matplotlib import pyplot

        whole = (count * size[0], size[1])
        given = pyplot.subplots(1, count, figsize=whole, layout="constrained")[1]
    found = list(np.ravel(given))
    if len(found) != count or not all(isinstance(own, Axes) for own in found):
        raise InputError(
            f"ax holds {len(found)} of {type(found[0]).__name__}, but this plot takes one of "
            "matplotlib's Axes. A map also takes two or three."
        )
    return found

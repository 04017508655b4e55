"""A field in colours: on a grid, on a mesh or at stations."""

from math import cos, radians
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from uq_core.arrays import Array, scattered
from uq_core.conformal.guarantee import OUTSIDE
from uq_core.evaluation.plotting.view import BandView
from uq_core.evaluation.report.drawing import RED
from uq_core.evaluation.report.geography import longitude_and_latitude
from uq_core.evaluation.report.maps import Map
from uq_core.evaluation.report.painting import paint

PARTS = {"mean": "Prediction", "lower": "Lower limit", "upper": "Upper limit", "width": "Width"}
_MOST_CROSSES = 1500
_THINNEST = 20  # a shape that is longer than this for its breadth is stretched


def draw_band_map(
    axes: Axes,
    sheet: Map,
    view: BandView,
    window: int,
    channel: int,
    part: str,
    beside: tuple[str, ...],
) -> None:
    """The mean and the limits share one scale with the parts `beside` them."""
    fields = {name: own[window, :, channel] for name, own in view.fields.items()}
    fields["width"] = fields["upper"] - fields["lower"]
    quantity = view.channels[channel]
    if part == "width":
        draw_map(
            axes, sheet, fields[part], quantity.label, cmap="magma", norm=_scale([0, *fields[part]])
        )
    else:
        shared = [fields[own] for own in beside if own != "width"]
        draw_map(axes, sheet, fields[part], quantity.label, norm=_scale(shared))
    title = PARTS[part] if part == "mean" else f"{PARTS[part]} of the {view.name}"
    axes.set_title(f"{title}\n{view.window_label(window, channel)}\n{sheet.note}".strip())

    known = ~np.isnan(fields["lower"])
    outside = np.flatnonzero(known & ~fields["promised"] & sheet.shown)
    if not known.any():
        _warn(axes, "NO BAND")
    elif not fields["promised"].any():
        _warn(axes, f"NO GUARANTEE: {OUTSIDE}")
    elif len(outside):
        places = sheet.geometry.coordinates[outside[scattered(len(outside), _MOST_CROSSES)]]
        across, up = places[:, sheet.plane].T
        axes.scatter(across, up, 12, RED, marker="x", linewidths=0.7)
        _warn(axes, f"Crosses are {OUTSIDE}")


def draw_map(axes: Axes, sheet: Map, values: Array, label: str, **style: Any) -> None:
    """Draw (points,) values in their true shape, with any coastlines and a colour bar."""
    geometry = sheet.geometry
    style.setdefault("norm", _scale(values))
    painted = paint(axes, geometry, sheet.plane, values, "mean", **style)
    axes.autoscale_view()
    across, up = (geometry.axes[axis] for axis in sheet.plane)
    axes.locator_params(nbins=5)
    axes.set(xlabel=across.label, ylabel=up.label)
    wide, high = np.ptp([axes.get_xlim(), axes.get_ylim()], axis=1)
    if longitude_and_latitude(geometry):
        axes.set_aspect(1 / cos(radians(np.mean(axes.get_ylim()))))
    elif across.units == up.units != "index" and 1 / _THINNEST < wide / high < _THINNEST:
        axes.set_aspect("equal")
    if len(sheet.coast):
        axes.plot(*sheet.coast.T, color="#222222", linewidth=0.5, scalex=False, scaley=False)
    axes.figure.colorbar(painted, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label=label)


def _scale(values: Any) -> Normalize:
    finite = np.ma.masked_invalid(values).compressed()
    return Normalize(finite.min(), finite.max()) if finite.size else Normalize(0, 1)


def _warn(axes: Axes, words: str) -> None:
    box = {"facecolor": "white", "edgecolor": RED, "alpha": 0.9}
    axes.text(
        0.5, 0.04, words, color=RED, ha="center", va="bottom", bbox=box, transform=axes.transAxes
    )

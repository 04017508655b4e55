"""report.html of an adapted run: where the plant differs, and what is still unknown."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Source
from uq_core.data.layout import Layout
from uq_core.evaluation.report.adapted_summary import LEFT_OUT_COLUMNS, AdaptedSummary
from uq_core.evaluation.report.drawing import style
from uq_core.evaluation.report.maps import Map
from uq_core.evaluation.report.page import channel_names, filled
from uq_core.evaluation.report.sections import Panel
from uq_core.evaluation.report.subject import MOST_CHANNELS_DRAWN
from uq_core.evaluation.verdict import Metrics

_MEAN = {"corrected": "#d1e5f0", "kept as it was": "#f4a582"}


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each is (points, channels), over the windows of the plant's log."""

    shift: Array  # the new mean less the old one
    moved: Array  # whether the mean is corrected at all
    width: Array


def render_adapted(
    layout: Layout, comparison: Comparison, metrics: Metrics, source: Source, history: Any
) -> str:
    """Return the page as HTML."""
    maps = Map(layout.geometry, layout.inputs)
    present = np.flatnonzero(np.isfinite(comparison.width).any(axis=0))
    drawn = present[:MOST_CHANNELS_DRAWN].tolist()
    probes = metrics["adaptation"]["next_probes"]
    with style():
        differences = [one for at in drawn for one in _differences(layout, comparison, maps, at)]
        widths = [_width(layout, comparison, maps, at, probes) for at in drawn]
    return filled(
        "adapted.html.jinja",
        f"Adapted sensor for {channel_names(layout.channels)}",
        AdaptedSummary(metrics, layout.channels, source, layout.inputs),
        history,
        differences=differences,
        widths=widths,
        key=f"{'Triangles are sensors.' if maps.sensors else ''} {maps.note}",
        left_out_columns=LEFT_OUT_COLUMNS,
        coastlines=bool(len(maps.coast)),
    )


def _differences(layout: Layout, comparison: Comparison, maps: Map, at: int) -> Iterator[Panel]:
    channel = layout.channels[at]
    shift = comparison.shift[:, at]
    if not (top := float(np.nanmax(np.abs(shift)))):
        return
    image = maps.field(shift, f"new - old {channel.label}", -top, top, "RdBu_r")
    yield Panel(f"Shift of {channel.name}", image, "On average over the log. Red is higher.")
    kept = np.where(np.isnan(shift), np.nan, ~comparison.moved[:, at])
    if 0 < np.nanmean(kept) < 1:
        caption = "The old mean stays where data left out showed no gain."
        yield Panel(f"Where {channel.name} was corrected", maps.classes(kept, _MEAN), caption)


def _width(layout: Layout, comparison: Comparison, maps: Map, at: int, probes: Any) -> Panel:
    channel = layout.channels[at]
    width = comparison.width[:, at]
    own = enumerate(probes, start=1)
    marks = {str(rank): probe["point"] for rank, probe in own if probe["channel"] == channel.name}
    top = float(np.nanmax(width))
    image = maps.field(width, f"width of {channel.label}", 0, top, "magma", marks)
    caption = "The numbers mark where further probes would tell most." if marks else ""
    return Panel(f"Width of the band on {channel.name}", image, caption)

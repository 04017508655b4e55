"""report.html of a design study: its peaks, and its best, a typical and its worst design."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Source
from uq_core.data.geometry import Geometry, Quantity
from uq_core.data.layout import Layout
from uq_core.evaluation.design_test import DesignTest, relative_errors
from uq_core.evaluation.report import figures
from uq_core.evaluation.report.design_summary import DesignSummary
from uq_core.evaluation.report.drawing import style
from uq_core.evaluation.report.maps import Map
from uq_core.evaluation.report.page import channel_names, filled
from uq_core.evaluation.report.sections import MISSES, Panel, Section
from uq_core.evaluation.report.solids import as_seen
from uq_core.evaluation.verdict import Metrics, amount, error_share

_TITLES = ("The best design", "A typical design", "The worst design")
_MOST_CHANNELS = 3


@dataclass(frozen=True, eq=False)
class Drawn:
    """One design of the test. The arrays are (points, channels), and NaN outside its shape."""

    name: str
    number: int  # among the test's
    geometry: Geometry
    truth: Array
    mean: Array
    lower: Array
    upper: Array


def render_study(
    layout: Layout,
    test: DesignTest,
    drawn: Sequence[Drawn],
    metrics: Metrics,
    source: Source,
    history: Any,
) -> str:
    """Return the page as HTML."""
    channels = layout.channels[:_MOST_CHANNELS]
    errors = relative_errors(test.trials)
    text = "Each dot is a design that its model had not seen, with the interval on its peak."
    if len(channels) < len(layout.channels):
        text += f" The pictures show {len(channels)} of the {len(layout.channels)} channels."
    with style():
        sections = [Section("How well does it know the peak?", text, list(_peaks(test, channels)))]
        for title, design in zip(_TITLES, drawn, strict=True):
            geometry, points, note = as_seen(design.geometry)
            maps = Map(geometry)
            panels = [
                one
                for at in range(len(channels))
                for one in _maps(design, at, channels[at], maps, points)
            ]
            error = error_share(errors[design.number])
            text = f"{design.name}, with a relative L2 error of {error}. {note} {maps.note}"
            sections.append(Section(title, text, panels))
    title = f"Design study of {channel_names(layout.channels)}"
    summary = DesignSummary(metrics, layout.channels, source)
    return filled("design.html.jinja", title, summary, history, sections=sections, layout=layout)


def _peaks(test: DesignTest, channels: Sequence[Quantity]) -> Iterator[Panel]:
    peaks = test.peaks()
    for at, channel in enumerate(channels):
        truth, value, lower, upper = peaks[..., at]
        inside = np.count_nonzero((lower <= truth) & (truth <= upper))
        image = figures.peak_errors(truth, value, lower, upper, channel.label)
        caption = f"The interval held {inside:,} of the {len(truth):,} true peaks."
        yield Panel(f"Peak of {channel.name}", image, caption)
    image = figures.errors_of_designs(relative_errors(test.trials))
    yield Panel("Error of each design", image, "The three below are the ends and the middle.")


def _maps(design: Drawn, at: int, channel: Quantity, maps: Map, points: Array) -> Iterator[Panel]:
    """`points` are those of the design that the maps show."""
    parts = design.truth, design.mean, design.lower, design.upper
    truth, mean, lower, upper = (part[:, at] for part in parts)
    units = f" ({channel.units})" if channel.units else ""
    ends = np.nanmin([truth, mean]), np.nanmax([truth, mean])
    for title, values in (("Truth", truth), ("Prediction", mean)):
        image = maps.field(values[points], channel.label, *ends, "viridis")
        yield Panel(title, image, f"Its peak is {amount(np.nanmax(values), channel.units)}.")
    reach = np.nanmax(np.abs(mean - truth))
    image = maps.field((mean - truth)[points], f"prediction - truth{units}", -reach, reach, "PuOr")
    yield Panel("Error", image, f"At most {amount(reach, channel.units)}.")
    width = upper - lower
    image = maps.field(width[points], f"width{units}", 0, np.nanquantile(width, 0.995), "magma")
    yield Panel("Width of the band", image)
    codes = np.where(np.isnan(truth), np.nan, (truth < lower) + 2 * (truth > upper))
    caption = f"It missed {(codes > 0).sum():,} of {(codes >= 0).sum():,}."
    yield Panel("Missed points", maps.classes(codes[points], MISSES), caption)

"""The report's pictures, each under the question that it answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.level import percent
from uq_core.data.dataset import time_label
from uq_core.evaluation.report import figures
from uq_core.evaluation.report.maps import Map
from uq_core.evaluation.report.subject import Subject
from uq_core.evaluation.verdict import Metrics, amount, number, shared_units

_INSIDE = "#d1e5f0"
_MISSES = {"inside the band": _INSIDE, "truth below it": "#2166ac", "truth above it": "#b2182b"}
_SHORTFALLS = ("#fee090", "#f4843d", "#a50026")


@dataclass(frozen=True)
class Panel:
    """An image as a data URL, with the words around it."""

    title: str
    image: str
    caption: str = ""


@dataclass(frozen=True)
class Section:
    """Pictures that belong together."""

    title: str
    text: str
    pictures: Sequence[Panel]


def misses(subject: Subject, metrics: Metrics, maps: Map) -> Iterator[Section]:
    """When, where and under which loads the band missed, and two of the test fields."""
    coverage = subject.assessment.series("coverage")
    each = Panel(
        "Each test field" if subject.times is None else "Coverage over time",
        figures.coverage_of_each_field(subject.assessment, subject.times),
        f"Single fields range from {np.min(coverage):z.0%} to {np.max(coverage):z.0%}.",
    )
    places = [_coverage_map(subject, maps, channel) for channel in subject.drawn]
    key = " Triangles are sensors." if maps.sensors else ""
    text = f"All pictures show the band as tested, with no truth supplied.{key} {maps.note}"
    if len(subject.drawn) < len(subject.channels):
        text += f" Maps show {len(subject.drawn)} of the {len(subject.channels)} channels."
    yield Section("Where and when did it miss?", text, [each, *places, *_by_load(metrics)])

    ranking = np.lexsort((subject.assessment.series("mse"), -coverage))
    samples = ranking[[-1, len(ranking) // 2]]
    examples = subject.examples(samples)
    for worst, sample, example in zip((True, False), samples, examples, strict=True):
        name = f"Test sample {sample}"
        if subject.times is not None:
            name = f"At {time_label(subject.times[sample])}"
        yield Section(
            "Worst test field" if worst else "A typical test field",
            f"{name}, with {coverage[sample]:z.1%} of its values inside the band.",
            [one for at in subject.drawn for one in _field_maps(subject, maps, at, example, worst)],
        )


def details(subject: Subject, metrics: Metrics) -> Iterator[Panel]:
    """For those who build the sensor."""
    assessment = subject.assessment
    units = shared_units({channel.name: channel.units for channel in subject.channels})
    yield Panel(
        "Is the band wide where the error is large?",
        figures.width_against_error(assessment, units),
        "It is, if the blue line follows the dashed one. The values are in ten groups, by width. "
        f"Correlation of width and error: {number(metrics['scale_error_correlation'])}.",
    )
    if metrics.get("sensor_loss_width"):
        yield Panel(
            "What does losing a sensor cost?",
            figures.sensor_losses(metrics["sensor_loss_width"]),
            "The band is calibrated again without the sensor. Measured on calibration windows.",
        )
    if subject.times is not None:
        yield Panel(
            "How would truth have changed the band?",
            figures.tracker_multiplier(assessment, subject.times),
            "Drift tracking brings any model near its target, so judge it by its width. It "
            "promises nothing if you supply no truth.",
        )
    yield Panel(
        "Are the fields that it misses also inaccurate?",
        figures.misses_against_error(assessment),
        "A critical field misses over twice the allowed share, and is among the tenth of fields "
        "with the largest error.",
    )
    if metrics["raw_coverage"] is not None:
        yield Panel(
            "What did calibration change?",
            figures.calibration_effect(assessment),
            "Before calibration, the band is the model's own Gaussian one.",
        )
    for curve in subject.curves:
        caption = "Validation samples come from the training part, never from the test."
        yield Panel(f"Training: {curve.name}", figures.training_curve(curve), caption)


def _by_load(metrics: Metrics) -> Iterator[Panel]:
    keys = {"the field": "coverage_by_load", "its peak": "peak_coverage_by_load"}
    shares = {label: metrics[key] for label, key in keys.items() if metrics.get(key)}
    if shares:
        least = [f"{min(values):z.1%} for {label}" for label, values in shares.items()]
        yield Panel(
            "Coverage by load",
            figures.coverage_by_load(shares, 1 - metrics["alpha"]),
            "The load is the field's root mean square, or its peak (of the first channel). The "
            f"worst fifth has {', and '.join(least)}.",
        )


def _named(subject: Subject, title: str, channel: int) -> str:
    return f"{title}: {subject.channels[channel].name}" if len(subject.channels) > 1 else title


def _coverage_map(subject: Subject, maps: Map, channel: int) -> Panel:
    alpha = subject.assessment.level.alpha
    edges = [times * alpha for times in (1, 2, 4) if times * alpha < 1]
    levels = [percent(1 - edge) for edge in edges]
    names = [*(f"{low} to {high}" for high, low in pairwise(levels)), f"under {levels[-1]}"]
    colours = {f"{levels[0]} or more": _INSIDE} | dict(zip(names, _SHORTFALLS, strict=False))
    missed = subject.missed_share[:, channel]
    codes = np.searchsorted(edges, missed - 1e-12).astype(np.float64)
    constant = subject.constant[:, channel] & np.isnan(missed)
    caption = "The share of test fields in which each point was inside the band."
    if constant.any():
        codes = np.where(constant, 0, codes + 1)
        colours = {"constant": "#d9d0e9"} | colours
        caption += " Constant points never varied, and the band assumes that they never will."
    image = maps.classes(np.where(constant | ~np.isnan(missed), codes, np.nan), colours)
    return Panel(_named(subject, "Coverage by location", channel), image, caption)


def _field_maps(
    subject: Subject, maps: Map, channel: int, example: Sequence[Array], worst: bool
) -> Iterator[Panel]:
    quantity = subject.channels[channel]
    present = subject.assessment.score.present[:, channel]
    truth, mean, lower, upper = (np.where(present, part[:, channel], np.nan) for part in example)
    units = f" ({quantity.units})" if quantity.units else ""

    def picture(title: str, image: str, caption: str = "") -> Panel:
        return Panel(_named(subject, title, channel), image, caption)

    def span(values: Array) -> tuple[float, float]:
        return np.nan_to_num(np.fmin.reduce(values)), np.nan_to_num(np.fmax.reduce(values))

    title, values = ("Truth", truth) if worst else ("Prediction", mean)
    yield picture(title, maps.field(values, quantity.label, *span(values), "viridis"))
    if worst:
        reach = span(np.abs(mean - truth))[1]
        image = maps.field(mean - truth, f"prediction - truth{units}", -reach, reach, "PuOr")
        yield picture("Error", image, f"At most {amount(reach, quantity.units)}.")
    else:
        image = maps.field(upper - lower, f"width{units}", 0, span(upper - lower)[1], "magma")
        yield picture("Width of the band", image)
    codes = np.where(np.isnan(truth), np.nan, (truth < lower) + 2 * (truth > upper))
    caption = f"{(codes > 0).sum():,} of {(codes >= 0).sum():,}."
    yield picture("Missed points", maps.classes(codes, _MISSES), caption)

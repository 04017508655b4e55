"""The report's pictures, each under the question that it answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.level import percent
from uq_core.evaluation.assessment import by_load
from uq_core.evaluation.report import figures
from uq_core.evaluation.report.maps import Map
from uq_core.evaluation.report.subject import Subject, when
from uq_core.evaluation.verdict import Metrics, amount, number, of_fields, shared_units

_INSIDE = "#d1e5f0"
MISSES = {"inside the band": _INSIDE, "truth below it": "#2166ac", "truth above it": "#b2182b"}
_SHORTFALLS = ("#fee090", "#f4843d", "#a50026")
_TIMES_MISSED = ("never missed", "missed once", "2 to 4 times", "5 times or more")


@dataclass(frozen=True)
class Panel:
    """An image as a data URL, with the words around it."""

    title: str
    image: str
    caption: str = ""
    kind: str = ""  # "coverage" marks the maps on which a reader picks a place


@dataclass(frozen=True)
class Section:
    """Pictures that belong together."""

    title: str
    text: str
    pictures: Sequence[Panel]


def misses(subject: Subject, metrics: Metrics, maps: Map) -> Iterator[Section]:
    """When, where and under which loads the band missed, and two of the test fields."""
    coverage = subject.assessment.series("coverage")
    places = [_coverage_map(subject, metrics, maps, channel) for channel in subject.drawn]
    key = " Triangles are sensors." if maps.sensors else ""
    text = f"All pictures show the band as tested, with no truth supplied.{key} {maps.note}"
    if len(subject.drawn) < len(subject.channels):
        text += f" Maps show {len(subject.drawn)} of the {len(subject.channels)} channels."
    pictures = [*_each_field(subject, metrics), *places, *_by_load(subject, metrics)]
    yield Section("Where and when did it miss?", text, pictures)

    ranking = np.lexsort((subject.assessment.series("mse"), -coverage))
    samples = ranking[[-1, len(ranking) // 2]]
    examples = subject.examples(samples)
    for worst, sample, example in zip((True, False), samples, examples, strict=True):
        yield Section(
            "Worst test field" if worst else "A typical test field",
            f"{_sample_name(subject, sample)}, with {coverage[sample]:z.1%} of its values inside "
            "the band.",
            [one for at in subject.drawn for one in _field_maps(subject, maps, at, example, worst)],
        )


def coverage_classes(missed: Array, alpha: float) -> tuple[Array, dict[str, str]]:
    """For `Map.classes`, from the share of each point's truths that were missed."""
    edges = [times * alpha for times in (1, 2, 4) if times * alpha < 1]
    levels = [percent(1 - edge) for edge in edges]
    names = [*(f"{low} to {high}" for high, low in pairwise(levels)), f"under {levels[-1]}"]
    colours = {f"{levels[0]} or more": _INSIDE} | dict(zip(names, _SHORTFALLS, strict=False))
    return np.where(np.isnan(missed), np.nan, np.searchsorted(edges, missed - 1e-12)), colours


def details(subject: Subject, metrics: Metrics) -> Iterator[Panel]:
    """For those who build the sensor."""
    assessment = subject.assessment
    units = shared_units({channel.name: channel.units for channel in subject.channels})
    sign = "follows the dashed one"
    if of_fields(metrics):
        sign = "rises. A band for whole fields keeps it under the dashed one"
    yield Panel(
        "Is the band wide where the error is large?",
        figures.width_against_error(assessment, units),
        f"It is, if the blue line {sign}. The values are in ten groups, by width. "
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


def _sample_name(subject: Subject, sample: int) -> str:
    each = [subject.times_of(channel) for channel in subject.drawn]
    times = dict.fromkeys(when(own[sample]) for own in each if own is not None)
    if not times:
        return f"Test sample {sample}"
    return f"{'Forecast for' if subject.leads else 'At'} {' and '.join(times)}"


def _each_field(subject: Subject, metrics: Metrics) -> Iterator[Panel]:
    """Each channel's share of values, or where whole fields are promised, whether each passed."""
    assessment = subject.assessment
    title = "Each test field" if subject.times is None else "Coverage over time"
    target = metrics["promised"]["target"]
    forecast = bool(subject.leads)
    if passes := of_fields(metrics):
        kept = 1 - assessment.series("loss")
        image = figures.coverage_of_each_field(kept, target, subject.times_of(0), forecast, passes)
        caption = f"It had {kept.sum():,.0f} of {len(kept):,} {passes}."
        yield Panel(_named(subject, title), image, caption)
        return
    for channel in subject.drawn:
        shares = assessment.coverage_of(channel)
        if not np.isnan(shares).all():
            yield Panel(
                _named(subject, title, channel),
                figures.coverage_of_each_field(shares, target, subject.times_of(channel), forecast),
                f"Single fields range from {np.nanmin(shares):z.0%} to {np.nanmax(shares):z.0%}.",
            )


def _by_load(subject: Subject, metrics: Metrics) -> Iterator[Panel]:
    series = subject.assessment.series
    target = metrics["promised"]["target"]
    fifths = {"the field": metrics["coverage_by_load"]}
    if of_fields(metrics):
        fifths = {"whole fields": by_load(series("energy"), 1 - series("loss"))}
    if np.isclose(target, 1 - metrics["alpha"]):  # which is the peak's own target
        peak = f"peak of {subject.channels[0].name}" if subject.channels[1:] else "its peak"
        fifths[peak] = metrics.get("peak_coverage_by_load")
    if shares := {label: values for label, values in fifths.items() if values}:
        least = [f"{min(values):z.1%} ({label})" for label, values in shares.items()]
        yield Panel(
            _named(subject, "Coverage by load"),
            figures.coverage_by_load(shares, target),
            "The load is the field's root mean square, or its peak. The worst fifth has "
            f"{' and '.join(least)}.",
        )


def _named(subject: Subject, title: str, channel: int | None = None) -> str:
    if len(subject.channels) == 1:
        return title
    return f"{title}: {'all channels' if channel is None else subject.channels[channel].name}"


def _coverage_map(subject: Subject, metrics: Metrics, maps: Map, channel: int) -> Panel:
    missed = subject.missed_share[:, channel]
    codes, colours = coverage_classes(missed, metrics["alpha"])
    caption = "The share of test fields in which each point was inside the band."
    if metrics["calibrator"] == "simultaneous":
        counts = subject.assessment.misses[:, channel]
        codes = np.where(np.isnan(missed), np.nan, np.searchsorted([0, 1, 4], counts))
        colours = dict(zip(_TIMES_MISSED, (_INSIDE, *_SHORTFALLS), strict=True))
        caption = "A miss at any one point fails the whole field."
    if (constant := subject.constant[:, channel] & np.isnan(missed)).any():
        codes = np.where(constant, 0, codes + 1)
        colours = {"constant": "#d9d0e9"} | colours
        caption += " Constant points never varied, and the band assumes that they never will."
    title = _named(subject, "Coverage by location", channel)
    return Panel(title, maps.classes(codes, colours), caption, "coverage")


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

    title, values = (
        ("Truth", truth) if worst else ("Forecast" if subject.leads else "Prediction", mean)
    )
    yield picture(title, maps.field(values, quantity.label, *span(values), "viridis"))
    if worst:
        reach = span(np.abs(mean - truth))[1]
        image = maps.field(mean - truth, f"prediction - truth{units}", -reach, reach, "PuOr")
        yield picture("Error", image, f"At most {amount(reach, quantity.units)}.")
    else:
        image = maps.field(upper - lower, f"width{units}", 0, span(upper - lower)[1], "magma")
        yield picture("Width of the band", image)
    codes = np.where(np.isnan(truth), np.nan, (truth < lower) + 2 * (truth > upper))
    caption = f"It missed {(codes > 0).sum():,} of {(codes >= 0).sum():,}."
    yield picture("Missed points", maps.classes(codes, MISSES), caption)

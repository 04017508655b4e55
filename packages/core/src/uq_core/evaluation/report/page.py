"""report.html: one file, with no outside assets."""

import base64
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from uq_core.arrays import Array
from uq_core.data.dataset import time_label
from uq_core.data.geometry import Geometry, Quantity
from uq_core.data.layout import Histories
from uq_core.evaluation.assessment import Assessment
from uq_core.evaluation.report import figures
from uq_core.evaluation.verdict import (
    error_share,
    metric_rows,
    number,
    share,
    side_by_side,
    verdicts,
)
from uq_core.protocols import Curve

MOST_CHANNELS_DRAWN = 4
RUNNING_WINDOW = 30


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    figure: Figure

    @property
    def data(self) -> str:
        buffer = io.BytesIO()
        self.figure.savefig(buffer, format="png", dpi=100, metadata={"Software": None})
        return base64.b64encode(buffer.getvalue()).decode()


@dataclass(frozen=True, eq=False)
class Subject:
    """What the pictures are drawn from."""

    assessment: Assessment
    geometry: Geometry
    channels: tuple[Quantity, ...]
    # Gives one test sample's truth, mean, lower and upper limit, each (points, channels).
    example: Callable[[int], Sequence[Array]]
    times: Array | None = None
    curves: tuple[Curve, ...] = ()
    sensors: Histories | None = None


def render(title: str, subject: Subject, metrics: Mapping[str, Any], **context: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("uq_core.evaluation.report", "."),
        autoescape=True,
        trim_blocks=True,
    )
    columns = side_by_side(metrics)
    # A dollar sign in a user's name for something is not mathematics.
    with matplotlib.rc_context({"text.parse_math": False, "axes.formatter.use_mathtext": False}):
        return environment.get_template("report.html.jinja").render(
            title=title,
            metrics=metrics,
            channels=subject.channels,
            verdicts=verdicts(metrics),
            columns=list(columns),
            rows=metric_rows(list(columns.values())),
            pictures=_pictures(subject, metrics),
            **context,
        )


def _pictures(subject: Subject, metrics: Mapping[str, Any]) -> Iterator[Picture]:
    assessment = subject.assessment
    yield Picture(
        "Coverage of each field",
        "Left: the share of each test field inside its fixed band, and inside the model's own "
        "Gaussian band before calibration. Right: the share missed against the error. A critical "
        "outlier misses over twice alpha and is among the tenth of fields with the largest error.",
        figures.coverage_and_failures(assessment),
    )
    if subject.times is not None:
        yield Picture(
            "Coverage over time",
            f"Running mean over {RUNNING_WINDOW} fields, and the tracker's multiplier.",
            figures.coverage_over_time(assessment, subject.times, RUNNING_WINDOW),
        )
    coverage = assessment.series("coverage")
    ranking = np.lexsort((assessment.series("mse"), -coverage))
    for label, sample in (("Best", ranking[0]), ("Worst", ranking[-1])):
        yield from _example_maps(subject, f"{label} test field", int(sample))
    by_point = np.where(assessment.score.counted, 1 - assessment.misses / len(coverage), np.nan)
    for at, channel in enumerate(subject.channels[:MOST_CHANNELS_DRAWN]):
        yield Picture(
            "Coverage by location",
            "With fixed bands. Red is below 1 - alpha; masked and constant points are blank.",
            figures.coverage_by_location(
                subject.geometry, channel, by_point[:, at], 1 - assessment.level.alpha
            ),
        )
    yield Picture(
        "Is the band wide where the error is large?",
        "Where the scale tracks the error, the quantile follows the dashed line. Correlation of "
        f"half-width and absolute error: {number(metrics['scale_error_correlation'])}.",
        figures.width_against_error(assessment),
    )
    if subject.sensors is not None and subject.sensors.positions:
        background = np.where(assessment.score.present[:, 0], subject.example(0)[0][:, 0], np.nan)
        yield Picture(
            "Where the sensors are",
            "On the first test field.",
            figures.sensor_map(subject.geometry, subject.channels[0], background, subject.sensors),
        )
    if metrics.get("sensor_loss_width"):
        yield Picture(
            "What losing a sensor costs",
            "The mean width once that sensor is missing and the band is calibrated again, as a "
            "multiple of the width with all sensors. Measured on calibration windows.",
            figures.sensor_losses(metrics["sensor_loss_width"]),
        )
    if subject.curves:
        yield Picture(
            "Training",
            "Validation samples come from the training part, never from calibration or test.",
            figures.training_curves(subject.curves),
        )


def _example_maps(subject: Subject, title: str, sample: int) -> Iterator[Picture]:
    assessment, example = subject.assessment, subject.example(sample)
    name = f"Test sample {sample}"
    if subject.times is not None:
        name = f"At {time_label(subject.times[sample])}"
    squares, energy = (assessment.series(key)[sample] for key in ("mse", "energy"))
    caption = (
        f"{name}: {share(assessment.series('coverage')[sample])} of points covered by the fixed "
        f"band; relative L2 error {error_share((squares / energy) ** 0.5 if energy else None)}."
    )
    for at, channel in enumerate(subject.channels[:MOST_CHANNELS_DRAWN]):
        present = assessment.score.present[:, at]
        fields = [np.where(present, field[:, at], np.nan) for field in example]
        if present.any():
            yield Picture(title, caption, figures.field_maps(subject.geometry, channel, *fields))

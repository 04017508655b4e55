"""The last step of `uq run` and `uq calibrate`: the report and the run folder."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.low_rank import compact
from uq_core.evaluation.paired import FieldFigures
from uq_core.evaluation.report.page import channel_names, render
from uq_core.evaluation.report.subject import Subject
from uq_core.evaluation.requirements import Requirement
from uq_core.predictors.transforms import Transform
from uq_core.protocols import Predictor
from uq_core.runtime.files import save_arrays
from uq_core.runtime.progress import Progress
from uq_core.runtime.threads import meanwhile
from uq_core.sensor.calibrating.calibrated import CalibratedModel
from uq_core.sensor.calibrating.held_out import as_numbers
from uq_core.sensor.run import Run
from uq_core.sensor.storage.destination import Destination
from uq_core.sensor.storage.manifest import FIGURES
from uq_core.sensor.storage.run_folder import write_run
from uq_core.sensor.storage.stored_samples import write_samples
from uq_core.sensor.virtual_sensor import VirtualSensor
from uq_core.workflows.earlier_truths import take_over
from uq_core.workflows.evaluation import Results


class Stored(NamedTuple):
    """What a run keeps beside its calibration samples, unless it is slim."""

    test: Samples
    baseline: Sequence[Predictor] = ()


def save(
    results: Results,
    destination: Destination,
    requirements: Sequence[Requirement],
    slim: bool,
    progress: Progress,
    device: str,
    earlier: VirtualSensor | None = None,
) -> VirtualSensor:
    """Write the run folder. A `slim` one lacks the samples that recalibration needs.

    It takes over the truths of an `earlier` calibration of the same model.
    """
    checked = [required.check(results.metrics) for required in requirements]
    run = results.run
    metrics = results.metrics | {"requirements": checked}
    with progress.task("Saving", 1):
        with meanwhile(partial(_to_store, results, slim)) as prepared:
            report = run_report(results, metrics)
        stored, figures = prepared.result()
        write(run, results.model, metrics, report, destination, stored, earlier, figures)
    return VirtualSensor(destination.path, run, device)


def _to_store(results: Results, slim: bool) -> tuple[Stored | None, FieldFigures]:
    test = results.test
    times = None if test.times is None else as_numbers(test.times)
    figures = FieldFigures.of(results.assessment, test.targets, times)
    if slim:
        return None, figures
    # The compact form's error would swamp the smallest of fields that span decades.
    if not any(isinstance(layer, Transform) for layer in results.model.predictor.layers()):
        test = replace(test, targets=compact(test.targets))
    return Stored(test, results.baseline), figures


def write(
    run: Run,
    model: CalibratedModel,
    metrics: dict[str, Any],
    report: str,
    destination: Destination,
    stored: Stored | None,
    earlier: VirtualSensor | None,
    figures: FieldFigures | None = None,
) -> None:
    """Write the folder whole, or not at all."""
    with ExitStack() as until_saved, destination.writing() as folder:
        if stored is not None:
            write_samples(folder, run.trained, model.held_out(), stored.test, stored.baseline)
        if figures is not None:
            arrays = {name: own for name, own in vars(figures).items() if own is not None}
            save_arrays(folder / FIGURES, arrays, {})
        write_run(folder, run, metrics, report)
        if earlier is not None:
            replaced = earlier.path.resolve() == destination.path.resolve()
            if truths := until_saved.enter_context(earlier.stored_truths(closed=replaced)):
                take_over(truths, folder, earlier.run, run, model)


def run_report(results: Results, metrics: dict[str, Any]) -> str:
    """Return the page, as HTML."""
    trained = results.run.trained
    test = results.test
    layout = results.test.layout

    def examples(samples: Array) -> Iterator[Sequence[Array]]:
        for truth, outcome in results.model.outcomes(test.take(samples)):
            yield truth, *outcome.interval()

    subject = Subject(
        results.assessment,
        layout.geometry,
        layout.channels,
        examples,
        test.times,
        trained.history.curves,
        layout.inputs,
    )
    title = f"Virtual sensor for {channel_names(layout.channels)}"
    return render(title, subject, metrics, trained.record.source, trained.history)

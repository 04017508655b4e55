"""The last step of `uq run` and `uq calibrate`: the report and the run folder."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from uq_core.arrays import Array
from uq_core.data.forecast import valid_times
from uq_core.data.low_rank import compact
from uq_core.evaluation.report.page import render
from uq_core.evaluation.report.subject import Subject
from uq_core.evaluation.requirements import Requirement
from uq_core.predictors.transforms import Transform
from uq_core.runtime.progress import Progress
from uq_core.sensor.storage.destination import Destination
from uq_core.sensor.storage.run_folder import write_run
from uq_core.sensor.storage.stored_samples import write_samples
from uq_core.sensor.virtual_sensor import VirtualSensor
from uq_core.workflows.earlier_truths import take_over
from uq_core.workflows.evaluation import Results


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
        report = run_report(results, metrics)
        test = results.test
        layers = run.trained.predictor.layers()
        # The compact form's error would swamp the smallest of fields that span decades.
        if not slim and not any(isinstance(layer, Transform) for layer in layers):
            test = replace(test, targets=compact(test.targets))
        with ExitStack() as until_saved, destination.writing() as folder:
            if not slim:
                held = results.model.held_out()
                write_samples(folder, run.trained, held, test, results.baseline)
            write_run(folder, run, metrics, report)
            if earlier is not None:
                replaced = earlier.path.resolve() == destination.path.resolve()
                if truths := until_saved.enter_context(earlier.stored_truths(closed=replaced)):
                    take_over(truths, folder, earlier.run, results)
    return VirtualSensor(destination.path, run, device)


def run_report(results: Results, metrics: dict[str, Any]) -> str:
    """Return the page, as HTML."""
    trained = results.run.trained
    test = results.test
    layout = results.test.layout

    def examples(samples: Array) -> Iterator[Sequence[Array]]:
        for truth, outcome in results.model.outcomes(test.take(samples)):
            yield truth, *outcome.interval()

    dated = test.times is not None and test.times.dtype.kind == "M"
    valid = valid_times(layout, test.times) if dated else None
    subject = Subject(
        results.assessment,
        layout.geometry,
        layout.channels,
        examples,
        test.times if valid is None or valid.shape[1] > 1 else valid[:, 0],
        trained.history.curves,
        layout.inputs,
    )
    names = ", ".join(channel.name.replace("_", " ") for channel in layout.channels[:4])
    names += " and more" if len(layout.channels) > 4 else ""
    title = f"Virtual sensor for {names}"
    return render(title, subject, metrics, trained.record.source, trained.history)

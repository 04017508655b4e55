"""The last step of `uq run` and `uq calibrate`: the report and the run folder."""

from collections.abc import Sequence
from typing import Any

from uq_core.arrays import Array
from uq_core.data.layout import Histories
from uq_core.evaluation.report.page import Subject, render
from uq_core.evaluation.requirements import Requirement
from uq_core.runtime.progress import Progress
from uq_core.sensor.destination import Destination
from uq_core.sensor.run_folder import write_run, write_samples
from uq_core.sensor.selections import WholeField
from uq_core.sensor.virtual_sensor import VirtualSensor
from uq_core.workflows.evaluation import Results


def save(
    results: Results,
    destination: Destination,
    requirements: Sequence[Requirement],
    slim: bool,
    progress: Progress,
) -> VirtualSensor:
    """Write the run folder. A `slim` one lacks the samples that recalibration needs."""
    checked = [required.check(results.metrics) for required in requirements]
    run, metrics = results.run, results.metrics | {"requirements": checked}
    with progress.task("Saving", 1):
        report = run_report(results, metrics)
        with destination.writing() as folder:
            if not slim:
                parts = {"calibration": results.model.samples(), "test": results.test}
                write_samples(folder, run.trained.record, parts, results.baseline)
            write_run(folder, run, metrics, report)
    return VirtualSensor(destination.path, run)


def run_report(results: Results, metrics: dict[str, Any]) -> str:
    trained, test, layout = results.run.trained, results.test, results.test.layout

    def example(sample: int) -> tuple[Array, ...]:
        one = slice(sample, sample + 1)
        (outcome,) = results.model.predict(test.inputs[one])
        return test.targets.read(one)[0], *WholeField(layout).interval(outcome, 1.0)

    subject = Subject(
        results.assessment,
        layout.geometry,
        layout.channels,
        example,
        test.times,
        trained.history.curves,
        layout.inputs if isinstance(layout.inputs, Histories) else None,
    )
    title = f"{metrics['case']} with the {metrics['backend']} backend"
    source, history = trained.record.source, trained.history
    return render(title, subject, metrics, source=source, history=history, inputs=layout.inputs)

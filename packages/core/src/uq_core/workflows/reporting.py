"""The report of a run."""

from collections.abc import Iterator, Sequence
from typing import Any

from uq_core.arrays import Array
from uq_core.evaluation.report.page import render
from uq_core.evaluation.report.subject import Subject
from uq_core.sensor.selections import WholeField
from uq_core.workflows.evaluation import Results, outcomes


def run_report(results: Results, metrics: dict[str, Any]) -> str:
    """Return the page, as HTML."""
    trained, test, layout = results.run.trained, results.test, results.test.layout

    def examples(samples: Array) -> Iterator[Sequence[Array]]:
        for truth, outcome in outcomes(results.model, test.take(samples)):
            yield truth, *WholeField(layout).interval(outcome, 1.0)

    subject = Subject(
        results.assessment,
        layout.geometry,
        layout.channels,
        examples,
        test.times,
        trained.history.curves,
        layout.inputs,
    )
    names = ", ".join(channel.name.replace("_", " ") for channel in layout.channels[:4])
    title = f"Virtual sensor for {names}{' and more' * (len(layout.channels) > 4)}"
    return render(title, subject, metrics, trained.record.source, trained.history)

"""The report of a run."""

from collections.abc import Iterator, Sequence
from typing import Any

from uq_core.arrays import Array
from uq_core.data.forecast import valid_times
from uq_core.evaluation.report.page import render
from uq_core.evaluation.report.subject import Subject
from uq_core.workflows.evaluation import Results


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

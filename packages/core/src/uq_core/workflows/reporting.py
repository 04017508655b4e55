"""The report of a run."""

from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.layout import Histories
from uq_core.evaluation.report.page import Subject, render
from uq_core.sensor.selections import WholeField
from uq_core.workflows.evaluation import Results, outcomes


def run_report(results: Results, metrics: dict[str, Any]) -> str:
    trained, test, layout = results.run.trained, results.test, results.test.layout

    def example(sample: int) -> tuple[Array, ...]:
        ((truth, outcome),) = outcomes(results.model, test.take(np.array([sample])))
        return truth, *WholeField(layout).interval(outcome, 1.0)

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

"""What the races to an error share. The error is never judged on test samples."""

from dataclasses import replace
from statistics import median

import numpy as np

from uq_core.plugins.registry import discover, implementation
from uq_core.protocols import CaseContext
from uq_core.workflows.preparation import divide
from uq_core.workflows.settings import Settings, resolve

JUDGED = 200


def default_job(backend, case, data=None):
    """Return the default backend options, the training samples and the judging samples."""
    plan = resolve(Settings(backend=backend, case=case, data=data), discover())
    dataset = implementation(plan.case.implementation)(plan.case_options, CaseContext(data))
    # A backtest would train on the calibration samples, which must judge here.
    parts = divide(dataset, plan.method, plain=True)
    return plan.backend_options, parts.train, judging(parts.calibration)


def judging(samples):
    complete = np.flatnonzero(np.isfinite(samples.inputs).reshape(len(samples), -1).all(axis=1))
    return samples.take(complete[np.linspace(0, len(complete) - 1, JUDGED).astype(int)])


def relative_l2(fields, truths):
    fields, truths = (array.reshape(len(array), -1) for array in (fields, truths))
    return float(np.mean(np.linalg.norm(fields - truths, axis=1) / np.linalg.norm(truths, axis=1)))


def least_budget(attempt, budgets, repeats=3):
    """A decaying schedule must know its length, so lengthen it until every seed gets there.

    `attempt(budget, seed)` returns a `Result`. The median over the seeds is reported.
    """
    for budget in budgets:
        results = [attempt(budget, 0)]
        while results[-1].reached and len(results) < repeats:
            results.append(attempt(budget, len(results)))
        if results[-1].reached:
            return replace(results[0], seconds=median(result.seconds for result in results))
    raise SystemExit(f"The target was not reached with a budget of {budget}.")

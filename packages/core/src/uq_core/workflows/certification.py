"""The steps that `uq run` and `uq calibrate` share: calibrate, test, and heed the test."""

from collections.abc import Sequence
from time import perf_counter

from uq_core.conformal.method import Method
from uq_core.conformal.published import PublishedRule
from uq_core.data.dataset import Samples
from uq_core.inputs.outages import UNDATED
from uq_core.protocols import Predictor
from uq_core.runtime.progress import Progress
from uq_core.sensor.calibrating.calibrated import CalibratedModel
from uq_core.sensor.calibrating.held_out import HeldOut
from uq_core.sensor.calibrating.safeguards import Safeguards
from uq_core.sensor.calibrating.thresholds import calibrate
from uq_core.sensor.run import Run, Trained
from uq_core.workflows.evaluation import Results, evaluate
from uq_core.workflows.widening import after_test


def certify(
    trained: Trained,
    held: HeldOut,
    baseline: Sequence[Predictor],
    test: Samples,
    method: Method,
    progress: Progress,
    *,
    delay: int,
    alarm_rate: float,
    published: PublishedRule | None = None,
) -> Results:
    started = perf_counter()
    run, model = calibrated(trained, held, method, progress, delay, alarm_rate)
    finished = perf_counter()
    results = after_test(evaluate(run, model, baseline, test, progress, published))
    results.metrics["seconds"] = trained.history.facts["seconds"] | {
        "calibrate": finished - started,
        "evaluate": perf_counter() - finished,
    }
    return results


def calibrated(
    trained: Trained,
    held: HeldOut,
    method: Method,
    progress: Progress,
    delay: int,
    alarm_rate: float,
) -> tuple[Run, CalibratedModel]:
    """The run before any test, and the same as a model that predicts."""
    predictor = trained.predictor
    with progress.task("Calibrating", 1):
        fixed = calibrate(predictor, trained.score, held, method)
        undated = None
        if predictor.uses_dates:
            undated = calibrate(predictor, trained.score, held, method, UNDATED)
        safeguards = Safeguards.measure(predictor, held, fixed, alarm_rate)
    run = Run(
        trained, fixed, delay, method.risk, alarm_rate, method.loss_is_share, safeguards, undated
    )
    return run, CalibratedModel(predictor, fixed, lambda: held, undated, safeguards)

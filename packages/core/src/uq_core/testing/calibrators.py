"""Checks of a calibrator, by seeded simulation. Each public function is one."""

from math import sqrt

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.level import Level
from uq_core.conformal.method import Method
from uq_core.plugins.registry import implementation
from uq_core.plugins.specs import CalibratorSpec
from uq_core.protocols import ConformalCalibrator
from uq_core.runtime.disk_arrays import DiskArray
from uq_core.testing.check import require

POINTS = 12
CHANNELS = 2
LAWS = ("independent", "fully correlated", "heavy-tailed")
# A valid rule exceeds so many standard errors once in about 4,000 simulations.
MARGIN = 3.5


def _method(spec: CalibratorSpec, risk: float = 0.2, confidence: float | None = None) -> Method:
    level = Level(0.3, risk, confidence) if spec.takes_delta else Level(risk, None, confidence)
    return Method(spec.name, level, implementation(spec.implementation)())


def _needed(method: Method) -> int:
    return method.rule.samples_needed(method.level, CHANNELS)


def _weights() -> Array:
    """Unequal areas, and a point that does not count."""
    return np.tile(np.linspace(0, 2, POINTS)[:, None], CHANNELS)


def _scores(rng: np.random.Generator, law: str, fields: int) -> Array:
    shape = (fields, 1, 1) if law == "fully correlated" else (fields, POINTS, CHANNELS)
    errors = rng.standard_t(1.5, shape) if law == "heavy-tailed" else rng.standard_normal(shape)
    return np.abs(errors) * np.outer(np.linspace(0, 1, POINTS) ** 0.5, [1, 100])


def _losses(method: Method, law: str, fields: int, trials: int, tests: int = 12) -> Array:
    """The mean loss on new fields, for each of so many calibration sets."""
    rng = np.random.default_rng(0)
    weights = _weights()
    losses = np.empty(trials)
    for trial in range(trials):
        thresholds = method.rule.thresholds(_scores(rng, law, fields), weights, method.level)
        require(
            np.isfinite(thresholds).all(),
            f"With {fields} fields, which samples_needed allows, thresholds are not finite.",
        )
        missed = _scores(rng, law, tests) > thresholds
        losses[trial] = np.mean([method.loss(field, weights) for field in missed])
    return losses


def _standard_error(losses: Array) -> float:
    return float(losses.std(ddof=1) / sqrt(len(losses)))


def _require_promise(method: Method, law: str, fields: int, trials: int) -> None:
    losses = _losses(method, law, fields, trials)
    require(
        losses.mean() <= method.risk + MARGIN * _standard_error(losses) + 1e-12,
        f"With {fields} calibration fields and {law} errors, the mean loss is "
        f"{losses.mean():.3f} +/- {_standard_error(losses):.3f}, but {method.risk:g} is promised.",
    )


def _example(spec: CalibratorSpec) -> tuple[ConformalCalibrator, Level, Array]:
    method = _method(spec)
    scores = _scores(np.random.default_rng(0), "independent", max(30, _needed(method)))
    return method.rule, method.level, scores


def thresholds_are_finite_and_in_shape(spec: CalibratorSpec) -> None:
    rule, level, scores = _example(spec)
    for kind, given in (("plain", scores), ("tied", scores.round()), ("zero", 0 * scores)):
        thresholds = rule.thresholds(given.copy(), _weights(), level)
        require(
            np.shape(thresholds) == (POINTS, CHANNELS),
            f"Thresholds have shape {np.shape(thresholds)}, but must be (points, channels).",
        )
        require(
            np.isfinite(thresholds).all() and (thresholds >= 0).all(),
            f"With {kind} scores, a threshold is negative or not finite.",
        )


def states_its_loss_and_promise(spec: CalibratorSpec) -> None:
    method = _method(spec)
    require(0 < method.risk < 1, f"The risk is {method.risk}, but must be between 0 and 1.")
    none, every = (method.loss(np.full((POINTS, CHANNELS), v), _weights()) for v in (False, True))
    require(
        none == 0 and method.risk < every <= 1 + 1e-12,
        f"The loss is {none} with no point missed and {every} with all missed. It must go from 0 "
        "to above the risk, and at most to 1.",
    )
    for by_area in (False, True):
        promise = method.rule.promise(method.level, by_area)
        require(isinstance(promise, str) and promise, "promise() must return a clause of text.")


def leaves_its_arguments_unchanged(spec: CalibratorSpec) -> None:
    rule, level, scores = _example(spec)
    given = scores.copy()
    weights = _weights()
    rule.thresholds(given, weights, level)
    require(np.array_equal(given, scores), "thresholds() changed the scores. Work on a copy.")
    rule.loss(scores[0] > 1, weights, level)
    require(np.array_equal(weights, _weights()), "The rule changed the weights. Work on a copy.")


def order_of_fields_does_not_matter(spec: CalibratorSpec) -> None:
    rule, level, scores = _example(spec)
    expected = rule.thresholds(scores.copy(), _weights(), level)
    for seed in range(3):
        shuffled = np.random.default_rng(seed).permutation(scores)
        require(
            np.allclose(rule.thresholds(shuffled, _weights(), level), expected, rtol=1e-9, atol=0),
            "Shuffling the calibration fields changes the thresholds.",
        )


def reads_scores_from_disk(spec: CalibratorSpec) -> None:
    rule, level, scores = _example(spec)
    stored = DiskArray((len(scores), POINTS, CHANNELS), scores.dtype)
    stored[:] = scores
    advice = "Read scores[fields] or scores[:, points] in slices, or all with np.asarray(scores)."
    try:
        thresholds = rule.thresholds(stored, _weights(), level)
    except (AttributeError, TypeError, IndexError) as error:
        require(False, f"thresholds() fails on scores that are on disk: {error}. {advice}")
    same = np.allclose(thresholds, rule.thresholds(scores, _weights(), level), rtol=1e-9, atol=0)
    require(same, f"Scores on disk give other thresholds. {advice}")


def keeps_its_promise(spec: CalibratorSpec) -> None:
    # At 14 fields an exact rule has no slack, and a rank that is one too low misses 0.27.
    method = _method(spec)
    for law in LAWS:
        _require_promise(method, law, max(14, _needed(method)), 150)


def samples_needed_is_right(spec: CalibratorSpec) -> None:
    # A large risk needs few fields, so that one field fewer makes a difference that shows.
    method = _method(spec, 0.35)
    needed = _needed(method)
    require(needed >= 1, f"samples_needed gives {needed}, but must be at least 1.")
    _require_promise(method, "fully correlated", needed, 200)
    try:
        fewer = _losses(method, "fully correlated", needed - 1, 200)
    except Exception:  # any refusal shows that one field fewer is too few
        return
    require(
        fewer.mean() > method.risk + _standard_error(fewer),
        f"samples_needed gives {needed}, but the rule keeps its promise with {needed - 1}. Lower "
        "it, or make thresholds() raise where the promise cannot be proved.",
    )


def keeps_its_promise_with_confidence(spec: CalibratorSpec) -> None:
    doubt = 0.1
    trials = tests = 100
    method = _method(spec, confidence=1 - doubt)
    losses = _losses(method, "fully correlated", max(14, _needed(method)), trials, tests)
    broken = np.mean(losses > method.risk + sqrt(method.risk * (1 - method.risk) / tests) / 2)
    require(
        broken <= doubt + MARGIN * sqrt(doubt * (1 - doubt) / trials),
        f"At confidence {1 - doubt:g}, the promise fails for {broken:.0%} of calibration sets.",
    )

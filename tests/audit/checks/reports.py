"""What the product says of itself is true: its verdict, its errors and its running coverage."""

import numpy as np
import pandas as pd

from ..interfaces import predict
from ..training import TEST_SHARE, copy_of
from ..writing import CONTROL, finer
from .base import RUN_CHECKS, SPELL_CHECKS, expect, require

_RECENT = 100  # truths behind the running coverage


@RUN_CHECKS.add()
def the_verdict_is_honest(trained, rng):
    metrics, fault = trained.sensor.metrics, trained.world.test_fault
    promised = metrics["promised"]
    verdict = promised["verdict"]
    said = f"the verdict is '{verdict}' at {promised['rate']:.1%} for {promised['target']:.1%}"
    require(promised["met"] == (verdict != "missed"), f"{said}, and met is {promised['met']}")
    shortfall = promised["target"] - promised["rate"]
    require(verdict != "kept" or shortfall < 0.1, said)
    # With fewer fields, not even one failure is to be expected.
    enough = metrics["splits"]["test"] + 1.01 >= 1 / (1 - promised["target"])
    require(verdict != "kept" or enough, f"{said}, on {metrics['splits']['test']} test fields")
    if not fault:
        require(verdict != "missed" or not 0 < shortfall < 0.01, said)
        expect(verdict != "missed", f"{said}, in a sound test period")
    elif fault == "rough" or metrics["calibrator"] in ("pointwise", "simultaneous"):
        expect(verdict == "missed", f"{said}, in a test period with the fault '{fault}'")


@RUN_CHECKS.add(lambda trained: trained.world.dated)
def no_sound_rows_are_dropped(trained, rng):
    world, tested = trained.world, trained.sensor.metrics["splits"]["test"]
    least = int(TEST_SHARE * world.size) - world.window - max(world.leads or [0]) - 1
    require(tested >= least, f"only {tested} test windows are left of {least}")


@RUN_CHECKS.add(lambda trained: trained.world.dated and not trained.world.leads)
def the_headline_error_is_true(trained, rng):
    """It is that of the test period, at the points that no sensor reads."""
    world, metrics = trained.world, trained.sensor.metrics
    sensors = [name for name in trained.sensor.sensors if name != CONTROL]
    log = pd.DataFrame(trained.readings, trained.times, sensors)
    log = log.assign(**{CONTROL: trained.plant.power}) if world.control else log
    tested = metrics["splits"]["test"]
    log = log[-tested - world.window :]
    answer = predict(copy_of(trained.sensor), finer(world, log) if world.fine_step else log)
    truth = trained.fields[-tested:, : world.places.count]
    errors = answer.mean[-tested:].reshape(truth.shape) - truth
    unread = np.ones(truth.shape[1:], dtype=bool)
    unread[tuple(np.transpose(world.reads))] = False
    ours, said = np.sqrt(np.nanmean(errors[:, unread] ** 2)), metrics["rmse"]
    # A run may not know where a logged sensor stands. For a placed one it drew its own noise.
    least = ours if world.placed else np.sqrt(np.nanmean(errors**2))
    allowed = 0.07 if world.placed else 0.02
    if world.placed and world.noise:  # two draws of it differ by up to this, but once in 1,000
        allowed = max(allowed, 2.3 / np.sqrt(tested) * min(1, world.noise / world.residual))
    holds = (1 - allowed) * least <= said <= (1 + allowed) * ours
    expect(holds, f"the RMSE is {ours:.3g}, but is reported as {said:.3g}")


def _coverage(play, count: int) -> float | None:
    """Of the promised kind, over the first bands of the latest windows with a truth."""
    outcomes, metrics = play.knowledge.outcomes[-count:], play.sensor.metrics
    if not outcomes or any(outcome is None for outcome in outcomes):
        return None
    shares = np.array(outcomes)
    allowed = {"functional": metrics["alpha"], "simultaneous": 0}.get(metrics["calibrator"])
    return 1 - float(np.nanmean(shares if allowed is None else (shares > allowed).any(axis=1)))


def _is_simple_to_count(play) -> bool:
    """A forecast's truths serve other windows, and some points count less than others or not."""
    world = play.world
    plain = not (world.leads or world.held_edge or world.places.kind == "mesh")
    return plain and not play.knowledge.recalibrated


@SPELL_CHECKS.add(_is_simple_to_count)
def the_running_coverage_is_true(play, rng):
    ours, said = _coverage(play, _RECENT), play.sensor.drift.recent_coverage
    if ours is not None:
        require(said is not None, "there is no running coverage")
        require(abs(said - ours) <= 0.06, f"{ours:.0%} were covered, and {said:.0%} is reported")


@SPELL_CHECKS.add(lambda play: _is_simple_to_count(play) and play.knowledge.seen_whole)
def low_running_coverage_withdraws_the_promise(play, rng):
    coverages = [_coverage(play, count) for count in (20, _RECENT)]
    if None not in coverages and max(coverages) < 0.6:
        found = f"{coverages[0]:.0%} of the latest truths were covered"
        require(~play.answer.within, f"{found}, yet later windows are promised")


@SPELL_CHECKS.add(lambda play: play.knowledge.outcomes)
def operations_keep_the_truths(play, rng):
    before, after = play.truths_before_operation, play.sensor.drift.updates
    require(after == before, f"{after} of {before} truths are left")

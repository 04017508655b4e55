"""What must hold of a run that was adapted to each of a few plants."""

from dataclasses import dataclass

import numpy as np

import uq_core as uq

from ..checks.base import expect, require, require_same
from ..interfaces import (
    as_json,
    command,
    new_file,
    predict,
    predict_by_onnx,
    saved,
    served,
)
from ..registry import Registry
from ..training import Trained, copy_of
from ..truths import Parcel, plainly
from .adapting import JUDGED, LEARNT, Adapted

CHECKS = Registry()


@dataclass
class Plants:
    trained: Trained
    adapted: list[Adapted]
    measured: bool  # whether truths showed every point
    like: bool

    @property
    def world(self):
        return self.trained.world

    @property
    def felt(self) -> bool:
        """Whether enough was measured for the guarantee's assumption to hold."""
        related = len(self.world.sites) >= 6 and self.world.residual < 1
        return self.like or self.measured or related


def _loss(plants: Plants, answers) -> float:
    """Of the promised kind, over the promised values of all the plants."""
    sensor = plants.trained.sensor
    alpha = sensor.metrics["alpha"]
    losses = []
    for adapted, answer in zip(plants.adapted, answers, strict=True):
        shares = (answer.misses(adapted.fields) & answer.promised).mean(axis=1)[answer.within]
        allowed = {"functional": alpha, "simultaneous": 0}.get(sensor.metrics["calibrator"])
        losses += list(shares if allowed is None else shares > allowed)
    return float(np.mean(losses)) if losses else 0.0


@CHECKS.add(lambda plants: plants.felt)
def adapted_bands_cover(plants, rng):
    """The promise is an average over plants, of which a draw has only a few."""
    loss = _loss(plants, [adapted.answer for adapted in plants.adapted])
    risk = 1 - plants.trained.sensor.target
    expect(loss <= 2 * risk + 0.02, f"promised bands miss {loss:.1%}, where {risk:.0%} is allowed")


@CHECKS.add(lambda plants: plants.felt and len(plants.world.sites) >= 4, weight=0.4)
def they_cover_with_a_dead_sensor(plants, rng):
    answers = []
    for adapted in plants.adapted:
        windows = adapted.timeline.array(JUDGED)
        windows[..., 1] = np.nan
        answers.append(predict(adapted.sensor, windows))
    loss = _loss(plants, answers)
    expect(loss <= 2 * (1 - plants.trained.sensor.target) + 0.02, f"bands miss {loss:.1%}")


@CHECKS.add(lambda plants: not plants.world.rounding)
def the_plants_are_within_the_promise(plants, rng):
    share = np.mean([adapted.answer.within for adapted in plants.adapted])
    expect(share >= 0.85, f"only {share:.0%} of the adapted plants' windows are promised")


@CHECKS.add(lambda plants: plants.like and plants.measured)
def a_like_plant_keeps_a_narrow_band(plants, rng):
    adapted = plants.adapted[0]
    old = predict(plants.trained.sensor, adapted.readings)
    times = np.nanmedian(adapted.answer.width.mean(axis=1) / old.width.mean(axis=1))
    expect(times <= 2, f"the band of a like plant is {times:.1f} times as wide")


@CHECKS.add()
def the_mean_is_no_worse(plants, rng):
    errors = []
    for adapted in plants.adapted:
        old = predict(plants.trained.sensor, adapted.readings)
        truth = adapted.fields.reshape(old.mean.shape)
        errors.append([np.nanmean((own.mean - truth) ** 2) for own in (old, adapted.answer)])
    before, after = np.sqrt(np.mean(errors, axis=0))
    expect(after <= 1.2 * before, f"the RMSE rose from {before:.3g} to {after:.3g}")


@CHECKS.add(weight=0.3)
def the_adapt_command_agrees(plants, rng):
    adapted, old = plants.adapted[0], plants.trained.sensor
    truth = () if adapted.truth is None else ("--truth", saved(old, adapted.truth))
    log = saved(old, adapted.timeline.log(LEARNT, 0))
    command("adapt", old, log, *truth, "--out", out := new_file(old, "adapted"))
    require_same(adapted.answer, predict(uq.load(out), adapted.readings), "Python and `uq adapt`")


@CHECKS.add(weight=0.3)
def the_service_agrees(plants, rng):
    adapted = plants.adapted[0]
    windows = adapted.timeline.array(JUDGED[:30])
    with served(copy_of(adapted.sensor)) as service:
        theirs = service.predict(readings=as_json(windows))
    require_same(predict(adapted.sensor, windows), theirs, "Python and /predict")


@CHECKS.add(weight=0.4)
def the_onnx_file_agrees(plants, rng):
    adapted = plants.adapted[0]
    windows = adapted.timeline.array(JUDGED[:5]).astype(np.float32)
    # The file takes no gaps, so a dead sensor reads again.
    windows = adapted.sensor.run.trained.predictor.check.fill(windows).astype(np.float32)
    theirs = predict_by_onnx(adapted.sensor, windows)
    for number, window in enumerate(windows):
        ours, file = predict(adapted.sensor, window[None]), theirs[number : number + 1]
        require(file.within == (ours.status == "ok"), f"ok differs from `{ours.status[0]}`")
        difference = ours.limits_differ_from(file) if file.within[0] else ""
        require(not difference, f"Python and the ONNX file: {difference}")


@CHECKS.add(weight=0.3)
def later_truths_count_and_survive_a_new_level(plants, rng):
    adapted = plants.adapted[0]
    world, timeline, sensor = plants.world, adapted.timeline, copy_of(adapted.sensor)
    windows = JUDGED[:20]
    values = timeline.fields[windows] if world.dated else timeline.truth(windows)
    plainly(sensor, Parcel(timeline, windows, values[:, : world.places.count], world.dated, False))
    require(sensor.drift.updates > 0, "an adapted run ignores new truths")
    wider = uq.recalibrate(sensor.path, new_file(sensor, "run"), alpha=0.04)
    require(wider.drift.updates == sensor.drift.updates, "recalibrating loses truths")
    require(wider.run.guarantee.unit == "plant", "recalibrating changes the kind of guarantee")

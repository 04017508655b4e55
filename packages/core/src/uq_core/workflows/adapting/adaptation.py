"""The steps of `uq adapt`: read the plant's data, learn from it, calibrate and save."""

from dataclasses import replace
from itertools import chain
from math import exp
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from uq_core.arrays import Array, evenly
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.guarantee import Adaptation
from uq_core.conformal.method import Method
from uq_core.conformal.reasons import in_words
from uq_core.conformal.score import Score
from uq_core.data.dataset import time_label
from uq_core.data.fields import Fields
from uq_core.errors import InputError
from uq_core.plugins.registry import discover
from uq_core.predictors.base import TaskPredictor
from uq_core.predictors.bounded import Bounded
from uq_core.predictors.corrected import Corrected
from uq_core.predictors.filled import Filled
from uq_core.runtime.progress import Progress
from uq_core.sensor.base import Sensor
from uq_core.sensor.calibrating.held_out import HeldOut
from uq_core.sensor.calibrating.own_points import OwnPoints
from uq_core.sensor.calibrating.safeguards import Safeguards
from uq_core.sensor.calibrating.thresholds import calibrate
from uq_core.sensor.loading import with_sensors
from uq_core.sensor.promise.verification import LEAST_WINDOWS
from uq_core.sensor.run import Run
from uq_core.sensor.storage.destination import Destination
from uq_core.sensor.storage.stored_samples import read_held_out, read_samples
from uq_core.sensor.truths.measurements import Measurements
from uq_core.sensor.virtual_sensor import VirtualSensor
from uq_core.workflows.adapting.certification import certify
from uq_core.workflows.adapting.findings import findings
from uq_core.workflows.adapting.learning import Learning
from uq_core.workflows.adapting.log_evidence import LogEvidence
from uq_core.workflows.adapting.plant_log import PlantLog
from uq_core.workflows.adapting.plausible import plausible_plant
from uq_core.workflows.adapting.truth_evidence import TruthEvidence
from uq_core.workflows.adapting.usual_errors import UsualErrors

# The band is calibrated on so many plausible fields, or on fewer of a large field.
_PLAUSIBLE_FIELDS = 400
_LEAST_PLAUSIBLE_FIELDS = 100
_PLAUSIBLE_VALUES = 2**22
_MOST_WINDOWS = 2000  # of a log, beside those that have a truth


def adapt(
    run: str | Path | Sensor,
    log: Any,
    truth: Any = None,
    *,
    out: str | Path,
    units: str = "",
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress | None = None,
) -> VirtualSensor:
    """Write a new run whose mean has learnt from a plant, and whose band allows for the rest.

    Args:
        run: a run folder, or its sensor. It is left as it is.
        log: the plant's readings, in any form that `predict` takes.
        truth: probes or whole fields for some windows of the log, in any form that `update` takes.
    """
    started = perf_counter()
    progress = progress or Progress()
    sensor = with_sensors(run, device)
    destination = Destination(Path(out), overwrite)
    if not isinstance(sensor, VirtualSensor):
        raise InputError("A network is fitted to its stations' own record. Run it on the new one.")
    if destination.path.resolve() == sensor.path.resolve():
        raise InputError(f"--out is {out}, the run that is being adapted. Name a new folder.")
    destination.check()
    old = sensor.run
    method = discover().method(old.calibration.method, old.calibration.level)
    needed = method.rule.samples_needed(method.level, len(sensor.layout.channels))
    count = _PLAUSIBLE_VALUES // old.calibration.thresholds.size
    count = max(2 * needed, int(np.clip(count, _LEAST_PLAUSIBLE_FIELDS, _PLAUSIBLE_FIELDS)))
    held = read_held_out(sensor.path, old.trained, device)
    test = read_samples(sensor.path, old.trained.layout, "test")
    if old.safeguards.surveyed is None:  # it has not found which points its sensors read
        measures = Safeguards.measure(old.trained.predictor, held, old.calibration, old.alarm_rate)
        old = replace(old, safeguards=measures)

    with progress.task("Adapting", 1):
        observed = sensor.query(log, units)
        plant = PlantLog.of(old, observed)
        measured = Measurements.read(truth, observed, sensor.layout)
        if plant.gaps.dead.any():
            held = replace(held, samples=plant.gaps.applied_to(held.samples))
            test = plant.gaps.applied_to(test)
            old = _without_sensors(old, plant.gaps.dead, held, method)
        usual = UsualErrors.measure(old, held, test, count)
        learning = _learning(old, plant, measured, usual)
        floor = _floor(sensor, old.calibration, learning.truths)
        corrected, samples, unknown = plausible_plant(learning, method, floor, count)
        found = findings(learning, unknown)

    agrees = plant.agrees and not sensor.standing.contradicted
    score = _score(old.trained.score, learning, corrected, agrees)
    inner: TaskPredictor = corrected
    if score.bounds is not None:
        inner = Bounded(score.bounds, inner=corrected)
        samples = replace(samples, targets=Fields.from_array(score.bounded(samples.targets.read())))
    same_check = plant.check is old.trained.predictor.check
    tested = old.trained.cross_check is not None and len(plant.sound) >= LEAST_WINDOWS
    found["log_agreed"] = plant.agrees if tested or not plant.agrees else None
    found["log_still_rejected"] = same_check and not plant.agrees
    facts = old.trained.history.facts | {
        "adaptation": found | {"from": sensor.path.name},
        "mean_field": sensor.metrics["mean_field"],
    }
    facts["seconds"] = facts["seconds"] | {"adapt": perf_counter() - started}
    trained = replace(
        old.trained,
        record=old.trained.record.model_copy(update={"adaptation": _evidence(learning, plant)}),
        history=old.trained.history.model_copy(update={"facts": facts}),
        predictor=Filled(plant.check, inner=inner),
        score=score,
        cross_check=plant.cross_check,
    )
    ranked = old.calibration.input_scores if same_check else None
    plausible = HeldOut(samples, (trained.predictor.model,), input_scores=ranked)
    return certify(
        trained, plausible, method, destination, progress, device, old.delay, old.alarm_rate
    )


def _without_sensors(run: Run, dead: Array, held: HeldOut, method: Method) -> Run:
    """Calibrated on samples in which the other sensors stand in for the dead ones."""
    calibration = calibrate(run.trained.predictor, run.trained.score, held, method)
    if (own := run.safeguards.own) is not None:
        own = OwnPoints(*(part[~dead[own.sensors]] for part in vars(own).values()))
    return replace(run, calibration=calibration, safeguards=replace(run.safeguards, own=own))


def _learning(run: Run, plant: PlantLog, measured: Measurements, usual: UsualErrors) -> Learning:
    """From the sound windows, of which a long log gives only some."""
    usable = np.isin(measured.windows, plant.sound)
    some = plant.sound[evenly(len(plant.sound), _MOST_WINDOWS)]
    rows = np.union1d(some, measured.windows[usable])
    windows = np.searchsorted(rows, measured.windows[usable])
    own = replace(measured, windows=windows, values=measured.values[usable])
    log = LogEvidence(run, usual, plant.gaps.filled(rows, plant.check), plant.gaps)
    learning = Learning(log, TruthEvidence(log, own))
    if learning.truths:
        return learning
    if len(measured.windows):
        raise InputError(
            "No truth can be used: each lies outside the domain, or belongs to a window with a gap "
            "or a fault. Give truths from a period in which every sensor works."
        )
    if not len(log.disagreement):
        raise InputError(
            "A log alone shows how a plant differs only if its sensors predict one another, and "
            "this run's do not. Give a few probes or whole fields with --truth."
        )
    if len(rows) < LEAST_WINDOWS:
        raise InputError(
            f"The log has {len(rows)} sound windows, but adapting to it alone needs "
            f"{LEAST_WINDOWS}. Give a longer log."
        )
    return learning


def _floor(sensor: VirtualSensor, old: Calibration, truths: TruthEvidence) -> Calibration:
    """The band to start from. What earlier truths have shown stands, unless new ones replace it."""
    run = sensor.run
    if sensor.doubts and not truths:
        raise InputError(
            f"The run's own truths speak against it: {in_words(sensor.doubts)}. Give them with "
            "--truth, so that the new run learns from them."
        )
    thresholds = old.thresholds
    standing = sensor.standing
    # Between the old probes, a widening was only a guess, which new truths can better.
    shown = np.full(thresholds.size, not truths)
    for entry in chain(*standing.evidence.periods):
        shown[entry.at_places.places] = True
    of_test = np.maximum(exp(run.theta), 1 if run.widened is None else run.widened)
    factors = np.where(shown.reshape(thresholds.shape), standing.multipliers, of_test).clip(min=1)
    factors.flat[truths.measured.places.ravel()[truths.columns]] = 1
    return replace(old, thresholds=thresholds * factors)


def _score(old: Score, learning: Learning, corrected: Corrected, agrees: bool) -> Score:
    """Without what the training data only suggested, unless the plant has borne it out."""
    if not agrees or learning.unseen.any() or old.beyond(learning.truths.measured.values).any():
        old = old.certain
    if old.assumed is None:
        return old
    varied: Array = old.assumed & corrected.unknown.any(axis=0).reshape(old.assumed.shape)
    weights = np.where(varied, old.weights[old.counted].mean(), old.weights)
    assumed = old.assumed & ~varied
    return replace(old, weights=weights, assumed=assumed if assumed.any() else None)


def _evidence(learning: Learning, plant: PlantLog) -> Adaptation:
    measured = learning.truths.measured
    times = learning.log.observed.times
    dates = [] if times is None else list(times[measured.windows])
    if (earlier := learning.log.run.trained.record.adaptation) and earlier.until:
        dates.append(np.datetime64(earlier.until))
    return Adaptation(
        windows=len(plant.sound),
        truths=len(measured.windows),
        probes=0 if measured.whole else len(measured.probes.coordinates),
        everywhere=not learning.unseen.any(),
        until=time_label(max(dates)) if dates else None,
    )

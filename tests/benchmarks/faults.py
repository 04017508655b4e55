"""Alarm and detection rates of a run, on its stored test windows: python faults.py RUN"""

import sys
from pathlib import Path

import numpy as np

import uq_core as uq
from uq_core.sensor.calibrating.outcome import Outcome
from uq_core.sensor.promise.ruling import rule
from uq_core.sensor.selecting.selections import WholeField
from uq_core.sensor.storage.stored_samples import read_samples
from uq_core.sensor.truths.evidence import NO_TRUTHS


def scale(factor, steps=slice(None)):
    def fault(window, sensor, other):
        window[steps, sensor] *= factor

    return fault


def stick(window, sensor, other):
    window[:, sensor] = window[0, sensor]


def swap(window, sensor, other):
    window[:, [sensor, other]] = window[:, [other, sensor]]


FAULTS = {
    "stuck": stick,
    "spike of 3%": scale(1.03, -1),
    "spike of 10%": scale(1.1, -1),
    "offset of 5%": scale(1.05),
    "offset of 10%": scale(1.1),
    "swapped": swap,
    "per minute": scale(60),
}


def review(run, inputs):
    findings = run.trained.predictor.check.apply(inputs)[1]
    outcomes = [Outcome(found, run.calibration, undated=False) for found in findings]
    whole = WholeField(run.trained.layout)
    rulings = rule(run, outcomes, [()] * len(inputs), [NO_TRUTHS] * len(inputs), whole)
    return findings, np.array([ruling.status for ruling in rulings])


def main(folder):
    sensor = uq.load(folder)
    inputs = read_samples(folder, sensor.layout, "test").inputs
    inputs = inputs[~np.isnan(inputs).any(axis=(1, 2))]
    statuses = review(sensor.run, inputs)[1]
    print(f"Alarms on {len(inputs)} complete test windows: {np.mean(statuses == 'suspect'):.1%}")

    sound, rng = inputs[statuses == "ok"], np.random.default_rng(0)
    for name, fault in FAULTS.items():
        broken = sound.copy()
        pairs = [rng.choice(broken.shape[-1], 2, replace=False) for _ in broken]
        for window, pair in zip(broken, pairs, strict=True):
            fault(window, *pair)
        findings, statuses = review(sensor.run, broken)
        named = np.mean(
            [at in found.faulty for found, (at, _) in zip(findings, pairs, strict=True)]
        )
        print(f"{name}: not ok {np.mean(statuses != 'ok'):.1%}, sensor named {named:.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Adapting the simulated plate to plants unlike it: `python -m tests.benchmarks.plants`.

Each plant runs for 600 steps. The run is adapted on the first 300, and scored on the others.
"""

import argparse
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

import uq_core as uq
from packages.core.tests import toy_plates as plates

# The method was chosen on the kinds down to the third heater, with other seeds.
KINDS = {
    "like the simulator": {},
    "top_loss=30": {"top_loss": 30},
    "top_loss=100": {"top_loss": 100},
    "conductivity=0.8, top_loss=60": {"conductivity": 0.8, "top_loss": 60},
    "conductivity=0.7": {"conductivity": 0.7},
    "a warm wall": {"wall": 24},
    "cooled faces": {"face_loss": 6},
    "a poorer conductor on the right": {"grading": -0.4},
    "one sensor 1.5 K too high": {"bias": 1.5},
    "top_loss=60, and one sensor dead": {"top_loss": 60, "bias": np.nan},
    "a third heater": {"third_heater": 600},
    "a weaker heater": {"right_heater": 0.6},
    "a greater heat capacity": {"capacity": 1.4},
    "warmer air": {"air": 35},
}
GIVEN = {"log": lambda fields, seed: None, "probes": plates.probes, "fields": plates.images}


def scores(sensor, log, truths):
    band = sensor.predict(log)
    rmse = np.sqrt(np.mean((band.mean - truths) ** 2))
    # The held edge counts only where it differs from the simulator's, or it would flatter.
    covered = band.covers(truths)[truths != plates.AMBIENT].mean()
    return [rmse, covered, band.width.mean(), band.within_promise.mean()]


def plant(seed, bias=0, **physics):
    """The fields and the log. Each sensor in turn has the bias."""
    fields = plates.plate(1, seed, steps=600, **physics)[0]
    log = plates.log_of(fields, seed)
    log.iloc[:, seed % log.shape[1]] += bias
    return fields, log


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plants", type=int, default=10)
    parser.add_argument("--kinds", type=int, default=len(KINDS))
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        old = plates.trained(Path(folder), given.backend, seed=given.seed)
        print("given | plant | RMSE before | after | covered | times as wide | promised | seconds")
        for name, truth_of in GIVEN.items():
            for kind, physics in list(KINDS.items())[: given.kinds]:
                rows = []
                for seed in 1 + 100 * given.seed + np.arange(given.plants):
                    fields, log = plant(seed, **physics)
                    truth = truth_of(fields[:300], seed)
                    started = perf_counter()
                    new = uq.adapt(old, log[:300], truth, out=Path(folder, "new"), overwrite=True)
                    seconds = perf_counter() - started
                    later = log[297:], fields[300:].to_numpy()
                    rows.append([*scores(old, *later), *scores(new, *later), seconds])
                before, _, was, _, rmse, covered, width, promised, seconds = np.mean(rows, axis=0)
                print(
                    f"{name} | {kind} | {before:.2f} | {rmse:.2f} | {covered:.3f} | "
                    f"{width / was:.2f} | {promised:.3f} | {seconds:.1f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()

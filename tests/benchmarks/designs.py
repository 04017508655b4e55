"""Design studies: `python -m tests.benchmarks.designs FOLDER PART`.

FOLDER holds 620 or more plane meshes with one array, and designs.csv with their `file` and `load`.
The last 120 designs only ever test.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from time import perf_counter, process_time

import meshio
import numpy as np
import pandas as pd

import uq_core as uq

from .measuring import peak_gigabytes

TESTED = 120
# Each of these benchmarks trains many times, so it does so more briefly than a run would.
BRIEF = {"design_members": 1, "design_steps": 1500}


class Study:
    def __init__(self, folder, scratch):
        self.folder = folder.resolve()
        self.scratch = scratch
        table = pd.read_csv(folder / "designs.csv")
        self.pool = table[:-TESTED]
        self.test = self.located(table[-TESTED:])
        self.truths = [self.values(path) for path in self.test.file]

    def located(self, table):
        return table.assign(file=[str(self.folder / name) for name in table.file])

    def values(self, name):
        (values,) = meshio.read(self.folder / name).point_data.values()
        return values

    def run(self, table, **settings):
        data = Path(tempfile.mkdtemp(dir=self.scratch))
        for name in table.file:
            shutil.copy(self.folder / name, data)
        table.to_csv(data / "designs.csv", index=False)
        return uq.run(case="files", data=data, out=data / "run", **settings)

    def measured(self, sensor):
        """Means over the test's designs."""
        rows = []
        peaks = sensor.screen(self.test).itertuples()
        for (_, band), truth, row in zip(sensor.each(self.test), self.truths, peaks, strict=True):
            inside = band.covers(truth)[0]
            rows.append(
                {
                    "error": np.linalg.norm(band.mean[0] - truth) / np.linalg.norm(truth),
                    "covered": inside.mean(),
                    "hottest covered": inside[np.argsort(-band.mean[0])[:20]].mean(),
                    "peaks covered": row.peak_lower <= truth.max() <= row.peak_upper,
                    "peak's width": (row.peak_upper - row.peak_lower) / truth.max(),
                    "promised": row.within_promise,
                }
            )
        return pd.DataFrame(rows).mean()


def accuracy(study, backend="auto"):
    started = np.array([perf_counter(), process_time()])
    sensor = study.run(study.pool[:500], backend=backend)
    by_clock, seconds = [perf_counter(), process_time()] - started
    print(f"{backend}: {by_clock:.0f} s, {seconds:.0f} s of CPU, {peak_gigabytes():.1f} GB")
    print(study.measured(sensor).round(4).to_dict(), flush=True)
    return sensor, seconds


def attention(study):
    accuracy(study, "torch")


def gino(study):
    """It gets as many designs as our model trains on, and the CPU time of our whole run."""
    from .gino import gino_error

    sensor, seconds = accuracy(study)
    training = study.located(study.pool[: sensor.metrics["splits"]["train"]])
    print(f"GINO: {gino_error(training, study.test, seconds):.4f}")


def few(study):
    """Disjoint studies of 60 designs, at 90%."""
    options = BRIEF | {"design_steps": 500}
    starts = range(0, len(study.pool) - 59, 60)
    runs = (study.run(study.pool[at : at + 60], alpha=0.1, options=options) for at in starts)
    print(pd.DataFrame(map(study.measured, runs)).describe().loc[["mean", "min"]].round(3))


def suggest(study):
    """The 50 more designs all train, whether they are suggested or random."""
    split = {"split": "85,10,5"}
    settings = {"alpha": 0.2, "options": BRIEF | split}
    rows = []
    for seed in range(5):
        shuffled = study.pool.sample(frac=1, random_state=seed)
        first, candidates = shuffled[:100], shuffled[100:400]
        sensor = study.run(first, seed=seed, alpha=0.2, options=split | {"design_steps": 800})
        names = sensor.suggest(study.located(candidates), 50).file
        more = {"suggested": candidates[candidates.file.isin(names)], "random": candidates[:50]}
        row = {}
        for name, added in more.items():
            table = pd.concat([first.assign(suggested=0), added.assign(suggested=1)])
            row[name] = study.measured(study.run(table, seed=seed, **settings))["error"]
        print(row, flush=True)
        rows.append(row)
    print(pd.DataFrame(rows).mean().round(4).to_dict())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, attention, gino, few, suggest)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", choices=parts)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts[given.part](Study(given.folder, Path(scratch)))

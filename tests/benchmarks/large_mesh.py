"""`uq run` on a simulated mesh of a million points, and on a tenth of its points or samples."""

import argparse
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
from measuring import Result, isolated

SIZES = ((1_000_000, 2000), (100_000, 2000), (1_000_000, 200))
SENSORS, STEPS, PATTERNS = 4, 5, 12


def write(folder, points, samples):
    """Waves whose amplitudes depend smoothly on the histories, plus noise."""
    rng = np.random.default_rng(0)
    places, inputs = rng.random((points, 2)), rng.standard_normal((samples, STEPS, SENSORS))
    law = np.random.default_rng(1)
    waves = np.cos(law.normal(0, 6, (PATTERNS, 2)) @ places.T, dtype=np.float32)
    mixed = inputs.reshape(samples, -1) @ law.normal(0, 0.3, (STEPS * SENSORS, PATTERNS))
    np.save(folder / "places.npy", places)
    np.save(folder / "loads.npy", inputs)
    header = {"descr": "<f4", "fortran_order": False, "shape": (samples, points)}
    with (folder / "field.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for amplitudes in np.tanh(mixed, dtype=np.float32):
            (10 + amplitudes @ waves + 0.02 * rng.random(points, dtype=np.float32)).tofile(file)


def run(folder, backend):
    import uq_core as uq

    started = perf_counter()
    options = {"field": "field", "inputs": "loads", "coordinates": "places"}
    sensor = uq.run(backend, "files", data=folder / "data", options=options, out=folder / "run")
    return Result(perf_counter() - started, sensor.metrics)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="on a disk with 20 GB free")
    parser.add_argument("--backend", default="torch")
    arguments = parser.parse_args()
    print("| points | samples | time | peak memory | relative L2 | coverage |\n" + "|---" * 6 + "|")
    for points, samples in SIZES:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
            Path(name, "data").mkdir()
            write(Path(name, "data"), points, samples)
            result = isolated(run, Path(name), arguments.backend)
        print(
            f"| {points:,} | {samples:,} | {result.seconds:.0f} s | {result.gigabytes:.1f} GB | "
            f"{result.answer['relative_l2']:.2%} | {result.answer['coverage']:.3f} |",
            flush=True,
        )

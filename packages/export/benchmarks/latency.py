"""The time of one band from an exported file, beside `predict`, and how well the two agree.

    python packages/export/benchmarks/latency.py RUN [--threads N]

Both take one test window at a time, in turn. The run is copied, so its folder is left as it was.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
from threadpoolctl import threadpool_limits

import uq_core as uq
from uq_core.sensor import read_samples
from uq_export import export

WINDOWS = 100


def timed(function, *arguments):
    wall, processor = time.perf_counter(), time.process_time()
    result = function(*arguments)
    return result, (time.perf_counter() - wall, time.process_time() - processor)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        sensor = uq.load(shutil.copytree(given.run, Path(folder, "run")), "cpu")
        exported, (seconds, _) = timed(export, sensor, Path(folder, "sensor.onnx"))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = given.threads
        session = onnxruntime.InferenceSession(exported.path, options, ["CPUExecutionProvider"])
        windows = read_samples(sensor.path, sensor.layout, "test").inputs.astype(np.float32)
        times, worst = [], 0.0
        with threadpool_limits(given.threads):
            for window in windows[:: max(1, len(windows) // WINDOWS), None]:
                (_, lower, upper, ok), ours = timed(session.run, None, {"readings": window})
                if ok[0]:
                    band, theirs = timed(sensor.predict, window)
                    times.append([ours, theirs])
                    errors = np.maximum(np.abs(lower - band.lower), np.abs(upper - band.upper))
                    worst = max(worst, np.nanmax(errors / band.width))
        size = exported.path.stat().st_size / 1e6
    print(f"{sensor.layout.geometry.points:,} points, {size:.3g} MB, exported in {seconds:.1f} s")
    print(f"{len(times)} windows; limits differ by at most {worst:.4%} of the width")
    for name, (wall, processor) in zip(("ONNX", "predict"), np.median(times, axis=0), strict=True):
        print(f"{name:8} median {1e3 * wall:.2f} ms, of the processor {1e3 * processor:.2f} ms")


if __name__ == "__main__":
    main()

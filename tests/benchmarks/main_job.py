"""The README's run and its recalibration, from the command line, beside simpler work."""

import json
import tempfile
from pathlib import Path

import numpy as np
from measuring import command, show, timed


def bare_calibration(metrics, block=256):
    """Select each point's quantile of the scores, and count the test scores that pass it."""
    rng = np.random.default_rng(0)
    splits = metrics["splits"]
    scores = rng.random((block, splits["train"] + splits["calibration"]))  # as a backtest has
    tested = rng.random((block, splits["test"]))
    rank = round(0.9 * scores.shape[1])

    def work():
        for _ in range(0, metrics["points"], block):
            np.count_nonzero(tested > np.partition(scores, rank)[:, [rank]])

    return timed(work, 1)


def main(arguments):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        linear = command("run", "--backend", "pod", "--case", "dose", "--out", folder / "pod")
        device = ("--device", arguments.device)
        run = folder / "torch"
        network = command("run", "--backend", "torch", "--case", "dose", *device, "--out", run)
        show("the main job", "the same with `pod`", linear, network)
        again = command("calibrate", run, "--alpha", "0.1", *device, "--out", folder / "again")
        bare = bare_calibration(json.loads((run / "metrics.json").read_text()))
        show("`uq calibrate` on that run", "bare quantiles of ready scores", bare, again)

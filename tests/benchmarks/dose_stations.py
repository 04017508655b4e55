"""The dose network against the linear baseline, on random sets of 6 to 12 real stations.

Stations are drawn from those that have readings on 80% of the days. A set that `uq run` refuses,
for want of complete windows, is drawn again. The defaults were chosen on the sets of seed 1000.
"""

import argparse
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import numpy as np

import uq_core as uq
from uq_dose.counts import read_counts

LEAST_PRESENT = 0.8


def main(arguments):
    counts = read_counts(arguments.data / "counts.txt")
    names = counts.columns[(counts > 0).mean() >= LEAST_PRESENT].tolist()
    rng, ratios = np.random.default_rng(arguments.seed), []
    print("| stations | relative L2 | the baseline's | ratio |\n|---|---|---|---|")
    while len(ratios) < arguments.sets:
        stations = rng.choice(names, rng.integers(6, 13), replace=False).tolist()
        options = {"stations": stations, "stride": arguments.stride}
        with TemporaryDirectory() as folder:
            out = Path(folder, "run")
            try:
                uq.run("torch", "dose", data=arguments.data, options=options, out=out)
            except uq.InputError as error:
                print(f"| {','.join(stations)} | refused: {error} | | |")
                continue
            metrics = uq.load(out).metrics
        ours, baseline = metrics["relative_l2"], metrics["baseline"]["relative_l2"]
        ratios.append(ours / baseline)
        print(
            f"| {','.join(stations)} | {ours:.3%} | {baseline:.3%} | {ratios[-1]:.2f} |", flush=True
        )
    print(f"Geometric mean of the ratios: {geometric_mean(ratios):.2f}. Worst: {max(ratios):.2f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with counts.txt and dose.nc")
    parser.add_argument("--sets", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--stride", type=int, default=10, help="of the grid")
    main(parser.parse_args())

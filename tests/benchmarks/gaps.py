"""`uq fill` on two public benchmarks, and its time and memory as the data grows.

    python tests/benchmarks/gaps.py [aqi36] [heaton] [images] [movies]

The benchmarks are in the folder that UQ_SHARED_DATA names.
"""

import os
import sys
from pathlib import Path
from time import perf_counter

import numpy as np
import xarray as xr
from measuring import Result, isolated
from scipy.ndimage import gaussian_filter

from uq_files import fill

SHARED = Path(os.environ.get("UQ_SHARED_DATA", Path(__file__).parents[3] / "shared" / "data"))
TEST_MONTHS = (3, 6, 9, 12)


def scored(data, truth, **options):
    """Fill, and score wherever a gap has a true value."""
    started = perf_counter()
    band = fill(data, **options)
    seconds = perf_counter() - started
    truth = np.reshape(truth, band.mean.shape)
    chosen = band.filled & ~np.isnan(truth)
    errors = (band.mean - truth)[chosen]
    misses = np.maximum(np.maximum(band.lower - truth, truth - band.upper), 0)[chosen]
    figures = [
        f"{chosen.sum():,}",
        f"{np.abs(errors).mean():.3f}",
        f"{np.sqrt(np.mean(errors**2)):.3f}",
        f"{np.mean(misses == 0):.3f}",
        f"{np.mean(band.width[chosen] + 40 * misses):.2f}",
    ]
    return Result(seconds, figures)


def aqi36(all_months):
    path = SHARED / "networks" / "aqi36.nc"
    truth = xr.load_dataset(path).pm25_truth
    tested = truth.time.dt.month.isin(TEST_MONTHS)
    learning = None if all_months else ~tested.values
    return scored(
        path, truth.where(tested).values, field="pm25", lower_bound=0, learn_from=learning
    )


def heaton():
    path = SHARED / "networks" / "heaton_temps.nc"
    return scored(path, xr.load_dataset(path).temp_truth.values, field="temp")


def simulated(*shape):
    """A field of two scales and some noise, of which clouds hide 30%."""
    rng = np.random.default_rng(0)

    def smooth(width):
        field = gaussian_filter(rng.standard_normal(shape), [1, width, width][-len(shape) :])
        return field / field.std()

    truth = smooth(20) + 0.4 * smooth(2) + 0.1 * rng.standard_normal(shape)
    clouds = smooth(6)
    values = np.where(clouds > np.quantile(clouds, 0.7), np.nan, truth)
    return scored(xr.DataArray(values, dims=("time", "y", "x")[-len(shape) :]), truth)


WORKS = {
    "aqi36": {
        "AQI-36, learning from all months": (aqi36, True),
        "AQI-36, learning from no test month": (aqi36, False),
    },
    "heaton": {"Heaton": (heaton,)},
    "images": {f"{side} x {side} pixels": (simulated, side, side) for side in (250, 500, 1000)},
    "movies": {f"{steps} steps of 100 x 100": (simulated, steps, 100, 100) for steps in (100, 500)},
}

if __name__ == "__main__":
    print("| work | gaps | MAE | RMSE | 95% coverage | interval score | seconds | GB |")
    print("|---|---|---|---|---|---|---|---|")
    for name in sys.argv[1:] or WORKS:
        for title, work in WORKS[name].items():
            result = isolated(*work)
            cells = [title, *result.answer, f"{result.seconds:.0f}", f"{result.gigabytes:.1f}"]
            print(f"| {' | '.join(cells)} |", flush=True)

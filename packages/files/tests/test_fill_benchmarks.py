"""Real gaps with known values, against the errors and interval scores of other methods."""

import os
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from uq_files import fill

SHARED = Path(os.environ.get("UQ_SHARED_DATA", Path(__file__).parents[4] / "shared" / "data"))
NETWORKS = SHARED / "networks"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not NETWORKS.is_dir(), reason="needs the benchmarks of UQ_SHARED_DATA"),
]


def check(band, truth, values, error, interval_score):
    truth = truth.reshape(band.mean.shape)
    scored = band.filled & ~np.isnan(truth)
    misses = np.maximum(np.maximum(band.lower - truth, truth - band.upper), 0)[scored]
    assert scored.sum() == values
    assert np.abs(band.mean - truth)[scored].mean() <= error
    assert 0.92 <= np.mean(misses == 0) <= 0.98
    assert np.mean(band.width[scored] + 40 * misses) < interval_score


def test_the_gaps_of_beijings_air_quality():
    truth = xr.load_dataset(NETWORKS / "aqi36.nc").pm25_truth
    truth = truth.where(truth.time.dt.month.isin([3, 6, 9, 12]))
    band = fill(NETWORKS / "aqi36.nc", field="pm25", lower_bound=0)
    check(band, truth.values, values=20_434, error=9.6, interval_score=159.43)


def test_the_clouds_of_a_satellite_image():
    truth = xr.load_dataset(NETWORKS / "heaton_temps.nc").temp_truth
    band = fill(NETWORKS / "heaton_temps.nc", field="temp")
    check(band, truth.values, values=42_740, error=1.15, interval_score=10.49)

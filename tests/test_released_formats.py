"""What a release stored must open, and mean the same, in every later one.

Never write the files under released/ again. A new format version gets a new folder.
They hold simulated data.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import uq_core as uq

RELEASED = Path(__file__).parent / "released"
RUNS = sorted(path.parent for path in RELEASED.glob("*/*/run.json"))


@pytest.mark.parametrize("stored", RUNS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_released_run_gives_the_bands_that_it_gave(stored, tmp_path):
    if stored.name != "pod":
        pytest.importorskip(f"uq_{stored.name}")
    sensor = uq.load(shutil.copytree(stored, tmp_path / "run"))
    with np.load(stored.with_suffix(".npz")) as expected:
        band = sensor.predict(expected["inputs"])
        np.testing.assert_allclose(band.mean, expected["mean"], rtol=1e-5)
        np.testing.assert_allclose(band.width, expected["width"], rtol=1e-2)
    assert (band.status, sensor.drift.updates) == (("ok", "degraded"), 1)


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*/calibration.safetensors")))
def test_a_released_calibration_gives_the_band_that_it_gave(path):
    # It was made from the errors 1 to 19 at one point, and twice those at another.
    assert uq.load_calibration(path).band(np.zeros((1, 2))).upper[0] == pytest.approx([19, 38])

import json
import subprocess
import sys

import numpy as np
import pytest

import uq_core as uq
from uq_core.io.numeric import FieldShape
from uq_core.runtime.files import load_arrays, save_arrays
from uq_core.workflows.own_model import places, reporting, saving


def samples(*shape, seed=0):
    """A mean, a truth and a scale."""
    rng = np.random.default_rng(seed)
    mean, scale = rng.standard_normal(shape), rng.uniform(0.5, 2, shape)
    return mean, mean + scale * rng.standard_normal(shape), scale


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize(("count", "alpha"), [(20, 0.05), (57, 0.1), (200, 0.25), (500, 0.01)])
def test_pointwise_on_one_output_equals_the_split_conformal_interval_of_crepes(
    count, alpha, scaled
):
    crepes = pytest.importorskip("crepes")
    mean, truth, scale = samples(count)
    new, _, new_scale = samples(30, seed=1)
    if not scaled:
        scale = new_scale = None
    peer = crepes.ConformalRegressor().fit(truth - mean, sigmas=scale)
    expected = peer.predict_int(new, sigmas=new_scale, confidence=1 - alpha)
    band = uq.calibrate(mean, truth, scale, alpha=alpha).band(new, new_scale)
    np.testing.assert_allclose(np.column_stack([band.lower, band.upper]), expected, atol=1e-12)


def test_a_channel_axis_gives_each_channel_its_own_width():
    _, truth, _ = samples(40, 2, 5)
    truth[:, 1] = 1024 * truth[:, 0]
    widths = uq.calibrate(0 * truth, truth, method="pooled", channel_axis=1).thresholds
    np.testing.assert_array_equal(widths[1], 1024 * widths[0])


def test_masked_points_may_hold_nan_and_get_nan_limits():
    mean, truth, scale = samples(30, 4)
    truth[:, 0] = scale[:, 0] = np.nan
    band = uq.calibrate(mean, truth, scale, mask=~np.isnan(truth[0])).band(mean, scale)
    assert np.isnan(band.width).all(axis=0).tolist() == [True, False, False, False]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.torch
def test_torch_tensors_give_the_band_of_their_values(dtype):
    torch = pytest.importorskip("torch")
    given = [torch.tensor(v, dtype=getattr(torch, dtype)).requires_grad_() for v in samples(30, 4)]
    plain = [np.array(tensor.tolist()) for tensor in given]
    band = uq.calibrate(*given).band(given[0], given[2])
    np.testing.assert_array_equal(band.upper, uq.calibrate(*plain).band(plain[0], plain[2]).upper)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.jax
def test_jax_arrays_give_the_band_of_their_values(dtype):
    jnp = pytest.importorskip("jax.numpy")
    given = [jnp.asarray(values, dtype=dtype) for values in samples(30, 4)]
    plain = [np.array(array.tolist()) for array in given]
    band = uq.calibrate(*given).band(given[0], given[2])
    np.testing.assert_array_equal(band.upper, uq.calibrate(*plain).band(plain[0], plain[2]).upper)


def test_numpy_arrays_import_no_other_array_library(tmp_path):
    code = """
import sys, numpy as np, uq_core as uq
uq.calibrate(np.zeros((20, 2)), np.ones((20, 2))).save(sys.argv[1])
uq.load_calibration(sys.argv[1]).band(np.zeros((1, 2)))
print({"torch", "jax", "xarray", "matplotlib"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "c"], capture_output=True)
    assert done.stdout.strip() == b"set()", done.stderr


@pytest.mark.parametrize("copies", [1, 9000], ids=["small", "large"])
def test_each_point_is_calibrated_on_the_truths_that_it_has(copies):
    truth = np.tile(np.arange(1.0, 120)[:, None], (1, 4 * copies))
    truth[39:, 1] = np.nan
    truth[:60, 2] = np.nan
    calibration = uq.calibrate(np.zeros_like(truth), truth)
    # The ranks are 114 of 119, 38 of 39 and 57 of 59.
    assert calibration.thresholds[:4].tolist() == [114, 38, 117, 114]
    assert "if gaps do not depend on the values" in calibration.guarantee


@pytest.mark.parametrize("method", ["pointwise", "pooled", "functional", "simultaneous"])
def test_gaps_cost_no_coverage_and_empty_samples_count_for_nothing(method, tmp_path, monkeypatch):
    monkeypatch.setattr(reporting, "render", lambda *_: "")  # the page is slow to draw
    rng = np.random.default_rng(0)
    truth = rng.standard_normal((4000, 10))
    truth[rng.random(truth.shape) < 0.1] = np.nan
    calibration = uq.calibrate(np.zeros((2000, 10)), truth[:2000], method=method, alpha=0.1)
    padded = np.vstack([truth[:2000], np.full((2000, 10), np.nan)])
    same = uq.calibrate(np.zeros_like(padded), padded, method=method, alpha=0.1)
    np.testing.assert_array_equal(same.thresholds, calibration.thresholds)
    metrics = calibration.report(tmp_path / "report.html", np.zeros((2000, 10)), truth[2000:])
    assert metrics["promised"]["rate"] == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"truth": np.zeros((30, 3))}, "must be the same"),
        ({"mean": [[1, 2], [3]]}, "rectangular"),
        ({"mean": np.zeros((30, 4), complex)}, "real numbers"),
        ({"truth": np.full((30, 4), np.nan)}, "There are 0 calibration samples"),
        ({"truth": np.full((30, 4), np.inf)}, "NaN or infinite"),
        ({"mean": np.full((30, 4), np.inf)}, "NaN or infinite"),
        ({"scale": np.eye(30, 4)}, "must be positive"),
        ({"scale": 0, "floor": 1}, "zero everywhere"),
        ({"scale": np.ones(5)}, "does not broadcast"),
        ({"mask": [1, 1, 1, np.nan]}, "True at the points"),
        ({"weights": -1}, "not negative"),
        ({"floor": 0}, "floor must be positive"),
        ({"channel_axis": 0}, "other than that of the samples"),
        ({"sample_dim": "time"}, "is for xarray objects"),
        ({"alpha": 0.01}, "needs at least 99"),
    ],
)
def test_bad_input_is_a_clear_error(changes, message):
    arguments = dict(zip(("mean", "truth", "scale"), samples(30, 4), strict=True))
    with pytest.raises(uq.InputError, match=message):
        uq.calibrate(**arguments | changes)


def test_a_band_needs_the_shape_and_the_scale_of_its_calibration():
    mean, truth, scale = samples(30, 4)
    calibration = uq.calibrate(mean, truth, scale)
    with pytest.raises(uq.InputError, match=r"mean\[None\]"):
        calibration.band(mean[0], scale[0])
    with pytest.raises(uq.InputError, match="with a scale"):
        calibration.band(mean)


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "calibration.safetensors"
    uq.calibrate(*samples(30, 4)).save(path)
    return path


@pytest.mark.parametrize("shape", [(), (2, 3, 4)])
def test_a_loaded_calibration_gives_the_same_band(tmp_path, shape):
    mean, truth, scale = samples(30, *shape)
    settings = {"channel_axis": 1, "mask": [0, 1, 1, 1], "weights": [1, 2, 3, 4]} if shape else {}
    calibration = uq.calibrate(mean, truth, scale, "functional", 0.1, 0.2, floor=1, **settings)
    calibration.save(str(tmp_path / "new" / "c"))
    band = uq.load_calibration(tmp_path / "new" / "c").band(mean, scale)
    np.testing.assert_array_equal(band.lower, calibration.band(mean, scale).lower)
    assert band.guarantee == calibration.guarantee


def test_no_changed_byte_or_cut_changes_a_loaded_calibration_unnoticed(saved):
    whole = saved.read_bytes()
    flipped = (whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole)))
    for content in (*flipped, whole[:-1], whole[:20], b""):
        saved.write_bytes(content)
        with pytest.raises(uq.InputError, match=r"damaged|format version"):
            uq.load_calibration(saved)


def test_other_files_and_versions_are_refused(saved):
    arrays, header = load_arrays(saved)
    save_arrays(saved.with_name("later"), arrays, header | {"format_version": 3})
    save_arrays(saved.with_name("weights"), arrays, {})
    for name, message in (("later", "version 3"), ("weights", "not a file that"), ("no", "not a")):
        with pytest.raises(uq.InputError, match=message):
            uq.load_calibration(saved.with_name(name))


def test_a_failed_save_leaves_the_old_file_alone(saved, monkeypatch):
    def full_disk(path, *_):
        path.write_bytes(b"half")
        raise OSError("no space left")

    before = saved.read_bytes()
    monkeypatch.setattr(saving, "save_arrays", full_disk)
    with pytest.raises(OSError, match="no space"):
        uq.calibrate(*samples(40, 2)).save(saved)
    assert [path.read_bytes() for path in saved.parent.iterdir()] == [before]


def test_the_report_measures_the_band_that_users_get(tmp_path):
    calibration = uq.calibrate(*samples(50, 1, 5, 6), alpha=0.1)
    mean, truth, scale = samples(40, 1, 5, 6, seed=1)
    path = tmp_path / "report.html"
    metrics = calibration.report(path, mean, truth, scale, title="<b>", simulated=True)
    band = calibration.band(mean, scale)
    assert metrics["coverage"] == pytest.approx(band.covers(truth).mean())
    assert metrics["mean_width"] == pytest.approx(band.width.mean())
    assert metrics["rmse"] == pytest.approx(np.sqrt(np.mean((mean - truth) ** 2)))
    assert json.loads(json.dumps(metrics, allow_nan=False))["splits"]["test"] == 40
    page = path.read_text()
    assert calibration.guarantee in page
    assert "Simulated data" in page
    assert "<b>" not in page
    assert "Worst test field" in page


def test_a_report_on_one_output_without_a_scale_claims_no_raw_coverage(tmp_path):
    mean, truth, _ = samples(60)
    calibration = uq.calibrate(mean[:30], truth[:30])
    assert calibration.report(tmp_path / "r.html", mean[30:], truth[30:])["raw_coverage"] is None
    with pytest.raises(uq.InputError, match="must be the same"):
        calibration.report(tmp_path / "r.html", mean[30:], truth[31:])


def test_fields_of_over_three_axes_are_drawn_as_a_stack_of_maps():
    assert places.geometry_of(FieldShape((2, 3, 7, 4, 5), 2), None).shape == (6, 4, 5)

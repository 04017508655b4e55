import numpy as np
import pytest

import uq_core as uq
from uq_core.workflows.own_model import places

xr = pytest.importorskip("xarray")


def field(seed, name="sst", units="K"):
    """Square, so that matching axes by position would go unnoticed by shape."""
    coords = {
        "time": np.datetime64("2020-01-01") + np.arange(30),
        "lat": ("lat", [10.1, 0.0, -10.1], {"units": "degrees_north"}),
        "lon": [0, 120, 240],
    }
    values = np.random.default_rng(seed).uniform(1, 2, (30, 3, 3))
    return xr.DataArray(values, coords, ("time", "lat", "lon"), name, {"units": units})


def wind(seed):
    v = (100 * field(seed + 10)).assign_attrs(units="cm/s")
    return xr.Dataset({"u": field(seed, units="m/s"), "v": v})


def test_dimensions_are_matched_by_name_and_carried_into_the_band():
    mean, truth, scale = field(0), field(1), field(2).isel(time=0, drop=True)
    expected = uq.calibrate(mean.values, truth.values, scale.values, times=mean.time).band(
        mean.values, scale.values
    )
    calibration = uq.calibrate(mean, truth.transpose("lon", "time", "lat"), scale.T)
    band = calibration.band(mean.transpose("lon", "lat", "time"), scale)
    assert band.upper.dims == ("lon", "lat", "time")
    xr.testing.assert_identical(band.upper.transpose(*mean.dims), mean.copy(data=expected.upper))
    assert band.covers(truth).all()


def test_the_samples_and_the_channels_may_be_named():
    mean, truth = field(0), field(1)
    expected = uq.calibrate(
        mean.values, truth.values, method="pooled", channel_axis=2, times=mean.time
    ).thresholds
    moved = mean.transpose("lon", "lat", "time")
    for axis in ("lon", 0, -3):
        named = uq.calibrate(moved, truth, method="pooled", channel_axis=axis, sample_dim="time")
        np.testing.assert_array_equal(named.thresholds.T, expected)


def test_the_variables_of_a_dataset_are_channels_matched_by_name():
    mean, truth = (wind(seed).drop_vars("time") for seed in (0, 1))  # channels share a margin
    calibration = uq.calibrate(mean, truth[["v", "u"]].assign(extra=1), method="pooled")
    band = calibration.band(mean[["v", "u"]])
    for name in "uv":
        alone = uq.calibrate(mean[name], truth[name], method="pooled").band(mean[name])
        xr.testing.assert_identical(band.lower[name], alone.lower)


def test_masks_weights_and_floors_broadcast_by_name():
    mean, truth = wind(0), wind(1).where(lambda data: data.lon > 0)
    scoring = uq.calibrate(
        mean,
        truth,
        mask=truth.notnull().all("time"),
        weights=mean.lat + 20,
        floor=xr.Dataset({"v": 2.0, "u": 1.0}),
    ).calibration.score
    np.testing.assert_allclose(
        scoring.weights[:, 1].reshape(3, 3).T, [[0] * 3, *[mean.lat + 20] * 2]
    )
    assert scoring.floor[-1].tolist() == [1, 2]


def test_plain_predictions_may_be_calibrated_against_a_labelled_truth():
    calibration = uq.calibrate(field(0).values, field(1))
    plain, labelled = calibration.band(field(2).values), calibration.band(field(2).T)
    assert isinstance(plain.upper, np.ndarray)
    np.testing.assert_array_equal(labelled.upper.T, plain.upper)


MISMATCHES = {
    "`lat` of .* has -10.1 where 10.1": lambda data: data.sortby("lat"),
    "`lon` of .* has {'lon': 2}": lambda data: data.isel(lon=[0, 1]),
    "has dimensions": lambda data: data.rename(lon="x"),
    "expand_dims": lambda data: data.isel(time=0),
    "is in degC, but must be in K": lambda data: data.assign_attrs(units="degC"),
    "must be a DataArray": lambda data: data.to_dataset(),
}


@pytest.mark.parametrize("message", MISMATCHES)
def test_labels_that_disagree_are_refused_also_after_loading(message, tmp_path):
    wrong = MISMATCHES[message](field(1))
    with pytest.raises(uq.InputError, match=message):
        uq.calibrate(field(0), wrong)
    uq.calibrate(field(0), field(1)).save(tmp_path / "c")
    with pytest.raises(uq.InputError, match=message):
        uq.load_calibration(tmp_path / "c").band(wrong)


def test_shifted_times_and_missing_variables_are_refused():
    late = field(1).assign_coords(time=lambda data: data.time + np.timedelta64(1, "D"))
    with pytest.raises(uq.InputError, match="`time` of truth has 2020-01-02"):
        uq.calibrate(field(0), late)
    with pytest.raises(uq.InputError, match="truth lacks v"):
        uq.calibrate(wind(0), wind(1)[["u"]])
    with pytest.raises(uq.InputError, match="no named dimensions"):
        uq.calibrate(field(0).values, field(1).values, field(2))


def test_coordinates_in_single_precision_and_other_time_resolutions_agree():
    truth = field(1)
    stored = truth.assign_coords(lat=truth.lat.astype("f4"), time=truth.time.astype("M8[ns]"))
    expected = uq.calibrate(field(0), truth).thresholds
    np.testing.assert_array_equal(uq.calibrate(field(0), stored).thresholds, expected)


def test_limits_are_not_packed_like_the_mean_when_written():
    mean = field(0)
    mean.encoding = {"dtype": "int16", "scale_factor": 0.1}
    assert uq.calibrate(mean, field(1)).band(mean).upper.encoding == {}
    assert mean.encoding["dtype"] == "int16"


def test_text_coordinates_and_variables_survive_saving(tmp_path):
    mean, truth = (wind(seed).assign_coords(lon=["a", "b", "c"])[["v", "u"]] for seed in (0, 1))
    calibration = uq.calibrate(mean, truth)
    calibration.save(tmp_path / "c")
    loaded = uq.load_calibration(tmp_path / "c")
    xr.testing.assert_identical(loaded.band(mean).upper, calibration.band(mean).upper)
    with pytest.raises(uq.InputError, match="has x where b"):
        loaded.band(mean.assign_coords(lon=["a", "x", "c"]))


def test_scattered_points_are_drawn_at_their_coordinates():
    mean, truth = (field(s).stack(node=("lat", "lon")).reset_index("node") for s in (0, 1))
    calibration = uq.calibrate(mean, truth)
    mesh = places.geometry_of(calibration.field, calibration.labels)
    np.testing.assert_array_equal(mesh.coordinates, np.column_stack([mean.lat, mean.lon]))


def test_the_report_names_the_variables_and_their_units(tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)  # it is slow
    calibration = uq.calibrate(wind(0), wind(1), alpha=0.2)
    metrics = calibration.report(tmp_path / "report.html", wind(2), wind(3).transpose())
    covered = calibration.band(wind(2)).covers(wind(3)).mean()
    assert metrics["channels"]["v"]["coverage"] == pytest.approx(float(covered.v))
    assert "v (cm/s)" in (tmp_path / "report.html").read_text()

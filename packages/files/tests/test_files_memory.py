"""Data in memory gives the samples that its files give."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from own_worlds import OPTIONS, SENSORS, record

import uq_core as uq
from uq_core.plugins.registry import implementation
from uq_core.protocols import CaseContext
from uq_core.workflows import make_plan

DATA = record(150)
FIELD, LOG = DATA["T"], DATA["log"]
LOG_ARRAY = xr.DataArray(LOG, dims=("time", "sensor"))


def loaded(data, **options):
    plan = make_plan({"case": "files", "data": data, "options": options})
    return implementation(plan.case.implementation)(
        plan.case_options, CaseContext.of(plan.settings.data)
    )


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours.samples.inputs, theirs.samples.inputs)
    np.testing.assert_allclose(ours.samples.targets.read(), theirs.samples.targets.read())
    np.testing.assert_array_equal(ours.samples.times, theirs.samples.times)
    np.testing.assert_array_equal(ours.split.test, theirs.split.test)


@pytest.fixture(scope="module")
def from_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    FIELD.to_dataset(name="T").to_netcdf(folder / "T.nc")
    LOG.to_csv(folder / "log.csv")
    return loaded(folder, field="T", inputs="log.csv", window=2)


IN_TOKYO = LOG.index.tz_localize("UTC").tz_convert("Asia/Tokyo")
FORMS = {
    "as named": (DATA, OPTIONS),
    "with no options": (DATA, {}),
    "columns": (DATA, {"inputs": SENSORS}),
    "dates as text": (DATA | {"log": LOG.reset_index().astype({"time": str})}, OPTIONS),
    "a zone": (DATA | {"log": LOG.set_axis(IN_TOKYO)}, OPTIONS),
    "a field with a zone": (DATA | {"T": FIELD.assign_coords(time=IN_TOKYO)}, OPTIONS),
    "periods": (DATA | {"log": LOG.to_period()}, OPTIONS),
    "series": ({"T": FIELD, **LOG}, {"field": "T", "inputs": SENSORS}),
    "an array of logs": (DATA | {"log": LOG_ARRAY}, OPTIONS),
    "a dataset of logs": (DATA | {"log": LOG.to_xarray()}, OPTIONS),
    "one dataset": (xr.Dataset({"T": FIELD, "log": LOG_ARRAY}), OPTIONS),
    "another calendar": (DATA | {"T": FIELD.convert_calendar("noleap", use_cftime=True)}, OPTIONS),
    "stacked points": (DATA | {"T": FIELD.stack(point=("y", "x"))}, OPTIONS),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_samples_of_the_files(form, from_files):
    data, options = FORMS[form]
    assert_same(loaded(data, **options, window=2), from_files)


def test_a_dataset_that_xarray_has_decoded_is_read_as_its_file_is(tmp_path):
    """Its stamps are in the middle of their periods, and its limits are of the packed values."""
    starts = pd.date_range("2000-01-01", periods=151, freq="6h").values
    field = FIELD.assign_coords(time=starts[:-1] + np.timedelta64(3, "h"))
    field.attrs["valid_range"] = np.array([0, 30000], "i2")
    dataset = xr.Dataset(
        {"T": field, "time_bnds": (("time", "nv"), np.c_[starts[:-1], starts[1:]])}
    )
    dataset.time.attrs["bounds"] = "time_bnds"
    packing = {"dtype": "i2", "scale_factor": 0.002, "add_offset": -30.0, "_FillValue": -1}
    dataset.to_netcdf(
        tmp_path / "T.nc", encoding={"T": packing, "time": {"units": "hours since 2000-01-01"}}
    )
    with xr.open_dataset(tmp_path / "T.nc") as opened:
        before = opened.copy(deep=True)
        assert_same(loaded(opened, sensors=3), loaded(tmp_path / "T.nc", sensors=3))
        xr.testing.assert_identical(opened, before)


def test_tables_hold_a_field_and_the_places_of_its_stations():
    sites = pd.DataFrame({"x": range(5), "y": [3, 1, 4, 1, 5]}, pd.Index(SENSORS, name="station"))
    data = {"level": LOG, "sites": sites, "chosen": sites[:2].reset_index(drop=True)}
    samples = loaded(data, field="level", coordinates="sites", positions="chosen").samples
    np.testing.assert_array_equal(samples.layout.geometry.coordinates, sites)
    np.testing.assert_allclose(samples.inputs[:, 0], LOG[["a", "b"]])
    network = loaded(
        {"level": LOG, "sites": sites}, field="level", coordinates="sites", sensors="all"
    )
    np.testing.assert_array_equal(network.reports.values, LOG)


def test_plain_arrays_are_paired_samples(tmp_path):
    arrays = {"y": FIELD.values, "x": LOG.values}
    np.savez(tmp_path / "d.npz", **arrays)
    options = {"field": "y", "inputs": "x", "axes": "sample,y,x", "input_axes": "sample,channel"}
    assert_same(loaded(arrays, **options), loaded(tmp_path / "d.npz", **options))


def test_a_log_is_predicted_from_in_the_form_that_trained_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr("uq_core.workflows.saving.run_report", lambda *_: "")
    sensor = uq.run(
        "pod", "files", data=DATA | {"log": LOG_ARRAY}, options=OPTIONS, out=tmp_path / "r"
    )
    expected = sensor.predict(LOG.values[:, None])
    for log in (LOG_ARRAY[:, ::-1], LOG_ARRAY.T, LOG_ARRAY.to_dataset(name="log")):
        band = sensor.predict(log)
        np.testing.assert_allclose(band.upper, expected.upper)
        np.testing.assert_array_equal(band.times, LOG.index)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({}, "needs a name for each"),
        ({1: FIELD}, "needs a name for each"),
        ({"T": FIELD, "log": "log.csv"}, "among objects"),
        ({"T": FIELD, "log": LOG[:0]}, "no rows"),
        ({"T": [[1], [2, 3]], "log": LOG}, "rectangular"),
        ({"time": FIELD}, "its own coordinates"),
        ({"U": FIELD, "log": LOG}, "has no array T"),
    ],
)
def test_bad_objects_are_a_clear_error(data, message):
    with pytest.raises(uq.InputError, match=message):
        loaded(data, **OPTIONS)

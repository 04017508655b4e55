"""Missing values, packing and times as the CF conventions state them, and snapshots."""

import cftime
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr

from uq_core.errors import InputError
from uq_core.protocols import CaseContext
from uq_files.case import load
from uq_files.options import FilesOptions
from uq_files.sources.catalogue import open_data
from uq_readers import cf_dates
from uq_readers.matching.readings import table_observations

COUNT = np.arange(100.0)
HOURS = pd.date_range("2024", periods=100, freq="h", name="time")
FIELD = xr.DataArray(COUNT[:, None] + np.arange(5.0), {"time": HOURS}, ("time", "x"), name="u")


def logged(folder, field, log, **options):
    field.to_netcdf(folder / "u.nc")
    log.to_csv(folder / "log.csv")
    return load(FilesOptions(field="u", **options), CaseContext(folder))


def last_readings_minus_truth(data):
    return set(data.samples.inputs[:, -1, 0] - data.samples.targets.read()[:, 0, 0])


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF4"])
@pytest.mark.parametrize(
    ("kind", "about"),
    [
        ("f4", {}),
        ("i2", {}),
        ("f4", {"valid_range": np.float32([-2, 3])}),
        ("f8", {"valid_min": 0.0, "missing_value": 4.0}),
        ("i2", {"valid_max": np.int16(2), "scale_factor": 0.5, "add_offset": 100.0}),
        ("i1", {"_Unsigned": "true", "_FillValue": np.int8(-1), "scale_factor": np.float32(2)}),
    ],
)
def test_values_are_masked_and_unpacked_as_netcdf4_does(tmp_path, form, kind, about):
    netcdf4, about = pytest.importorskip("netCDF4"), dict(about)
    with netcdf4.Dataset(tmp_path / "d.nc", "w", format=form) as file:
        file.createDimension("time", 4), file.createDimension("x", 4)
        u = file.createVariable("u", kind, ("time", "x"), fill_value=about.pop("_FillValue", None))
        u[:3] = np.arange(-6, 6).reshape(3, 4)  # the last row is never written
        u.setncatts(about)
    with netcdf4.Dataset(tmp_path / "d.nc") as file:
        expected = file["u"][:].astype(float).filled(np.nan)
    assert np.isnan(expected[3]).all()
    np.testing.assert_array_equal(open_data(tmp_path / "d.nc").array("u"), expected)


def test_hdf5_is_unpacked_and_limits_may_be_unpacked_ones(tmp_path):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file["u"] = np.int16([[-9, 0, 10, 5000]])
        file["u"].attrs.update(
            scale_factor=0.1, add_offset=280.0, _FillValue=-9, valid_range=[185.0, 331]
        )
    np.testing.assert_allclose(
        open_data(tmp_path / "d.h5").array("u"), [[np.nan, 280, 281, np.nan]]
    )


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_zeros_of_zarr_2_stay_zeros(tmp_path):
    group = pytest.importorskip("zarr").open_group(tmp_path / "d.zarr", mode="w", zarr_format=2)
    about = {"_ARRAY_DIMENSIONS": ["time", "x"]}
    group.create_array("u", shape=(3, 3), dtype="f4", fill_value=0, attributes=about)[:] = np.eye(3)
    np.testing.assert_array_equal(open_data(tmp_path / "d.zarr").array("u"), np.eye(3))


def test_complex_matlab_values_are_refused(tmp_path):
    scipy.io.savemat(tmp_path / "d.mat", {"u": FIELD.values * 1j})
    with pytest.raises(InputError, match="complex"):
        load(FilesOptions(axes="time,x", sensors=1), CaseContext(tmp_path / "d.mat"))


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day", "all_leap", "julian"])
def test_a_calendars_days_keep_their_names(calendar):
    ticks, units = np.arange(0, 900, 0.75), "days since 1850-1-1 06:00"
    names = [date.isoformat() for date in cftime.num2date(ticks, units, calendar)]
    expected = pd.to_datetime(names, errors="coerce").to_numpy("M8[us]")
    np.testing.assert_array_equal(cf_dates(ticks, {"units": units, "calendar": calendar}), expected)


@pytest.mark.parametrize(
    ("ticks", "units", "dates"),
    [
        ([1, 13], "months since 1960-01-01", ["1960-02-01", "1961-02-01"]),
        ([0, 2], "years since 1999-07-01", ["1999-07-01", "2001-07-01"]),
        ([200012, 200101], "", ["2000-12-01", "2001-01-01"]),
        ([20000131.5, 20000201], "day as %Y%m%d.%f", ["2000-01-31T12", "2000-02-01"]),
        ([200000, 200100], "", None),
        ([20000131, 20000201], "s", None),
    ],
)
def test_months_and_digits_are_dates(ticks, units, dates):
    np.testing.assert_array_equal(
        cf_dates(np.array(ticks), {"units": units}), dates and np.array(dates, "M8[us]")
    )


@pytest.mark.parametrize("edges", ["QS-DEC", "12h", "D"])
def test_bounds_decide_the_period_of_a_field_that_is_stamped_at_its_end(tmp_path, edges):
    edges = pd.date_range(
        "2000-12-01 12:00" if edges == "D" else "2000-12-01", periods=101, freq=edges
    )
    hours = ((edges - pd.Timestamp("2000")) / pd.Timedelta("1h")).to_numpy()
    time = ("time", hours[1:], {"units": "hours since 2000-01-01", "bounds": "time_bnds"})
    field = FIELD.assign_coords(time=time).to_dataset()
    field["time_bnds"] = (("time", "nv"), np.c_[hours[:-1], hours[1:]])
    rows = pd.date_range(edges[0], edges[-1], freq="6h", inclusive="left", name="time")
    log = pd.DataFrame({"a": edges.searchsorted(rows, side="right") - 1.0}, rows)
    data = logged(tmp_path, field, log)
    assert (len(data.samples), last_readings_minus_truth(data)) == (100, {0})


@pytest.mark.parametrize(
    ("spacing", "late", "age"), [(10, 0, 0), (60, 20, 40), (15, 5, 10), (120, 30, 30)]
)
@pytest.mark.parametrize("stated", ["cell_methods", "option"])
def test_a_snapshot_gets_the_latest_reading_up_to_it(tmp_path, stated, spacing, late, age):
    minutes = np.arange(late - 120, 6000, spacing)
    log = pd.DataFrame(
        {"a": minutes}, pd.Index(HOURS[0] + pd.to_timedelta(minutes, "min"), name="time")
    )
    field = (60 * FIELD).assign_attrs(cell_methods="area: mean time: point" * (stated != "option"))
    data = logged(tmp_path, field, log, snapshots=stated == "option" or None)
    ages = last_readings_minus_truth(data)
    assert max(ages) == -age and min(ages) > -spacing
    query = table_observations(log, data.samples.layout.inputs, "")
    at = pd.Index(query.times).get_indexer(data.samples.times)
    np.testing.assert_array_equal(query.inputs[at], data.samples.inputs)


def test_a_sentinel_is_a_gap_in_training_and_in_prediction(tmp_path):
    log = pd.DataFrame({"a": np.where(COUNT == 7, -9999, COUNT)}, HOURS)
    samples = logged(tmp_path, FIELD, log, missing=-9999).samples
    for inputs in (samples.inputs, table_observations(log, samples.layout.inputs, "").inputs):
        np.testing.assert_array_equal(inputs.ravel(), np.where(COUNT == 7, np.nan, COUNT))


@pytest.mark.parametrize("apart", [False, True])
def test_a_slow_sensor_is_held_and_the_others_keep_their_rate(tmp_path, apart):
    log = pd.DataFrame({"a": COUNT, "slow": np.where(COUNT % 4, np.nan, COUNT)}, HOURS)
    log.iloc[40, 1] = np.nan
    log[["slow"]].dropna().to_csv(tmp_path / "slow.csv")
    inputs = "log.csv,slow.csv" if apart else "log.csv"
    samples = logged(tmp_path, FIELD, log[["a"]] if apart else log, inputs=inputs).samples
    expected = np.c_[COUNT, np.where(COUNT // 4 == 10, np.nan, COUNT // 4 * 4)]
    np.testing.assert_array_equal(samples.inputs[:, 0], expected)
    np.testing.assert_array_equal(
        table_observations(log, samples.layout.inputs, "").inputs[:, 0], expected
    )


def test_sensors_avoid_points_that_seldom_report_and_an_empty_step_is_absent(tmp_path):
    values = np.random.default_rng(0).normal(size=(100, 8)) * [50, 50, 1, 1, 1, 1, 1, 1]
    values[::3, 0] = values[80:, 1] = values[17] = np.nan
    xr.DataArray(values, {"time": HOURS}, ("time", "x"), "u").to_netcdf(tmp_path / "d.nc")
    samples = load(FilesOptions(sensors=2), CaseContext(tmp_path / "d.nc")).samples
    assert min(samples.layout.inputs.positions) >= (2,)
    np.testing.assert_array_equal(samples.targets.read()[..., 0], np.delete(values, 17, axis=0))

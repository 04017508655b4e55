"""Records in time: alignment, windows and virtual sensors."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from uq_core.data.layout import DAY, Step
from uq_core.errors import InputError
from uq_core.protocols import CaseContext
from uq_files.case import load
from uq_files.field import stored
from uq_files.options import FilesOptions
from uq_files.placing.pivoting import pivots

RNG = np.random.default_rng(2)
HOURS = pd.date_range("2024-03-29", periods=100, freq="h")  # Europe's clocks change in it
COUNT = np.arange(100.0)


def dataset(path, **options):
    return load(FilesOptions(**options), CaseContext(path))


def counting(times):
    """Field n holds n at its first point."""
    values = np.arange(len(times))[:, None] + np.arange(5.0)
    return xr.DataArray(values, {"time": times}, ("time", "x"), name="u")


def logged(folder, field, log, **options):
    field.to_netcdf(folder / "u.nc")
    log.to_csv(folder / "log.csv", index=False)
    return dataset(folder, **options)


def last_readings_minus_truth(data):
    return set(data.samples.inputs[:, -1, 0] - data.samples.targets.read()[:, 0, 0])


BERLIN = HOURS.tz_localize("UTC").tz_convert("Europe/Berlin")
CLEAN = pd.DataFrame({"time": HOURS, "a": COUNT})


@pytest.mark.parametrize(
    "log",
    [
        CLEAN,
        CLEAN.sample(frac=1, random_state=0),
        pd.concat([CLEAN, CLEAN[10:20]]),
        CLEAN.assign(time=BERLIN),
        pd.DataFrame({"Time [Europe/Berlin]": BERLIN.tz_localize(None), "a": COUNT}),
        pd.DataFrame({"Date (UTC-5)": HOURS - pd.Timedelta("5h"), "a": COUNT}),
        CLEAN.assign(time=HOURS + pd.to_timedelta(RNG.integers(-20, 20, 100), "s")),
        pd.DataFrame(
            {"time": pd.date_range(HOURS[0], periods=600, freq="10min"), "a": COUNT.repeat(6)}
        ),
    ],
    ids=["clean", "unsorted", "repeats", "offsets", "zone", "fixed zone", "jitter", "finer"],
)
def test_an_untidy_log_gives_the_same_windows(tmp_path, log):
    data = logged(tmp_path, counting(HOURS), log, window=3)
    ends = np.r_[2:70, 72:85, 87:100]  # no window reaches into the part before
    np.testing.assert_array_equal(data.samples.inputs[..., 0], ends[:, None] + [-2, -1, 0])
    np.testing.assert_array_equal(data.samples.times, HOURS[ends])
    assert last_readings_minus_truth(data) == {0}


def test_unsorted_and_repeated_fields_count_once(tmp_path):
    field = counting(HOURS)[RNG.permutation(np.r_[0:100, 5])]
    data = logged(tmp_path, field, CLEAN)
    assert data.samples.inputs.ravel().tolist() == COUNT.tolist()
    assert last_readings_minus_truth(data) == {0}


def test_a_zone_in_the_fields_units_is_honoured(tmp_path):
    field = counting(COUNT)
    field["time"].attrs["units"] = "hours since 2024-03-29 02:00:00+02:00"
    assert last_readings_minus_truth(logged(tmp_path, field, CLEAN)) == {0}


@pytest.mark.parametrize(
    ("log", "field", "shift", "step"),
    [("D", "D", "12h", Step(DAY)), ("MS", "ME", "0h", Step(months=1))],
)
def test_a_mean_belongs_to_its_day_or_month_however_it_is_stamped(
    tmp_path, log, field, shift, step
):
    times = pd.date_range("2001-01-01", periods=100, freq=field) + pd.Timedelta(shift)
    table = CLEAN.assign(time=pd.date_range("2001-01-01", periods=100, freq=log))
    data = logged(tmp_path, counting(times), table)
    assert (data.samples.layout.inputs.step, len(data.samples)) == (step, 100)
    assert last_readings_minus_truth(data) == {0}


def test_snapshots_see_no_later_reading_at_the_logs_own_step(tmp_path):
    data = logged(tmp_path, counting(HOURS)[::4], CLEAN, step="1h", window=4)
    assert last_readings_minus_truth(data) == {0}
    assert data.samples.inputs[0, :, 0].tolist() == [1, 2, 3, 4]


def test_plain_numbers_align_too_and_gaps_stay_gaps(tmp_path):
    log = pd.DataFrame({"t [s]": 0.1 * COUNT, "a": COUNT}).drop(index=10)[::-1]
    data = logged(tmp_path, counting(0.1 * COUNT)[::2], log)
    readings, truth = data.samples.inputs.ravel(), data.samples.targets.read()[:, 0, 0]
    np.testing.assert_array_equal(readings, np.where(truth == 10, np.nan, truth))


def test_a_log_may_be_an_array_beside_the_field(tmp_path):
    probes = xr.DataArray([COUNT, -COUNT], {"sensor": ["in", "out"], "time": HOURS})
    xr.Dataset({"u": counting(HOURS), "p": probes}).to_netcdf(tmp_path / "d.nc")
    data = dataset(tmp_path / "d.nc", field="u", inputs="p", window=2)
    assert [sensor.name for sensor in data.samples.layout.inputs.channels] == ["p_in", "p_out"]
    assert last_readings_minus_truth(data) == {0}


@pytest.mark.parametrize(
    ("times", "log", "message"),
    [
        (
            HOURS,
            pd.concat([CLEAN, CLEAN[3:4].assign(a=7)]),
            "more than once, with different readings",
        ),
        (HOURS.insert(1, HOURS[0]), CLEAN, "more than once, with different fields"),
        (HOURS + pd.Timedelta("30D"), CLEAN, "do not overlap"),
        (HOURS, CLEAN.assign(time=45380 + COUNT / 24), "serial numbers"),
        (HOURS, CLEAN[["a"]][1:], "no times to align"),
        (HOURS, CLEAN.rename(columns={"time": "time (CET)"}), "does not settle the offset"),
        (HOURS, CLEAN.assign(a=["broken", *COUNT[1:]]), "a holds 'broken'"),
        (COUNT, CLEAN.assign(time=np.cumsum(RNG.random(100))), "unevenly spaced"),
    ],
)
def test_what_cannot_be_aligned_is_named(tmp_path, times, log, message):
    with pytest.raises(InputError, match=message):
        logged(tmp_path, counting(times), log)


def ocean():
    axes = {"time": HOURS[:40], "lat": np.arange(80, -81, -20), "lon": np.arange(0, 360, 30)}
    field = xr.DataArray(RNG.standard_normal((40, 9, 12)), axes, name="sst", attrs={"units": "K"})
    field[:, 3:8, 4:9] = np.nan
    return field


OCEAN = ocean()


@pytest.mark.parametrize("order", list(permutations(OCEAN.dims)))
def test_time_may_be_any_axis_and_sensors_read_their_points(tmp_path, monkeypatch, order):
    monkeypatch.setattr(stored, "KEPT_BYTES", 0)
    OCEAN.transpose(*order).to_netcdf(tmp_path / "d.nc")
    samples = dataset(tmp_path / "d.nc", sensors=4).samples
    np.testing.assert_array_equal(samples.targets.read().reshape(OCEAN.shape), OCEAN)
    assert np.isfinite(samples.inputs).all()
    for readings, (lat, lon) in zip(
        samples.inputs[:, 0].T, samples.layout.inputs.positions, strict=True
    ):
        np.testing.assert_array_equal(readings, OCEAN.sel(lat=lat, lon=lon))
    assert samples.layout.channels[0].label == "sst (K)"
    areas = samples.layout.geometry.weights.reshape(9, 12)[1:-1]
    cosines = np.cos(np.radians(OCEAN.lat.values[1:-1]))
    np.testing.assert_allclose(areas / areas.max(), np.outer(cosines, np.ones(12)))


@pytest.mark.parametrize("role", [{}, {"samples": "time"}], ids=["series", "snapshots"])
def test_placement_never_sees_calibration_or_test_fields(tmp_path, role):
    OCEAN.to_netcdf(tmp_path / "d.nc")
    before = dataset(tmp_path / "d.nc", sensors=4, **role)
    changed = OCEAN.copy()
    changed[np.delete(before.samples.targets.rows, before.split.train), 0] *= 1000
    changed.to_netcdf(tmp_path / "changed.nc")
    after = dataset(tmp_path / "changed.nc", sensors=4, **role)
    assert after.samples.layout.inputs.positions == before.samples.layout.inputs.positions


def test_pivots_find_each_separate_bump_and_stay_distinct_beyond_the_rank():
    x = np.arange(60)
    bumps = np.exp(-((x - np.array([[10], [30], [50]])) ** 2) / 8)
    modes = (np.linalg.qr(RNG.standard_normal((3, 3)))[0] @ bumps)[..., None]
    chosen = pivots(modes, [], 8)
    assert set(chosen[:3]) == {10, 30, 50}
    assert len(set(chosen)) == 8


def test_given_positions_snap_to_the_sea_and_wrap_in_longitude(tmp_path):
    OCEAN.to_netcdf(tmp_path / "d.nc")
    (tmp_path / "buoys.csv").write_text("Name;LON;Lat\nwest;-31,5;58\neast;359;-79\n")
    sensors = dataset(tmp_path, positions="buoys.csv").samples.layout.inputs
    assert [sensor.name for sensor in sensors.channels] == ["west", "east"]
    assert sensors.positions == ((60, 330), (-80, 0))
    assert dataset(tmp_path, positions="lon=30,lat=60").samples.layout.inputs.positions == (
        (60, 30),
    )
    for text, message in [
        ("lat=-20,lon=180", "has no values"),
        ("lat=0,lon=0; lat=1,lon=1", "same point"),
        ("10,20", "needs a value of lat, lon"),
    ]:
        with pytest.raises(InputError, match=message):
            dataset(tmp_path, positions=text)


def test_uneven_fields_allow_only_a_window_of_one(tmp_path):
    counting(np.cumsum(RNG.random(50))).to_netcdf(tmp_path / "d.nc")
    assert len(dataset(tmp_path / "d.nc", sensors=1).samples) == 50
    with pytest.raises(InputError, match=r"unevenly spaced.*window=1"):
        dataset(tmp_path / "d.nc", sensors=1, window=2)


def test_a_model_calendar_and_a_missing_month_are_read(tmp_path):
    days = np.cumsum(np.tile([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31], 5))
    field = counting(days).drop_isel(time=7)
    field["time"].attrs.update(units="days since 0001-01-01", calendar="noleap")
    field.to_netcdf(tmp_path / "d.nc")
    samples = dataset(tmp_path / "d.nc", sensors=1, window=2).samples
    assert np.isnan(samples.inputs).sum() == 1
    assert set(
        np.diff(samples.inputs[np.isfinite(samples.inputs).all(axis=(1, 2))], axis=1).flat
    ) == {1}


@pytest.mark.parametrize("end_to_end", [False, True])
def test_windows_stay_within_one_simulation_and_one_split(tmp_path, monkeypatch, end_to_end):
    monkeypatch.setattr(stored, "KEPT_BYTES", 0)
    values = np.repeat((100 * np.arange(20)[:, None] + np.arange(6.0))[..., None], 5, axis=2)
    options = {"axes": "sample,time,x"}
    if end_to_end:
        values, options = values.reshape(-1, 5), {"axes": "time,x", "group": "run"}
    np.savez(tmp_path / "d.npz", u=values, run=np.arange(120) // 6)
    data = dataset(tmp_path / "d.npz", sensors=1, window=3, **options)
    truth = data.samples.targets.read()[:, 0]
    assert len(truth) == 20 * 4
    np.testing.assert_array_equal(data.samples.inputs[..., 0], truth + np.array([-2, -1, 0]))
    assert [len(np.unique(truth[part] // 100)) for part in vars(data.split).values()] == [14, 3, 3]

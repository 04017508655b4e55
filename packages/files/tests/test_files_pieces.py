"""Fields in tables, and data in several files or groups."""

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import uq_core as uq
from uq_core.errors import InputError
from uq_core.protocols import CaseContext
from uq_files.case import load
from uq_files.field import stored
from uq_files.options import FilesOptions

RNG = np.random.default_rng(3)
DAYS = pd.date_range("2024", periods=120, name="time")
VALUES = (RNG.normal(size=(120, 2)) @ RNG.normal(size=(2, 6)) + RNG.normal(0, 0.1, (120, 6))).round(
    3
)
NAMES = ("Ås", "7002", "=B1", "Col d'Izoard", "E", "F")
WIDE = pd.DataFrame(VALUES, DAYS, pd.Index(NAMES, name="station"))
FIELD = xr.DataArray(VALUES, {"time": DAYS, "x": np.arange(6.0)}, name="u")


def read(path, **options):
    return load(FilesOptions(**options), CaseContext(path)).samples


def save_long(folder):
    long = WIDE.stack().rename("u").reset_index()
    long.assign(lat=60.0 + long.index % 6, lon=long.index % 2).to_csv(folder / "d.csv", index=False)


def save_by_station(folder):
    for name in NAMES:
        WIDE[name].rename("u").to_csv(folder / f"{name}.csv")
    return {"field": "*.csv"}


def save_by_month(folder):
    for month, part in WIDE.groupby(DAYS.month):
        part.to_csv(folder / f"2024-{month:02}.csv")


@pytest.mark.parametrize(
    "save",
    [
        lambda folder: WIDE.to_csv(folder / "d.csv"),
        lambda folder: xr.DataArray(WIDE, name="u").to_netcdf(folder / "d.nc") and None,
        save_long,
        save_by_station,
        save_by_month,
    ],
)
def test_stations_keep_their_names_in_every_form(tmp_path, save):
    samples = read(tmp_path, positions="7002; ås", **save(tmp_path) or {})
    order = [samples.layout.geometry.names.index(name) for name in NAMES]
    np.testing.assert_array_equal(samples.targets.read()[:, order, 0], VALUES)
    np.testing.assert_array_equal(samples.inputs[:, 0], VALUES[:, [1, 0]])
    assert [sensor.name for sensor in samples.layout.inputs.channels] == ["7002", "Ås"]
    with pytest.raises(InputError, match="station 7003"):
        read(tmp_path, positions="station=7003", **save(tmp_path) or {})


def test_a_table_of_stations_serves_as_readings_and_as_truth(tmp_path):
    WIDE.to_csv(tmp_path / "d.csv")
    (tmp_path / "at.csv").write_text(
        "id,x,y\n" + "".join(f"{n},{k},{k % 2}\n" for k, n in enumerate(NAMES))
    )
    options = {"sensors": 2, "coordinates": "at.csv"}
    uq.run("pod", "files", data=tmp_path, options=options, out=tmp_path / "run")
    sensor, later = uq.load(tmp_path / "run"), WIDE.shift(200, "D")
    assert sensor.layout.geometry.names == NAMES
    assert sensor.layout.geometry.coordinates[3].tolist() == [3, 1]
    assert np.abs(sensor.predict(later).mean - VALUES).mean() < 0.2
    assert sensor.update(later[:9], later.iloc[:9, ::-1]).applied == 9
    assert sensor.update(later[9:20], xr.DataArray(later[9:20].iloc[:, ::-1])).applied == 11


@pytest.mark.parametrize("dated", [True, False])
@pytest.mark.parametrize(("field", "shape"), [("c,d", (2, 1)), ("d,p", (1, 2)), ("p", (1, 1))])
def test_some_columns_are_predicted_from_others(tmp_path, dated, field, shape):
    table = WIDE.set_axis(["a", "b", "c [K]", "d [K]", "p [Pa]", "f"], axis=1)
    table.to_csv(tmp_path / "d.csv", index=dated)
    samples = read(tmp_path / "d.csv", field=field, inputs="b,a")
    rows, columns = samples.targets.rows, ["abcdp".index(name) for name in field.split(",")]
    np.testing.assert_array_equal(samples.inputs[:, 0], VALUES[rows][:, [1, 0]])
    np.testing.assert_array_equal(
        samples.targets.read(), VALUES[rows][:, columns].reshape(-1, *shape)
    )
    others = read(tmp_path / "d.csv", field=field).layout.inputs.channels
    assert len(others) == 6 - len(columns)


def test_a_table_for_each_run_is_matched_by_its_points(tmp_path):
    points = {"Points:0": [0, 1, 2, 0, 1, 2], "Points:1": [0, 0, 0, 1, 1, 1], "Points:2": 0}
    for run in range(20):
        table = pd.DataFrame({"u": VALUES[run], **points})
        table.sample(frac=1, random_state=run).to_csv(tmp_path / f"run{run}.csv", index=False)
    pd.DataFrame({"run": range(20), "load": VALUES[:20, 0]})[::-1].to_csv(
        tmp_path / "loads.csv", index=False
    )
    samples = read(tmp_path, field="u", inputs="loads.csv")
    order = np.argsort(samples.layout.geometry.coordinates @ [1, 3])
    np.testing.assert_array_equal(samples.targets.read()[:, order, 0], VALUES[samples.targets.rows])
    np.testing.assert_array_equal(samples.inputs.ravel(), VALUES[samples.targets.rows, 0])
    table.replace({"Points:0": {2: 2.5}}).to_csv(tmp_path / "run7.csv", index=False)
    with pytest.raises(InputError, match="run7 has other points"):
        read(tmp_path, field="u", inputs="loads.csv")


@pytest.mark.parametrize("kept", [2**28, 0], ids=["in memory", "streamed"])
@pytest.mark.parametrize("form", ["months", "days", "single days", "hdf5"])
def test_files_join_along_time(tmp_path, monkeypatch, form, kept):
    monkeypatch.setattr(stored, "KEPT_BYTES", kept)
    count, length = (120, 30) if form in ("months", "hdf5") else (12, 1)
    for start in range(0, count, length):  # named against the order of time
        part, path = FIELD[start : start + length], tmp_path / f"u{999 - start}"
        if form == "hdf5":
            with h5py.File(path.with_suffix(".h5"), "w") as file:
                file["u"], file["time"] = part.values, np.arange(start, start + length)
        else:
            (part[0] if form == "single days" else part).to_netcdf(
                path.with_suffix(".nc"), engine="scipy"
            )
    samples = read(tmp_path, sensors=1)
    np.testing.assert_array_equal(samples.targets.read()[..., 0], VALUES[:count])
    np.testing.assert_array_equal(samples.times, np.arange(120) if form == "hdf5" else DAYS[:count])


def test_a_piece_on_another_grid_is_named(tmp_path):
    FIELD[:60].to_netcdf(tmp_path / "a.nc")
    FIELD[60:, ::-1].to_netcdf(tmp_path / "b.nc")
    with pytest.raises(InputError, match=r"b\.nc has other ticks along x"):
        read(tmp_path, field="u", sensors=1)


def test_a_log_in_daily_files_is_one_log(tmp_path):
    FIELD.to_netcdf(tmp_path / "u.nc")
    save_by_month(tmp_path)
    np.testing.assert_array_equal(read(tmp_path).inputs[:, 0], VALUES)
    np.testing.assert_array_equal(
        read(tmp_path, inputs="2024-02.csv,2024-01.csv").inputs[:, 0], VALUES[:60]
    )


@pytest.mark.parametrize("form", ["arrays", "groups", "table"])
def test_simulations_in_time_have_their_own_sensors(tmp_path, form):
    count = 100 * np.arange(20.0)[:, None] + np.arange(6)
    field, probes = count[..., None] + np.arange(7), np.stack([count, -count], axis=-1)
    data = xr.Dataset({"u": (("run", "time", "x"), field)}, {"time": 0.5 * np.arange(6)})
    options = {"field": "u", "inputs": "tc", "window": 3}
    if form == "groups":  # one run ends early
        with h5py.File(tmp_path / "d.h5", "w") as file:
            for run, steps in enumerate([4] + [6] * 19):
                for name, values in {
                    "u": field[run],
                    "tc": probes[run],
                    "t": data.time.values,
                }.items():
                    file[f"runs/{run}/{name}"] = values[:steps]
    elif form == "arrays":
        data.assign(tc=(("run", "time", "sensor"), probes)).to_netcdf(tmp_path / "d.nc")
    else:
        data.to_netcdf(tmp_path / "d.nc")
        rows = {"run": np.arange(120) // 6, "time": np.arange(120) % 6 / 2, "tc": count.ravel()}
        pd.DataFrame(rows)[::-1].to_csv(tmp_path / "log.csv", index=False)
    samples = read(tmp_path, **options)
    assert (len(samples), samples.layout.inputs.step.length) == (80 - 2 * (form == "groups"), 0.5)
    np.testing.assert_array_equal(
        samples.inputs[..., 0], samples.targets.read()[:, 0] + [-2, -1, 0]
    )


def test_a_curvilinear_grid_keeps_its_latitudes_and_longitudes(tmp_path):
    row, column = np.mgrid[:2, :3]
    lat, lon = (
        (("j", "i"), 60 + row + 0.3 * column, {"units": "degree_north"}),
        (("j", "i"), 5.0 + column, {"units": "degree_east"}),
    )
    xr.Dataset(
        {"u": (("time", "j", "i"), VALUES.reshape(-1, 2, 3)), "nav_lat": lat, "nav_lon": lon}
    ).to_netcdf(tmp_path / "d.nc")
    samples = read(tmp_path, positions="lat=61.2,lon=6.1")
    np.testing.assert_array_equal(samples.inputs.ravel(), VALUES[:, 4])
    np.testing.assert_allclose(samples.layout.geometry.geographic[4], [61.3, 6])
    square_degree = np.radians(1) ** 2 * np.cos(np.radians(lat[1].ravel()))
    np.testing.assert_allclose(samples.layout.geometry.weights, square_degree, rtol=0.03)


@pytest.mark.parametrize("clock", ["time", "t"])
def test_a_column_of_plain_times_orders_a_field_table(tmp_path, clock):
    WIDE.set_axis(pd.Index(0.5 * np.arange(120), name=clock)).to_csv(tmp_path / "d.csv")
    samples = read(tmp_path, sensors=2)
    assert samples.layout.inputs.step.length == 0.5
    np.testing.assert_array_equal(samples.targets.read()[..., 0], VALUES)


def test_notes_name_a_table_without_its_folder(tmp_path):
    WIDE.assign(remark="dry").to_csv(tmp_path / "d.csv")
    options = FilesOptions(field=str(tmp_path / "d.csv"), sensors=2)
    notes = load(options, CaseContext(tmp_path)).source.notes
    assert notes[-1].startswith("The columns of d.csv have") and notes[-1].endswith("out: remark.")

"""Units, zones and letter case in the files that a run is trained on."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import uq_core as uq
from uq_core.errors import InputError
from uq_core.protocols import CaseContext
from uq_files.case import load
from uq_files.options import FilesOptions

RNG = np.random.default_rng(0)
COUNT = 240
DAYS = pd.date_range("2021", periods=COUNT, name="time")
VALUES = RNG.normal(size=(COUNT, 4)).round(3)
X = ("x", 100.0 * np.arange(4), {"units": "mm"})
FIELD = xr.DataArray(VALUES, {"time": DAYS, "x": X}, name="T", attrs={"units": "degC"})


def read(path, **options):
    return load(FilesOptions(**options), CaseContext(path)).samples


def test_positions_and_their_errors_are_converted(tmp_path):
    FIELD.to_netcdf(tmp_path / "field.nc")
    (tmp_path / "at.csv").write_text("x [m],noise [degF],offset [K],lag [h]\n0.2,1.8,0.5,2\n")
    sensors = read(tmp_path / "field.nc", positions="at.csv").layout.inputs
    assert sensors.positions == ((200,),)
    assert list(vars(sensors.instruments[0]).values()) == pytest.approx([1, 0.5, 7200])
    assert read(tmp_path / "field.nc", candidates="at.csv", sensors=1).layout.inputs.positions == (
        (200,),
    )


def test_stations_that_differ_by_case_stay_apart(tmp_path):
    pd.DataFrame(VALUES, DAYS, ["a", "A", "North", "b"]).to_csv(tmp_path / "field.csv")
    (tmp_path / "at.txt").write_text("name,x,y\nA,1,0\na,0,0\nNORTH,2,1\nb,3,0\n")
    options = {"coordinates": "at.txt", "positions": "A,a,north", "noise": "a=0.1,A=0.2,NORTH=0.3"}
    sensors = read(tmp_path / "field.csv", **options).layout.inputs
    assert sensors.positions == ((1, 0), (0, 0), (2, 1))
    assert [each.noise for each in sensors.instruments] == [0.2, 0.1, 0.3]


def test_a_column_is_not_taken_for_an_array_in_another_case(tmp_path):
    FIELD.rename("P").to_netcdf(tmp_path / "field.nc")
    with pytest.raises(InputError, match="both the field and an input"):
        read(tmp_path, field="P", inputs="p")
    pd.DataFrame({"p": VALUES[:, 0] + 5}, DAYS).to_csv(tmp_path / "log.csv")
    np.testing.assert_allclose(
        read(tmp_path, field="P", inputs="p").inputs.ravel(), VALUES[:, 0] + 5
    )


def test_a_control_may_differ_from_an_input_only_by_case(tmp_path):
    FIELD.to_netcdf(tmp_path / "field.nc")
    pd.DataFrame(VALUES[:, :2], DAYS, ["p", "P"]).to_csv(tmp_path / "log.csv")
    samples = read(tmp_path, field="T", inputs="p", controls="P", lead=1)
    assert [sensor.name for sensor in samples.layout.inputs.channels] == ["p", "P", "P+1"]
    np.testing.assert_allclose(samples.inputs[0, 0], [*VALUES[0, :2], VALUES[1, 1]])


def test_pieces_are_compared_in_one_unit(tmp_path):
    FIELD[:100].to_netcdf(tmp_path / "1.nc")
    FIELD[100:].assign_coords(x=("x", X[1] / 1000, {"units": "m"})).to_netcdf(tmp_path / "2.nc")
    np.testing.assert_array_equal(read(tmp_path, sensors=1).targets.read()[..., 0], VALUES)
    FIELD[100:].assign_coords(x=("x", X[1], {"units": "m"})).to_netcdf(tmp_path / "2.nc")
    with pytest.raises(InputError, match="other ticks along x"):
        read(tmp_path, sensors=1)


def test_pieces_whose_stations_come_in_another_order_are_refused(tmp_path):
    field = FIELD.drop_vars("x").rename(x="at").assign_coords(name=("at", list("abcd")))
    field[:100].to_netcdf(tmp_path / "1.nc")
    field[100:, ::-1].to_netcdf(tmp_path / "2.nc")
    with pytest.raises(InputError, match="other ticks along name"):
        read(tmp_path, sensors=1)


def test_a_long_field_table_may_change_its_units_from_row_to_row(tmp_path):
    long = (
        pd.DataFrame(VALUES, DAYS).rename_axis(columns="station").stack().rename("T").reset_index()
    )
    kelvin = long.index >= 500
    long = long.assign(T=long["T"] + 273.15 * kelvin, unit=np.where(kelvin, "K", "degC"))
    long.to_csv(tmp_path / "field.csv", index=False)
    np.testing.assert_allclose(read(tmp_path, sensors=1).targets.read()[..., 0], VALUES, atol=1e-9)


def test_a_named_column_of_times_keeps_its_units(tmp_path):
    seconds = ("time", 60.0 * np.arange(COUNT), {"units": "s"})
    FIELD.assign_coords(time=seconds).to_netcdf(tmp_path / "field.nc")
    log = pd.DataFrame({"elapsed [min]": np.arange(COUNT), "a": VALUES[:, 0]})
    log.to_csv(tmp_path / "log.csv", index=False)
    samples = read(tmp_path, field="T", inputs="a", time="elapsed")
    np.testing.assert_allclose(samples.inputs.ravel(), VALUES[:, 0])


@pytest.mark.parametrize("zone", ["Europe/Berlin", "Pacific/Auckland", "Etc/GMT-12", "US/Pacific"])
@pytest.mark.parametrize("frequency", ["D", "MS"])
@pytest.mark.parametrize("zoned", ["log", "both"])
def test_local_days_and_months_pair_with_their_own_fields(tmp_path, zone, frequency, zoned):
    dates = pd.date_range("2001", periods=COUNT, freq=frequency, name="time")
    local = dates.rename(f"time [{zone}]")
    field = pd.DataFrame(VALUES, local if zoned == "both" else dates, list("abcd"))
    field.to_csv(tmp_path / "field.csv")
    log = pd.DataFrame({"s": VALUES[:, 0]}, local)
    log[:100].to_csv(tmp_path / "log1.csv")
    log[100:].to_csv(tmp_path / "log2.csv")
    samples = read(tmp_path, field="field.csv", inputs="log*.csv")
    np.testing.assert_allclose(samples.inputs.ravel(), samples.targets.read()[:, 0, 0])
    assert len(samples) == COUNT
    assert frequency == "D" or (dates == samples.times).all()


def test_a_run_on_input_fields_keeps_its_mark_of_a_gap(tmp_path):
    fields = xr.Dataset({"k": (("sample", "x"), VALUES), "u": (("sample", "x"), VALUES.cumsum(1))})
    fields.assign_coords(x=X).to_netcdf(tmp_path / "pairs.nc")
    options = {"field": "u", "inputs": "k", "missing": 0}
    sensor = uq.run(
        "pod", "files", data=tmp_path / "pairs.nc", options=options, out=tmp_path / "run"
    )
    assert sensor.update(VALUES[:5], np.zeros((5, 4))).skipped == 5

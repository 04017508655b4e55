"""Units and names are believed, in readings, points and truths alike."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from toy_worlds import pipe, record, trained_on

from uq_core.data.geometry import Grid, Mesh, Quantity
from uq_core.data.interpolation import Probes
from uq_core.data.layout import Histories, InputFields, Layout, Step
from uq_core.data.task import Observations
from uq_core.errors import InputError
from uq_core.io import convert
from uq_core.io.truths import truths_for
from uq_core.sensor.selecting.quantities import Derived
from uq_core.workflows import parse_points
from uq_readers import match_names
from uq_readers.labelled.readings import unlabelled
from uq_readers.matching.readings import table_observations

HOUR = pd.DatetimeIndex(["2021-01-01"], name="time")
ONE = Observations(np.zeros((1, 1, 1)), HOUR.to_numpy())
SENSOR = Histories((Quantity("a"),), 1, Step(3600), missing=-999.9)
ROD = Grid((Quantity("x", "mm"),), (np.array([0, 300.0, 700]),))
STATIONS = Mesh((Quantity("x"), Quantity("y")), np.eye(3, 2), names=("p", "P", "North"))
MARKED = np.array([280, -999.9, 300], np.float32)


def truth_of(truth, geometry, inputs=SENSOR, channels=("T",)):
    layout = Layout(inputs, geometry, tuple(Quantity(name, "degC") for name in channels))
    return dict(truths_for(truth, ONE, layout)[0])[0]


@pytest.mark.parametrize(
    ("declared", "wanted", "result"),
    [
        ("bbl/d", "bbl/h", 1),
        ("mm/yr", "m/year", 0.024),
        ("oil_barrel", "L", 24 * 158.987295),
        ("Meters", "mm", 24_000),
        ("deg_K", "Celsius", -249.15),
        ("degreeE", "degrees_east", 24),
        ("degrees", "degree_N", 24),
        ("°W", "degrees_E", -24),
        ("degrees_north", "rad", np.radians(24)),
    ],
)
def test_a_conversion_with_one_answer_gives_it(declared, wanted, result):
    assert convert(24.0, declared, wanted, "a") == pytest.approx(result)


@pytest.mark.parametrize(
    ("pair", "why"),
    [
        *((pair, "one size") for pair in ("bbl/d m3/d", "ton kg", "L gal", "oz g", "hp kW")),
        *((pair, "one size") for pair in ("mm/month mm/d", "yr d", "Mbbl bbl", "MBtu kJ", "mt kg")),
        *((pair, "not linear") for pair in ("dBm mW", "W dBm", "dB %")),
        ("degrees_north degrees_east", "cannot be converted"),
    ],
)
def test_a_conversion_that_is_ambiguous_or_not_linear_is_refused(pair, why):
    with pytest.raises(InputError, match=why):
        convert(1.0, *pair.split(), "a")


@pytest.mark.parametrize(
    "axis",
    [
        *(Quantity("x", f"degree{end}") for end in ("s_east", "_east", "s_E", "_E", "sE", "E")),
        *(Quantity("Longitude", units) for units in ("", "deg")),
    ],
)
def test_a_longitude_goes_round_in_every_spelling(axis):
    grid = Grid((axis,), (np.arange(0.0, 360, 90),))
    layout = Layout(SENSOR, grid, (Quantity("T"),))
    region = Derived.parse(f"mean:{axis.name}=-100..10", layout, np.ones((4, 1), bool))
    assert region.points.tolist() == [0, 3]
    assert Probes.at(grid, [-90]).read(np.arange(4.0)[:, None]) == 3
    truth = xr.DataArray([2, 3, 0, 1], {axis.name: [-180, -90, 0, 90]})
    assert truth_of(truth, grid).read().ravel().tolist() == [0, 1, 2, 3]


def test_points_in_a_table_are_converted(tmp_path):
    (tmp_path / "at.csv").write_text("name,x\n,cm\nmiddle,30\n")
    assert parse_points([str(tmp_path / "at.csv")], ROD) == pytest.approx(300)
    probe = truth_of(pd.DataFrame({"X [m]": [0.3], "value": [20]}), ROD).probes
    assert probe.exact and probe.coordinates == pytest.approx(300)


def test_a_truth_on_an_axis_in_other_units_is_converted_or_refused():
    def along(ticks):
        return xr.DataArray([3, 2, 1], {"x": ("x", np.float32(ticks), {"units": "m"})})

    assert truth_of(along([0.7, 0.3, 0]), ROD).read().ravel().tolist() == [1, 2, 3]
    with pytest.raises(InputError, match="300 mm"):
        truth_of(along([700, 300, 0]), ROD)


def marked_truths(folder):
    along = xr.DataArray(MARKED, {"x": ROD.ticks[0]}, name="T", attrs={"units": "K"})
    along.expand_dims(time=HOUR).to_netcdf(folder / "truth.nc")
    named = xr.DataArray(MARKED, {"name": ("at", ["p", "P", "NORTH"])}, "at", attrs=along.attrs)
    mixed = {"value": [280, -999.9, 26.85], "unit": ["K", "degF", "degC"]}
    yield np.where(MARKED < 0, MARKED, MARKED - 273.15), ROD
    yield along, ROD
    yield folder / "truth.nc", ROD
    yield pd.DataFrame({"x": ROD.ticks[0], "T [K]": MARKED}), ROD
    yield pd.DataFrame({"x": ROD.ticks[0], **mixed}), ROD
    yield named[::-1], STATIONS
    yield pd.DataFrame([MARKED], HOUR, ["p [K]", "P [K]", "north [K]"]), STATIONS
    yield pd.DataFrame({"station": STATIONS.names, **mixed}, HOUR.repeat(3)), STATIONS


@pytest.mark.parametrize("inputs", [SENSOR, InputFields((Quantity("k"),), (3,), missing=-999.9)])
def test_the_mark_of_a_gap_counts_in_every_form_of_truth(inputs, tmp_path):
    for truth, geometry in marked_truths(tmp_path):
        values = truth_of(truth, geometry, inputs).read().ravel()
        np.testing.assert_allclose(values, [6.85, np.nan, 26.85], atol=1e-4)


def test_a_probe_may_stand_at_the_value_that_marks_a_gap():
    truth = truth_of(pd.DataFrame({"x": [0], "T": [5]}), ROD, replace(SENSOR, missing=0))
    assert (truth.probes.coordinates, truth.read()) == (0, 5)


def test_an_exact_name_wins_and_no_label_serves_two():
    assert match_names(["p", "P", "q"], ["Q", "P"]) == {"P": 1, "q": 0}
    assert match_names(["p"], ["P", "p"]) == {"p": 1}
    for wanted, given in (["Tin", "TIN"], ["tin"]), (["tin"], ["Tin", "TIN"]):
        with pytest.raises(InputError, match="TIN"):
            match_names(wanted, given)


def test_an_absent_station_does_not_take_the_truth_of_its_namesake():
    both = xr.Dataset({"T": ("at", [1.0]), "t": ("at", [2.0])}, {"at": ["P"]})
    np.testing.assert_equal(
        truth_of(both, STATIONS, channels="Tt").read(), [[np.nan] * 2, [1, 2], [np.nan] * 2]
    )
    table = pd.DataFrame({"P": [1.0]}, HOUR)
    np.testing.assert_equal(truth_of(table, STATIONS).read().ravel(), [np.nan, 1, np.nan])


def test_a_time_t_and_a_temperature_never_stand_in_for_each_other():
    kind = Histories(tuple(map(Quantity, "Tabc")), 2, Step(length=1))
    table = pd.DataFrame({"t": [1, 0], "T": [20, 10], "a": 0, "b": 0, "c": 0})
    assert table_observations(table, kind, "").inputs[0, :, 0].tolist() == [10, 20]
    assert np.isnan(table_observations(table.drop(columns="T"), kind, "").inputs[0, :, 0]).all()
    with pytest.raises(InputError, match="no column t"):
        truth_of(pd.DataFrame({"T": [1.0]}), Grid((Quantity("t"),), (np.arange(3.0),)))


def test_labelled_readings_are_taken_by_their_names_and_times():
    sensors = tuple(Quantity(f"tc_{name}") for name in "pPq")
    kind = Histories(sensors, 2, Step(length=120), time_units="s")
    layout, minutes = Layout(kind, ROD, (Quantity("T"),)), ("time", [0, 2], {"units": "min"})
    readings = xr.DataArray([[[3, 2]] * 2], {"run": [0], "time": minutes, "sensor": ["Q", "P"]})
    np.testing.assert_equal(unlabelled(readings, "", layout)[0][0, 0], [np.nan, 2, 3])
    with pytest.raises(InputError, match="7200"):
        unlabelled(readings.assign_coords(time=("time", [0, 120], {"units": "min"})), "", layout)


@pytest.mark.parametrize("size", [3, 5])
def test_labelled_input_fields_are_brought_onto_the_grid(size):
    grid = Grid((Quantity("y", "m"), Quantity("x", "m")), (np.linspace(0, 1, 3),) * 2)
    layout = Layout(InputFields((Quantity("k"),), (3, 3)), grid, (Quantity("T"),))
    ticks = {name: (name, np.linspace(0, 100, size), {"units": "cm"}) for name in "yx"}
    values = np.arange(size**2).reshape(1, size, size)
    field = xr.DataArray(values, {"sample": [0], **ticks})
    given = field.transpose("sample", "x", "y")[:, ::-1]
    np.testing.assert_equal(unlabelled(given, "", layout)[0], values)
    field.x.attrs["units"] = "m"
    with pytest.raises(InputError, match="The input's x"):
        unlabelled(field, "", layout)


def test_a_run_believes_the_labels_of_readings_points_and_periods(tmp_path):
    dataset = record(*pipe(400, 0))
    rod = replace(dataset.samples.layout.geometry, axes=(Quantity("x", "m"),))
    samples = replace(dataset.samples, layout=replace(dataset.samples.layout, geometry=rod))
    sensor = trained_on(replace(dataset, samples=samples), tmp_path / "run")
    log, field = pipe(12, 1, "2021-01-01")
    window = log.to_numpy()[None, :3]
    kelvin = xr.DataArray(window + 273.15, attrs={"units": "K"})
    band = sensor.predict(kelvin, at=pd.DataFrame({"name": ["end"], "x [cm]": [100]}))
    assert band.mean.item() == pytest.approx(sensor.predict(window).mean[0, -1])
    sensor.update(log, field[2:])
    assert sensor.forget("2021-01-01T12+09", "2021-01-01T13+09") == 2
    assert sensor.forget("2021-01-01 03:00", "2021-01-01 04:00") == 0

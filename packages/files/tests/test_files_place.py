"""`uq place` and `sensors=N`, on simulated fields whose best sensors are known."""

import shlex

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.image import imread

from uq_core.errors import InputError
from uq_core.protocols import CaseContext
from uq_files.case import load
from uq_files.commands.signatures import place
from uq_files.options import FilesOptions

X, Y = np.linspace(0, 1, 11), np.linspace(0, 0.4, 5)
HEATERS = [(0.1, 0.2), (0.2, 0.8)]  # y, x


@pytest.fixture
def plate(tmp_path, monkeypatch):
    """Two independent warm spots in `T`. `other` has the same causes at the opposite corners."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    spots = np.array([np.exp(-((Y[:, None] - y) ** 2 + (X - x) ** 2) / 0.05) for y, x in HEATERS])
    values = np.tensordot(rng.standard_normal((400, 2)) * [3, 2], spots, 1)
    axes = ("sample", "y", "x")
    arrays = {"T": (axes, 20 + values), "other": (axes, 1e4 * values[:, ::-1, ::-1])}
    xr.Dataset(arrays, {"y": Y.astype("f4"), "x": X.astype("f4")}).to_netcdf("plate.nc")
    return tmp_path / "plate.nc"


def loaded(path, **options):
    return load(FilesOptions(**{"field": "T", "noise": 0.5} | options), CaseContext(path))


def positions(path, **options):
    return [
        tuple(np.round(at, 4)) for at in loaded(path, **options).samples.layout.inputs.positions
    ]


def table_rows(text):
    rows = [line.split() for line in text.splitlines() if "%" in line and line.split()[0].isdigit()]
    return {int(row[0]): [float(cell.rstrip("%")) for cell in row[1:5]] for row in rows}


def test_noisy_sensors_go_where_the_signal_is_strongest(plate):
    assert sorted(positions(plate, sensors=2)) == HEATERS


def test_a_noisy_existing_sensor_gets_a_second_and_an_exact_one_does_not(plate):
    for noise, spot in ((30, 0), (0.5, 1)):
        given = {"positions": "name=old,y=0.1,x=0.2", "noise": f"T=0.5,old={noise}"}
        old, new = positions(plate, sensors=2, **given)
        assert old == HEATERS[0]
        assert round(new[1]) == spot


def test_new_sensors_get_names_that_are_free(plate):
    inputs = loaded(plate, sensors=3, positions="name=2,y=0,x=0").samples.layout.inputs
    assert [sensor.name for sensor in inputs.channels] == ["T_2", "T_3", "T_4"]


@pytest.mark.parametrize(
    ("candidates", "allowed"),
    [
        ("x=0.3..0.6", lambda y, x: 0.3 <= x <= 0.6),
        ("X=0.7..0.7, y=..0.3", lambda y, x: x == 0.7 and y <= 0.3),
        ("y=0; y=0.39", lambda y, x: y in (0, 0.4)),
        ("mounts.csv", lambda y, x: y == 0.4),
    ],
)
def test_sensors_stay_within_the_candidates(plate, candidates, allowed):
    pd.DataFrame({"x": np.linspace(0, 1, 30), "y": 0.38}).to_csv("mounts.csv", index=False)
    assert all(allowed(*at) for at in positions(plate, sensors=4, candidates=candidates))


def test_longitudes_may_cross_the_meridian(tmp_path):
    values = np.random.default_rng(0).standard_normal((60, 2, 12))
    ticks = {"lat": [0.0, 10.0], "lon": np.arange(0.0, 360, 30)}
    xr.DataArray(values, ticks, ("sample", "lat", "lon"), "T").to_netcdf(tmp_path / "a.nc")
    for span in ("330..30", "-30..30"):
        found = positions(tmp_path / "a.nc", sensors=6, candidates=f"lon={span}")
        assert {lon for _, lon in found} == {330, 0, 30}


def test_sensors_may_read_another_variable(plate):
    samples = loaded(plate, sensors=2, field="other", reads="T").samples
    assert sorted(np.round(samples.layout.inputs.positions, 4).tolist()) == [*map(list, HEATERS)]
    assert [sensor.name for sensor in samples.layout.inputs.channels] == ["T_1", "T_2"]
    read = np.column_stack([np.ones(400), samples.inputs[:, 0]])
    truths = samples.targets.read()[..., 0]
    assert truths.std() > 1000
    np.testing.assert_allclose(read @ np.linalg.lstsq(read, truths)[0], truths, atol=1e-3)


def test_surviving_a_loss_puts_two_sensors_on_each_spot(plate):
    found = positions(plate, sensors=4, survive_loss=True, noise=0.3)
    assert sorted(round(x) for _, x in found) == [0, 0, 1, 1]


def test_only_the_training_part_places_the_sensors(plate):
    before = loaded(plate, sensors=3)
    data = xr.load_dataset(plate)
    later = np.delete(before.samples.targets.rows, before.split.train)
    data["T"][later] = np.random.default_rng(1).normal(0, 100, (len(later), 5, 11))
    data.to_netcdf("changed.nc")
    after = loaded(plate.with_name("changed.nc"), sensors=3)
    assert after.samples.layout.inputs.positions == before.samples.layout.inputs.positions


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"candidates": "z=0..1"}, "no range of y, x"),
        ({"candidates": "x=0,5..0,7"}, "no range of y, x"),
        ({"candidates": "x=2..3"}, r"has no values\. It spans y=0\.\.0\.4,x=0\.\.1"),
        ({"candidates": "x=7"}, "has no values"),
        ({"candidates": "x=0,y=0"}, "varies at only 1 of the candidates"),
        ({"positions": "y=0,x=0; y=0,x=1; y=0,x=0.5"}, "for 2 more, give sensors=5"),
        ({"sensors": 41, "survive_loss": True}, "at most 40 sensors"),
    ],
)
def test_a_wish_that_cannot_be_met_is_refused_with_its_cause(plate, options, message):
    with pytest.raises(InputError, match=message):
        loaded(plate, **{"sensors": 2} | options)


def test_the_command_reports_the_known_error_and_writes_what_a_run_takes(
    plate, capsys, monkeypatch
):
    monkeypatch.setenv("COLUMNS", "200")
    place(plate, ["field=T", "sensors=3", "noise=0.5"])
    printed = capsys.readouterr().out
    rows = table_rows(printed)
    assert list(rows) == [1, 2, 3]
    # A sensor on a spot of variance v leaves v n / (v + n) of it, with noise of variance n.
    shapes = [np.exp(-2 * ((Y[:, None] - y) ** 2 + (X - x) ** 2) / 0.05).mean() for y, x in HEATERS]
    left = np.array([9, 4]) * 0.25 / (np.array([9, 4]) + 0.25)
    rmse, width, covered, after_loss = rows[2]
    assert rmse == pytest.approx(np.sqrt(left @ shapes), rel=0.2)
    assert after_loss == pytest.approx(np.sqrt([9, left[1]] @ np.array(shapes)), rel=0.2)
    assert rows[1][3] == pytest.approx(np.sqrt([9, 4] @ np.array(shapes)), rel=0.2)
    assert covered > 85
    assert width < rows[1][1]
    assert imread("positions.png").std() > 0

    words = shlex.split(next(line for line in printed.splitlines() if "uq run --case" in line))
    options = dict(word.split("=", 1) for word in words if "=" in word)
    del options["noise"]  # the table holds it too
    inputs = load(FilesOptions(**options), CaseContext(plate)).samples.layout.inputs
    assert inputs == loaded(plate, sensors=3).samples.layout.inputs


def test_the_command_keeps_existing_files(plate):
    pd.DataFrame({"name": ["=old"], "x": [0.5], "y": [0.0]}).to_csv("positions.csv", index=False)
    settings, before = (
        ["field=T", "positions=positions.csv", "sensors=2"],
        pd.read_csv("positions.csv"),
    )
    with pytest.raises(InputError, match="--overwrite"):
        place(plate, settings)
    assert pd.read_csv("positions.csv").equals(before)
    place(plate, settings, overwrite=True)
    assert pd.read_csv("positions.csv")["name"].tolist() == ["'=old", "2"]


def test_stations_with_gaps_are_judged_on_their_values_and_named_in_the_table(tmp_path, capsys):
    rng = np.random.default_rng(0)
    values = rng.normal(0, 3, (600, 1)) + rng.standard_normal((600, 8))
    values[:, 3:][rng.random((600, 5)) < 0.4] = np.nan
    times = pd.date_range("2020-01-01", periods=600)
    stations = xr.DataArray(values, {"time": times, "station": list("ABCDEFGH")}, name="T")
    stations.to_netcdf(tmp_path / "stations.nc")
    place(tmp_path / "stations.nc", ["sensors=2", "noise=0"], out=tmp_path / "at.csv")
    # Given one sensor, another station is unknown by its own 1 and by 9 / 10 of the shared part.
    rmse = table_rows(capsys.readouterr().out)[1][0]
    assert rmse == pytest.approx(np.sqrt(1.9 * 5 / 6), rel=0.12)
    names = pd.read_csv(tmp_path / "at.csv")["name"].tolist()
    assert set(names) < set("ABC")
    inputs = loaded(
        tmp_path / "stations.nc", positions=str(tmp_path / "at.csv")
    ).samples.layout.inputs
    assert [sensor.name for sensor in inputs.channels] == names

"""Bands and sensors as text, HTML, xarray objects and pictures."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib import pyplot
from matplotlib.figure import Figure

import uq_core as uq
from uq_core.data.geometry import Mesh, Quantity
from uq_core.runtime.progress import Progress
from uq_core.workflows.prediction import predict_file

pytest.importorskip("uq_files")

from own_worlds import record

NAME = "<b>$x_$"
NEW = record(40, seed=2, start="2025-01-01")


@pytest.fixture(autouse=True, scope="module")
def _quietly():
    pyplot.switch_backend("agg")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uq_core.workflows.saving.run_report", lambda *_: "")
        yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def sensor(tmp_path_factory):
    data = {NAME: record(300)["T"], "log": record(300)["log"]}
    return uq.run("pod", "files", data=data, out=tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def band(sensor):
    return sensor.predict(NEW["log"])


def axes(count=1):
    return Figure().subplots(1, count)


def test_the_text_is_short_and_names_stay_text_in_html(sensor, band):
    calibration = uq.calibrate(band.mean, NEW["T"].rename(NAME))
    for shown in (sensor, band, calibration, calibration.band(band.mean)):
        assert len(repr(shown)) < 300
        assert "&lt;b&gt;" in shown._repr_html_() or shown is calibration
        assert NAME not in shown._repr_html_()
        assert "not a proof" in shown._repr_html_()
    outside = replace(band, within_promise=np.arange(40) > 2)
    assert "NO GUARANTEE for 3 of 40" in repr(outside)


@pytest.mark.parametrize("choice", [{}, {"at": ["y=0,x=0", "y=0.5,x=1"]}, {"quantities": ["peak"]}])
def test_to_xarray_gives_what_the_netcdf_output_holds(sensor, choice, tmp_path):
    NEW["log"].to_csv(tmp_path / "log.csv")
    predict_file(sensor, tmp_path / "log.csv", tmp_path / "b.nc", Progress(), limit=0.5, **choice)
    at = {"at": [[0, 0], [0.5, 1]]} if "at" in choice else choice
    ours = sensor.predict(tmp_path / "log.csv", **at).to_xarray(limit=0.5)
    xr.testing.assert_identical(ours, xr.load_dataset(tmp_path / "b.nc"))


def test_a_sensor_gives_its_usual_field_and_its_sensors(sensor):
    dataset = sensor.to_xarray()
    np.testing.assert_array_equal(dataset.usual.values.ravel(), sensor.mean_field.ravel())
    assert tuple(dataset.sensor.values) == sensor.sensors
    np.testing.assert_array_equal(sensor.plot(axes()).images[0].get_array(), dataset.usual)


def test_a_map_shows_the_chosen_window_on_the_user_s_axes(band):
    three = axes(3)
    assert band.plot(three, sample="2025-01-01 05:00") is three[0]
    for own, part in zip(three, (band.lower, band.mean, band.upper), strict=True):
        np.testing.assert_array_equal(own.images[0].get_array(), part[5])
        assert own.images[0].get_clim() == (band.lower[5].min(), band.upper[5].max())
    figure = band.plot().figure
    np.testing.assert_array_equal(figure.axes[1].images[0].get_array(), band.width[-1])
    figure.draw_without_rendering()  # a name that is no valid mathematics is drawn


def test_a_series_is_of_the_nearest_point_and_marks_what_is_not_promised(band):
    doubted = replace(band, within_promise=np.arange(40) != 7, partly_promised=None)
    own = doubted.plot(
        axes(), point={"x": 0.45, "y": 0.9}, truth=NEW["T"].transpose("time", "x", "y")
    )
    mean, outside, truth = own.lines
    np.testing.assert_array_equal(mean.get_ydata(), band.mean[:, 3, 1])
    np.testing.assert_array_equal(outside.get_xdata(), band.times[7:8])
    np.testing.assert_array_equal(truth.get_ydata(), NEW["T"][:, 3, 1])
    assert "NO GUARANTEE" in doubted.plot(axes(), sample=7).texts[0].get_text()


def test_a_mesh_is_drawn_by_its_cells(band):
    centres = np.c_[np.arange(24) + 0.5, np.full(24, 0.5)]
    vertices = np.array([(x, y) for x in range(25) for y in range(2)], float)
    cells = (("quad", 2 * np.arange(24)[:, None] + [0, 2, 3, 1]),)
    mesh = Mesh((Quantity("x"), Quantity("y")), centres, vertices=vertices, cells=cells)
    form = replace(band.form, layout=replace(band.form.layout, geometry=mesh))
    own = replace(band, form=form).plot(axes(), part="upper")
    np.testing.assert_array_equal(own.collections[0].get_array(), band.upper[-1].ravel())
    assert own.get_xlim()[1] >= 24


def test_stations_are_drawn_at_their_places_or_by_their_names():
    log = NEW["log"]
    by_name = uq.calibrate(0 * log, log).band(log)
    assert [own.get_text() for own in by_name.plot(axes()).get_xticklabels()] == list(log)
    np.testing.assert_array_equal(by_name.plot(axes(), point="c").lines[0].get_xdata(), log.index)
    places = {"lon": ("s", [5.0, 6, 7, 8, 9]), "lat": ("s", [50.0, 51, 52, 53, 54])}
    placed = xr.DataArray(log.values, places, ("sample", "s"))
    dots = uq.calibrate(0 * placed, placed).band(placed).plot(axes()).collections[0]
    np.testing.assert_array_equal(dots.get_offsets(), np.c_[placed.lon, placed.lat])


def test_a_rollout_is_drawn_step_by_step():
    paths = NEW["T"].values
    band = uq.calibrate(0 * paths, paths, step_axis=1).band(paths)
    np.testing.assert_array_equal(
        band.plot(axes(), sample=3, step=2).lines[0].get_ydata(), paths[3, 1]
    )
    line = band.plot(axes(), sample=3, point=5).lines[0]
    np.testing.assert_array_equal(line.get_xydata(), np.c_[1:5, paths[3, :, 5]])


@pytest.mark.parametrize("kind", ["array", "table", "labelled", "dataset"])
def test_a_band_on_arrays_keeps_their_dimensions_in_xarray(kind):
    field = NEW["T"][:, 0].drop_vars("y")
    given = {
        "array": field.values,
        "table": pd.DataFrame(field.values),
        "labelled": field.T,
        "dataset": xr.Dataset({"u": field, "v": -field}),
    }[kind]
    named = {"sample_dim": "time"} if kind == "labelled" else {}
    band = uq.calibrate(0 * given, given, **named).band(given)
    dataset = band.to_xarray(limit=0)
    upper, ending = (band.upper.u, "_u") if kind == "dataset" else (band.upper, "")
    np.testing.assert_array_equal(dataset[f"upper{ending}"], upper)
    np.testing.assert_array_equal(dataset[f"decision{ending}"] == -1, np.asarray(upper) < 0)
    assert dataset.within_promise.shape == (40,) and dataset.guarantee == band.guarantee


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"sample": 40}, "from 0 to 39"),
        ({"sample": "1999-01-01"}, "one of the times"),
        ({"point": {"x": 1}}, "each of"),
        ({"channel": "U"}, "a name such as"),
        ({"part": "error"}, "must be one of"),
        ({"step": 1}, "for rollouts"),
        ({"ax": "left"}, "matplotlib's Axes"),
        ({"point": 0, "truth": np.zeros(3)}, "truth has shape"),
    ],
)
def test_a_bad_choice_is_a_clear_error(band, choice, message):
    with pytest.raises(uq.InputError, match=message):
        band.plot(**choice)


def test_the_notebook_reaches_a_plotted_band_in_under_ten_lines(request, tmp_path, monkeypatch):
    pytest.importorskip("sklearn")
    monkeypatch.chdir(tmp_path)
    cells = json.loads((request.config.rootpath / "examples/notebook.ipynb").read_text())["cells"]
    data, *ours = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    assert len([line for cell in ours for line in cell.splitlines() if line]) < 10
    pyplot.close("all")
    exec("\n".join([data, *ours]), names := {})
    assert len(pyplot.get_fignums()) == 2
    assert names["band"].covers(names["field"][400:].values).mean() == pytest.approx(
        0.96, abs=0.025
    )

"""The report's words and maps."""

import base64
import io

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from PIL import Image

import uq_core as uq
from uq_core.data.dataset import Source
from uq_core.data.geometry import Grid, Mesh, Quantity
from uq_core.data.layout import Histories, Step
from uq_core.evaluation import Map, steps_in_words
from uq_core.evaluation.report import figures
from uq_core.evaluation.report.coastlines import coastlines
from uq_core.evaluation.report.maps import NO_VALUE
from uq_core.evaluation.report.summary import Summary
from uq_core.evaluation.verdict import number

X, Y, Z = (Quantity(name, "m") for name in "xyz")
LAT, LON = Quantity("lat", "degrees_north"), Quantity("lon", "degrees_east")
ROWS, COLUMNS = np.mgrid[:3, :4].reshape(2, -1)


def strip(length, breadth, cell="quad"):
    """A mesh of 5 by 2 nodes."""
    nodes = np.mgrid[:5, :2].reshape(2, -1).T * [length / 4, breadth]
    cells = 2 * np.arange(4)[:, None] + [0, 2, 3, 1]
    cells = cells if cell == "quad" else cells[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    return Mesh((X, Y), nodes, cells=((cell, cells),))


def colours_at(url, spots):
    image = Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).convert("RGB")
    return np.array([image.getpixel(tuple(spot * image.size)) for spot in spots]) / 255


GEOMETRIES = {
    "uneven and descending": Grid((Y, X), (np.array([9.0, 4, 0]), np.array([0.0, 2, 5, 12]))),
    "longitude first": Grid((LON, LAT), (np.arange(200.0, 204), np.arange(-40.0, -37))),
    "one row": Grid((Y, X), (np.array([1.0]), np.arange(5.0))),
    "three axes": Grid((Z, Y, X), (np.arange(3.0), np.arange(3.0), np.arange(4.0))),
    "stations": Mesh((LAT, LON), np.column_stack([ROWS - 40.0, COLUMNS - 150.0])),
    "curvilinear, over the date line": Grid(
        (Y, X),
        (np.arange(3.0), np.arange(4.0)),
        geographic=np.column_stack([ROWS + 0.3 * COLUMNS + 20, (COLUMNS + 358.5) % 360 - 180]),
    ),
}


@pytest.mark.parametrize("geometry", GEOMETRIES.values(), ids=GEOMETRIES)
def test_each_point_is_drawn_where_a_click_finds_it(geometry):
    maps, colours = Map(geometry), {"a": "#ff0000", "b": "#0000ff"}
    codes = np.random.default_rng(0).choice([0, 1, np.nan], geometry.points)
    points = np.flatnonzero(maps.shown)
    drawn = colours_at(maps.classes(codes, colours), maps.spots(points))
    for point, spot, found in zip(points, maps.spots(points), drawn, strict=True):
        colour = NO_VALUE if np.isnan(codes[point]) else [*colours.values()][int(codes[point])]
        np.testing.assert_allclose(found, to_rgb(colour), atol=0.15)
        assert maps.point_at(*spot) == point


@pytest.mark.parametrize(("length", "breadth"), [(2, 0.1), (0.1, 2), (1, 1), (2000, 1)])
def test_a_mesh_has_its_true_shape_or_says_how_it_is_stretched(length, breadth):
    maps = Map(strip(length, breadth))
    wide, high = np.ptp(maps.spots(np.arange(10)), axis=0) * [1, maps.aspect]
    stretch = high / wide * length / breadth
    assert maps.note == ("Stretched 500 times along y." if length == 2000 else "")
    assert stretch == pytest.approx(500 if maps.note else 1)


@pytest.mark.parametrize("cell", ["quad", "triangle"])
def test_values_are_interpolated_between_nodes_and_each_node_keeps_its_class(cell):
    mesh = strip(4, 1, cell)
    maps, values = Map(mesh), mesh.coordinates[:, 0] % 2
    shares = np.array([0.1, 0.3, 0.7, 0.9])  # of the way from a node of 0 to one of 1
    corners = maps.spots(np.arange(4))
    spots = corners[0] + np.outer(shares, corners[2] - corners[0]) + 0.1 * (corners[1] - corners[0])
    drawn = colours_at(maps.field(values, "", 0, 1, "viridis"), spots)
    np.testing.assert_allclose(drawn, matplotlib.colormaps["viridis"](shares)[:, :3], atol=0.05)
    drawn = colours_at(maps.classes(values, {"a": "#ff0000", "b": "#0000ff"}), spots)
    np.testing.assert_allclose(drawn[:, 2], shares > 0.5, atol=0.15)


def test_sensors_at_one_site_share_a_name_and_no_name_is_cut():
    names = ("u_1", "v_1", "thermocouple at the inlet")
    places = ((0.5, 0.5), (0.5, 0.5), (0.2, 0.2))
    grid = Grid((Y, X), (np.linspace(0, 1, 9),) * 2)
    maps = Map(grid, Histories(tuple(map(Quantity, names)), 1, positions=places))
    assert [text.get_text() for text in maps._axes.texts] == ["1", names[2]]


@pytest.mark.parametrize("west", [-180, 0])
def test_coastlines_pass_known_capes_in_either_convention_of_longitude(west):
    points = coastlines(west, west + 360, -90, 90)
    for lon, lat in (
        (18.47, -34.36),
        (-5.72, 50.07),
        (-67.27, -55.98),
    ):  # Good Hope, Land's End, Horn
        assert np.nanmin(np.hypot(*(points - [(lon - west) % 360 + west, lat]).T)) < 0.6
    assert np.nanmax(np.hypot(*np.diff(points, axis=0).T)) < 10  # no line crosses the map
    assert not len(Map(GEOMETRIES["three axes"]).coast)


def test_crowded_sensors_get_names_that_do_not_overlap():
    places = np.random.default_rng(0).uniform(0.3, 0.7, (30, 2))
    names = tuple(Quantity(f"probe {at}") for at in range(30))
    grid = Grid((Y, X), (np.linspace(0, 1, 9),) * 2)
    maps = Map(grid, Histories(names, 1, positions=tuple(map(tuple, places))))
    boxes = [text.get_window_extent() for text in maps._axes.texts]
    assert len(boxes) > 5 and all(box.count_overlaps(boxes) == 1 for box in boxes)


@pytest.mark.parametrize(
    ("value", "text"), [(9.16e-05, "0.0000916"), (123456, "123,000"), (0, "0"), (2e-12, "2e-12")]
)
def test_numbers_are_written_out(value, text):
    assert number(value) == text


@pytest.mark.parametrize("kept", [True, False])
def test_the_summary_gives_the_guarantee_only_if_the_test_kept_it(kept):
    promised = {"target": 0.95, "rate": 0.96 if kept else 0.9499, "interval": [0.5, 1], "met": kept}
    promised |= {"verdict": "kept" if kept else "missed", "failing_values": 0}
    metrics = {"promised": promised, "guarantee": "THE PROMISE", "saved_multiplier": 1.5 - kept / 2}
    metrics |= {"mae": 0.5, "max_error": 4.0, "mean_width": 2.0}
    text = " ".join(Summary(metrics, (Quantity("t", "K"),), Source("", False)).paragraphs())
    assert "off by 0.5 K, and at worst by 4 K. The band is 2 K wide" in text
    assert ("THE PROMISE" in text) == kept
    for words in ("MISSED", "94.990%", "widened, by 50%", "3 K as saved"):
        assert (words in text) != kept


@pytest.mark.parametrize(
    ("step", "count", "words"),
    [
        (None, 1, "1 step"),
        (Step(length=0.5), 2, "2 steps"),
        (Step(seconds=86_400), 1, "1 day"),
        (Step(seconds=600), 3, "30 minutes"),
        (Step(months=3), 2, "6 months"),
    ],
)
def test_steps_are_counted_in_their_own_unit(step, count, words):
    assert steps_in_words(Histories((), 1, step), count) == words


@pytest.mark.parametrize(("error", "words"), [(0.99, "hardly better"), (1.2, "no better")])
def test_each_lead_and_the_whole_model_are_set_against_doing_without(error, words):
    rmse = {"T+1": {"rmse": 0.5}, "T+5": {"rmse": error}}
    metrics = {"channels": rmse, "persistence": {"channels": {name: {"rmse": 1} for name in rmse}}}
    metrics |= {"relative_l2": error / 10, "mean_field": {"relative_l2": 0.1}}
    summary = Summary(metrics, tuple(Quantity(name, "K") for name in rmse), Source("", False))
    (win,), (whole, lead) = summary.wins, summary.defeats
    assert "T+1 beats persistence" in win and "0.5 K, against 1 K" in win
    assert f"{words} than the mean" in whole and f"T+5 is {words} than persistence" in lead


def test_a_promise_for_whole_fields_is_charted_as_whole_fields(tmp_path, monkeypatch):
    charts = {}
    monkeypatch.setattr(figures, "finished", lambda axes: charts.update({axes.get_xlabel(): axes}))
    mean = np.zeros((100, 30))
    first, second = np.random.default_rng(0).standard_normal((2, *mean.shape))
    calibration = uq.calibrate(mean, first, method="simultaneous", alpha=0.2)
    calibration.report(tmp_path / "report.html", mean, second)
    whole = 100 * calibration.band(mean).covers(second).all(axis=1)
    np.testing.assert_array_equal(charts["test fields"].collections[0].get_offsets()[:, 1], whole)
    by_load, target = charts["fifths of the test fields, by load"].lines
    assert by_load.get_ydata().mean() == pytest.approx(whole.mean()) and 60 < whole.mean() < 95
    assert target.get_ydata()[0] == pytest.approx(80)

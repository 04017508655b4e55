"""The report's words and maps."""

import base64
import io

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from PIL import Image

from uq_core.data.dataset import Source
from uq_core.data.geometry import Grid, Mesh, Quantity
from uq_core.data.layout import Histories
from uq_core.evaluation import Map
from uq_core.evaluation.report.coastlines import coastlines
from uq_core.evaluation.report.maps import NO_VALUE
from uq_core.evaluation.report.summary import Summary
from uq_core.evaluation.verdict import number

X, Y, Z = (Quantity(name, "m") for name in "xyz")
LAT, LON = Quantity("lat", "degrees_north"), Quantity("lon", "degrees_east")
ROWS, COLUMNS = np.mgrid[:3, :4].reshape(2, -1)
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
    image = Image.open(io.BytesIO(base64.b64decode(maps.classes(codes, colours).split(",")[1])))
    points = np.flatnonzero(maps.shown)
    for point, spot in zip(points, maps.spots(points), strict=True):
        colour = NO_VALUE if np.isnan(codes[point]) else [*colours.values()][int(codes[point])]
        drawn = np.array(image.convert("RGB").getpixel(tuple(spot * image.size))) / 255
        np.testing.assert_allclose(drawn, to_rgb(colour), atol=0.15)
        assert maps.point_at(*spot) == point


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

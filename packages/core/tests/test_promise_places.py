"""Places between a run's own, and the verdict of its test."""

from dataclasses import replace

import numpy as np
import pytest
from toy_worlds import POINTS, X, independent, pipe, record, trained_on

import uq_core as uq
from uq_core.conformal import Level
from uq_core.conformal.calibration import Calibration
from uq_core.data.geometry import Mesh, Quantity
from uq_core.data.interpolation import Probes
from uq_core.evaluation.promise import judged

MIDDLES = (X[1:] + X[:-1]) / 2


def waves(count, seed, wavenumber, x=X):
    """Two sensors tell the field exactly, so all of the error at a new place is interpolation's."""
    amplitudes = np.random.default_rng(seed).standard_normal((count, 2))
    return amplitudes, amplitudes @ [np.sin(wavenumber * x), np.cos(wavenumber * x)]


def test_any_place_among_scattered_stations_can_be_read_and_none_far_beyond():
    rng = np.random.default_rng(0)
    stations = Mesh((Quantity("x"), Quantity("y")), rng.uniform(0, 100, (60, 2)))
    assert not Probes.at(stations, rng.uniform(10, 90, (2000, 2))).exact
    with pytest.raises(uq.InputError, match="outside the mesh"):
        Probes.at(stations, [[50, 500]])


def test_a_fine_grid_is_widened_for_the_error_of_interpolating(tmp_path):
    sensor = trained_on(independent(*waves(600, 0, 15)), tmp_path)
    inputs, truth = waves(400, 1, 15, MIDDLES)
    band = uq.load(sensor.path).predict(inputs[:, None], at=MIDDLES[:, None])
    assert band.calibrated and band.terms.interpolated and band.within_promise.mean() > 0.95
    assert band.covers(truth)[band.within_promise].mean(axis=0).min() >= 0.93
    assert band.width.mean() < 0.1 * np.ptp(truth)


def test_a_step_at_a_wall_is_allowed_for(tmp_path):
    def with_step(count, seed, x):
        inputs, field = waves(count, seed, 2, x)
        return inputs, (field + 3) * (x > X[0])

    sensor = trained_on(independent(*with_step(600, 0, X)), tmp_path)
    near = X[0] + np.array([0.05, 0.3]) * (X[1] - X[0])
    inputs, truth = with_step(400, 1, near)
    band = sensor.predict(inputs[:, None], at=near[:, None])
    assert band.within_promise.mean() > 0.95
    assert band.covers(truth)[band.within_promise].mean(axis=0).min() >= 0.93


def test_a_coarse_grid_promises_its_own_points_alone(tmp_path):
    sensor = trained_on(independent(*waves(600, 0, 90)), tmp_path)
    band = sensor.predict(np.zeros((1, 1, 2)), at=[[X[4]], [MIDDLES[4]]])
    assert (band.promised.tolist(), band.decide(9).tolist()) == ([[True, False]], [[-1, 0]])
    assert (band.within_promise[0], band.status[0], band.calibrated) == (False, "degraded", False)


@pytest.mark.parametrize("morphed", [False, True])
def test_a_mesh_promises_only_its_nodes_and_a_morphed_one_no_coordinates(tmp_path, morphed):
    dataset = independent(*waves(600, 0, 2))
    layout = dataset.samples.layout
    layout = replace(layout, geometry=Mesh(layout.geometry.axes, X[:, None], morphed=morphed))
    trained_on(replace(dataset, samples=replace(dataset.samples, layout=layout)), tmp_path)
    sensor, readings = uq.load(tmp_path), np.zeros((1, 1, 2))
    assert sensor.predict(readings).within_promise.all()
    at_points = sensor.predict(readings, at=[[X[4]], [MIDDLES[4]]])
    quantities = sensor.predict(readings, quantities=["peak", "mean:x=0..0.5"])
    assert at_points.promised.tolist() == [[not morphed, False]]
    assert quantities.promised.tolist() == [[True, not morphed]]
    if morphed:
        with pytest.raises(uq.InputError, match="morphed"):
            sensor.update(readings, {"x": X[4], "value": 0})


def test_a_corner_that_fails_the_test_is_a_miss_and_is_saved_wider(tmp_path):
    log, field = pipe(1300, seed=0)
    field[850:, 5] += 15
    sensor = trained_on(record(log[:1000], field[:1000], window=1), tmp_path, report=True)
    promised = sensor.metrics["promised"]
    assert (promised["verdict"], promised["met"], promised["failing_values"]) == (
        "missed",
        False,
        1,
    )
    band = uq.load(tmp_path).predict(log[1000:])
    assert band.covers(field[1000:])[:, 5].mean() >= 0.95 and band.width[:, 6].mean() < 2


def verdict(shares, ordered, samples=200):
    calibration = Calibration("pointwise", Level(), samples, "", None, np.ones((POINTS, 1)))
    return judged(np.asarray(shares, dtype=float), 0.05, calibration, ordered, 0)["verdict"]


def shares(mean, count, seed=0):
    drawn = np.random.default_rng(seed).uniform(-0.04, 0.04, count)
    return mean + drawn - drawn.mean()


@pytest.mark.parametrize(
    ("kept", "ordered", "samples", "expected"),
    [
        (shares(0.949, 5000), True, 200, "kept"),
        (shares(0.88, 500), True, 200, "missed"),
        (shares(0.95, 60), False, 60, "kept"),
        (shares(0.8, 500), False, 19, "missed"),
        ([1, 1, 0.9, 0], False, 19, "too few to tell"),
        ([1] * 8, False, 200, "too few to tell"),
        ([1] * 90 + [0] * 10, True, 200, "too few to tell"),  # one spell may be chance
    ],
)
def test_there_are_three_verdicts(kept, ordered, samples, expected):
    assert verdict(kept, ordered, samples) == expected


@pytest.mark.parametrize("ordered", [False, True])
def test_a_band_that_keeps_its_promise_is_seldom_said_to_miss(ordered):
    draws = np.random.default_rng(0).random((300, 40 if ordered else 200)) < 0.95
    draws = draws.repeat(5, axis=1) if ordered else draws
    assert np.mean([verdict(row, ordered) == "missed" for row in draws]) <= 0.02

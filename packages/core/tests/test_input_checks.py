"""Real events are believed, faults are not, and a doubted window decides nothing."""

import numpy as np
import pytest
from toy_worlds import GAUGES, X, independent, pipe, record, trained_on

import uq_core as uq
from uq_core.arrays import equal_rows
from uq_core.data.layout import Instrument

pytestmark = pytest.mark.filterwarnings("ignore::uq_core.NoBandWarning")
LATER = "2021-01-01"


@pytest.fixture(scope="module")
def sensor(tmp_path_factory):
    log, field = pipe(1500, seed=0)
    field[:, 3] = np.nan
    return trained_on(record(log, field), tmp_path_factory.mktemp("pipe"))


def test_a_window_outside_the_promise_decides_nothing(sensor):
    log, _ = pipe(40, 1, LATER)
    log.iloc[:3, 2] += 25
    band, hot = sensor.predict(log), sensor.predict(log[:3])
    assert (hot.faulty_sensors, hot.has_band[0], hot.within_promise[0]) == ((("g3",),), True, False)
    assert hot.expected[0]["g3"] == pytest.approx((log.iloc[2, 2], log.iloc[2, 2] - 25), abs=1)
    assert "95%" not in hot.guarantee
    assert band.guarantee.startswith("NO GUARANTEE for 3 of the 38")
    decision = band.decide(100)
    assert (decision.dtype, decision.mask.all(axis=0).nonzero()[0].tolist()) == (np.int8, [3])
    assert (decision[:3] == 0).all()
    assert (decision[3:] == -1).all()
    peaks = sensor.predict(log, quantities=["peak"])
    assert peaks.decide(100).tolist() == [0] * 3 + [-1] * 35


def test_a_missing_sensor_leaves_the_window_within_the_promise(sensor):
    band = sensor.predict(pipe(10, 1, LATER)[0].drop(columns="g2"))
    assert (set(band.status), band.within_promise.all()) == ({"degraded"}, True)


def test_a_constant_that_nothing_contradicts_is_believed(tmp_path):
    def with_valve(log, field, opening):
        return log.assign(valve=opening), field + 0.1 * np.outer(opening, X > 0.93) * (X < 1)

    opening = np.random.default_rng(0).uniform(0, 100, 1000)
    sensor = trained_on(record(*with_valve(*pipe(1000, 0), opening), window=6), tmp_path)
    log, field = with_valve(*pipe(100, 1, LATER), np.zeros(100))
    band = sensor.predict(log)
    assert band.status.count("ok") >= 93
    assert band.covers(field[5:])[:, 37:39].mean() > 0.88


@pytest.mark.parametrize("frozen", [["g4"], list(GAUGES)])
def test_frozen_readings_are_noticed_with_a_window_of_one(frozen, tmp_path):
    sensor = trained_on(record(*pipe(600, 0), window=1), tmp_path)
    log, _ = pipe(50, 1, LATER)
    log[frozen] = log[frozen].iloc[0].to_numpy()
    band = sensor.predict(log)
    assert not band.within_promise[3:].any()
    assert ("g4 is stuck" if len(frozen) == 1 else "frozen logger") in band.reasons[-1]


@pytest.mark.parametrize("gain", [1.3, 1.1, 0.95, 0.85])
def test_stations_that_move_together_are_not_blamed(gain, tmp_path):
    # The first responds least to the signal, so a common gain takes it furthest out of range.
    rng, response = np.random.default_rng(0), np.array([0.008, 0.02, 0.035, 0.04, 0.04, 0.04])
    signal = rng.standard_normal((800, 1))
    counts = np.linspace(50, 300, 6) * (1 + signal * response + 0.002 * rng.normal(size=(800, 6)))
    sensor = trained_on(independent(counts, signal * X), tmp_path)
    band = sensor.predict(gain * counts[:100, None])
    assert (set(band.faulty_sensors), band.within_promise.any()) == ({()}, False)
    counts[:, 0] *= gain
    assert sensor.predict(counts[:100, None]).faulty_sensors.count(("s0",)) >= 95


def test_a_parameter_beyond_its_range_is_not_ok_and_not_replaced(tmp_path):
    design = np.random.default_rng(0).uniform(1, 2, (400, 3))
    sensor = trained_on(
        independent(design, design @ [X, X**2, 1 - X] + design[:, :1] ** 2), tmp_path
    )
    band = sensor.predict(np.array([[[1.5, 1.5, load]] for load in (1.99, 2.2, 0.8)]))
    assert band.within_promise.tolist() == [True, False, False]
    assert band.faulty_sensors == ((), (), ())
    assert "s2 is beyond its training range" in band.reasons[1]


def test_virtual_sensors_keep_storms_and_dry_days_in_every_part(tmp_path):
    log, field = pipe(400, 0)
    field = np.maximum(field - 80, 0) * (np.arange(400) % 10 < 7)[:, None]
    field[[100, 300, 380]] = np.outer([200, 210, 220], X**4)
    log[:] = field[:, list(GAUGES.values())]
    metrics = trained_on(record(log, field, window=1, virtual=True), tmp_path).metrics
    assert metrics["splits"] == {"train": 340, "calibration": 340, "test": 60}
    assert not any(metrics["samples"].values())


def bar(count, seed, bend=0.0, noise=0.0, offset=0.0):
    rng = np.random.default_rng(seed)
    loads = rng.standard_normal((count, 2))
    field = (
        50
        + 10 * loads @ [np.ones_like(X), X]
        + bend * (3 + loads[:, :1]) * np.exp(-50 * (X - 0.4) ** 2)
    )
    readings = field[:, list(GAUGES.values())]
    return readings + noise * rng.standard_normal(readings.shape) + offset, field


@pytest.fixture(scope="module")
def instrumented(tmp_path_factory):
    dataset = independent(*bar(1200, 0), virtual=True, instruments=(Instrument(0.3, 0.4),) * 6)
    return trained_on(dataset, tmp_path_factory.mktemp("bar"))


def test_stated_instruments_are_covered_and_named_in_the_guarantee(instrumented):
    readings, field = bar(2000, 1, noise=np.hypot(0.3, 0.4))
    assert instrumented.predict(readings[:, None]).covers(field).mean() == pytest.approx(
        0.95, abs=0.03
    )
    assert "noise of 0.3 degC; offset of 0.4 degC" in instrumented.guarantee


@pytest.mark.parametrize("seed", range(5))
def test_a_like_plant_passes_whatever_its_offsets_and_an_unlike_one_fails(instrumented, seed):
    offset = np.random.default_rng(seed).normal(0, 0.4, 6)
    like, unlike = (
        instrumented.verify(bar(200, seed, bend, 0.3, offset)[0][:, None]) for bend in (0, 2)
    )
    assert (like.agrees, unlike.agrees) == (True, False)
    assert "s2" in unlike.disagreeing
    assert "DISAGREES" in str(unlike)


def test_a_short_log_verifies_nothing(instrumented):
    with pytest.raises(uq.InputError, match="needs 20"):
        instrumented.verify(bar(5, 0)[0][:, None])


@pytest.mark.parametrize("shape", [(0, 3), (200, 3), (200, 17), (200, 3, 8)])
def test_equal_rows_are_those_that_numpy_finds(shape):
    marks = np.random.default_rng(0).random(shape) < 0.05
    patterns, numbers = np.unique(marks, axis=0, return_inverse=True)
    found = [(pattern.tolist(), rows.tolist()) for pattern, rows in equal_rows(marks)]
    assert found == [
        (pattern.tolist(), np.flatnonzero(numbers == at).tolist())
        for at, pattern in enumerate(patterns)
    ]


def test_scattered_gaps_keep_the_promise_even_without_a_sensor_that_none_stands_in_for(tmp_path):
    rng = np.random.default_rng(0)
    load, leak = rng.standard_normal((2, 3000, 1))
    inputs = np.hstack([leak, load + 0.1 * rng.standard_normal((3000, 5))])
    fields = load + leak * np.linspace(0, 1, 12) + 0.05 * rng.standard_normal((3000, 12))
    sensor = trained_on(independent(inputs[:2000], fields[:2000]), tmp_path)
    gaps = rng.random((1000, 6)) < 0.12
    readings = np.where(gaps, np.nan, inputs[2000:])[:, None]
    band = sensor.predict(readings)
    covered = band.covers(fields[2000:])
    for rows in (gaps[:, 0], gaps.any(axis=1) & ~gaps[:, 0], gaps.sum(axis=1) > 1):
        assert covered[rows & band.has_band].mean() > 0.91
    alone = [sensor.predict(readings[[at]]).upper[0] for at in range(20)]
    np.testing.assert_allclose(alone, band.upper[:20], atol=1e-5)  # single precision

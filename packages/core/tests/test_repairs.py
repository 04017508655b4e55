"""When a sensor that disagreed with the others is believed again, on a simulated pipe."""

import numpy as np
import pytest
from toy_worlds import pipe, record, trained_on

from uq_core.inputs.repairs import since_repair

WINDOW = 12
HOURS = np.arange(400)


@pytest.fixture(scope="module")
def sensor(tmp_path_factory):
    return trained_on(record(*pipe(1500, seed=0), WINDOW), tmp_path_factory.mktemp("pipe"))


def promised(sensor, errors, seed):
    """For each hour, whether its window is within the promise, and the share that it covers."""
    log, field = pipe(len(HOURS), seed, "2021-01-01")
    log["g3"] += errors
    band = sensor.predict(log)
    covered = band.covers(field[WINDOW - 1 :]).mean(axis=1)
    return (np.pad(own, (WINDOW - 1, 0)) for own in (band.within_promise, covered))


@pytest.mark.parametrize("error", [0.6, -0.6])
def test_the_promise_returns_once_the_bad_readings_have_left_the_window(sensor, error):
    waits, covered = [], []
    for seed in range(1, 6):
        within, shares = promised(sensor, error * (HOURS < 300), seed)
        assert not within[150:308].any()
        waits.append(np.argmax(within[300:]))
        covered += list(shares[300:340][within[300:340]])
    assert np.median(waits) <= WINDOW + 1  # the last 50 windows agree only after about 40
    assert np.mean(covered) > 0.94


def test_a_fault_that_lasts_or_keeps_coming_back_is_not_taken_for_repaired(sensor):
    for errors in (0.6, 0.6 * (HOURS % 60 < 40)):
        within, _ = promised(sensor, errors, seed=1)
        assert not within[200:].any()


def test_only_a_sudden_end_of_a_shift_is_a_repair():
    noise = np.random.default_rng(0).normal(0, 0.3, (200, 150))
    sudden, fading = 1.3 * (HOURS[:150] < 130), np.interp(HOURS[:150], [40, 130], [1.3, 0])
    found = np.array([[since_repair(own + e) for own in noise] for e in (sudden, fading, 1)])
    assert np.mean(np.abs(found[0] - 20) <= 2) > 0.9
    assert np.mean(found[1] > 0) < 0.03 and not found[2].any()


def test_one_repair_does_not_clear_another_sensors_fault(sensor):
    log, _ = pipe(len(HOURS), 1, "2021-01-01")
    log["g3"] += 0.8 * (HOURS < 300)
    log["g5"] -= 0.8
    band = sensor.predict(log)
    assert not band.within_promise[150:].any() and "g5" in band.reasons[-80]


def test_gaps_in_place_of_the_bad_readings_bring_the_promise_back_at_once(sensor):
    log, _ = pipe(305, 1, "2021-01-01")
    log.iloc[100:300, 2] += 0.6
    assert not sensor.predict(log).within_promise[-1]
    log.iloc[100:300, 2] = np.nan
    assert sensor.predict(log).within_promise[-1]

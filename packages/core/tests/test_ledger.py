"""The drift multiplier depends on which truths are known, and not on how they came."""

import shutil
import sqlite3
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_worlds import POINTS, X, pipe, record, trained_on

import uq_core as uq
from uq_core.sensor.truths.listing import Listed

LATER = "2021-01-01"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return trained_on(record(*pipe(1500, seed=0), window=1), tmp_path_factory.mktemp("pipe"))


def copy_of(sensor, folder):
    return uq.load(shutil.copytree(sensor.path, Path(tempfile.mkdtemp(dir=folder), "run")))


@pytest.fixture
def sensor(trained, tmp_path):
    return copy_of(trained, tmp_path)


def half(field, side):
    return np.where((X < 0.5) == (side == 0), field, np.nan)


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32 - 1), dated=st.booleans())
def test_any_order_batching_and_correction_gives_the_same_state(trained, seed, dated):
    rng = np.random.default_rng(seed)
    log, field = pipe(10, seed, LATER, roughness=rng.uniform(0.2, 4, 10))
    with tempfile.TemporaryDirectory() as folder:
        whole, pieces = copy_of(trained, folder), copy_of(trained, folder)

        def readings(rows):
            return log.iloc[rows] if dated else log.to_numpy()[rows, None]

        def send(rows, values):
            span = np.arange(rows.min(), rows.max() + 1)
            truth = np.where(np.isin(span, rows)[:, None], values[span], np.nan)
            pieces.update(readings(span), truth)

        for each in (whole, pieces):
            each.predict(readings(np.arange(10)))
        whole.update(readings(np.arange(10)), field)
        send(rng.choice(10, 3), field + rng.uniform(-3, 3))
        deliveries = [
            (rows, half(field, side))
            for side in (0, 1)
            for rows in np.array_split(rng.permutation(10), rng.integers(1, 5))
        ]
        for at in rng.permutation(len(deliveries)):
            send(*deliveries[at])
        # A float32 product rounds by its batch's size. One more miss would move theta by 2.5e-3.
        assert pieces.drift.theta == pytest.approx(whole.drift.theta, abs=1e-4)
        assert replace(pieces.drift, theta=whole.drift.theta) == whole.drift
        assert whole.drift.updates == 10


@pytest.mark.parametrize("calibrator", ["pointwise", "pooled", "functional", "simultaneous"])
def test_the_multiplier_finds_the_true_size_of_the_errors(calibrator, tmp_path):
    dataset = record(*pipe(1500, seed=0), window=1)
    sensor = trained_on(dataset, tmp_path, calibrator=calibrator, alpha=0.1)
    log, field = pipe(400, 1, LATER, roughness=3)
    assert sensor.update(log, field).multiplier == pytest.approx(2.7, rel=0.25)


def test_a_window_counts_once_however_many_probes_it_has(sensor, tmp_path):
    log, _ = pipe(1, 1, LATER)
    times = log.index[0] + pd.to_timedelta(np.arange(30), "min")
    errors = np.where(np.arange(30) < 15, 2.0, 0.0)
    value = sensor.predict(log).mean[0, 4] + errors
    probes = pd.DataFrame({"x": X[4], "value": value}, times)
    singly, before = copy_of(sensor, tmp_path), sensor.drift.theta
    for at in range(30):
        singly.update(log, probes.iloc[[at]])
    assert sensor.update(log, probes).applied == 1
    assert sensor.drift == singly.drift
    assert sensor.drift.theta == pytest.approx(before + 0.1 * (0.5 - 0.05))


def test_running_coverage_is_that_of_the_first_band_of_each_window(sensor):
    log, field = pipe(60, 1, LATER, roughness=3)
    first = sensor.predict(log)
    sensor.update(log[:30], field[:30])
    sensor.predict(log)
    sensor.update(log[30:], field[30:])
    sensor.predict(log)
    assert sensor.drift.recent_coverage == pytest.approx(first.covers(field).mean(), abs=0.002)


def test_the_stated_bound_holds_when_rough_spells_come_late_and_together(sensor):
    rough = np.arange(900) % 150 < 30
    log, field = pipe(900, 2, LATER, roughness=np.where(rough, 5, 0.7))
    plain = copy_of(sensor, sensor.path.parent).predict(log)
    ratios = np.abs(field - plain.mean) / (plain.width / 2 / plain.multiplier)
    issued, covered = [], []
    for start in range(0, 900, 30):  # a band awaits at most 29 earlier truths
        band = sensor.predict(log[start : start + 30])
        issued += band.multipliers
        covered += list(band.covers(field[start : start + 30]))
        sensor.update(log[start : start + 30], field[start : start + 30])
    bound = 0.05 + (np.log(ratios.max()) + 0.1) / (0.1 * 900)
    with sqlite3.connect(sensor.path / "drift.sqlite") as database:
        assert database.execute("SELECT AVG(loss) FROM ledger").fetchone()[0] <= bound
    assert np.mean(ratios > np.exp(0.1 * 29) * np.array(issued)[:, None]) <= bound
    assert sensor.drift.recent_coverage == pytest.approx(np.mean(covered[-100:]), abs=0.003)


@pytest.mark.parametrize("dated", [True, False])
def test_a_narrowing_fades_when_truth_stops_but_a_widening_stays(sensor, tmp_path, dated):
    rest, widened = sensor.drift.multiplier, copy_of(sensor, tmp_path)
    for each, roughness in ((sensor, 0.1), (widened, 3)):
        log, field = pipe(350, 1, LATER, roughness=roughness)
        readings = log if dated else log.to_numpy()[:, None]
        after = each.update(readings[:200], field[:200]).multiplier
        first, *_, last = each.predict(readings[200:]).multipliers
        assert first == pytest.approx(after)
        assert last == pytest.approx(rest if roughness < 1 else after)
        assert after < 0.6 if roughness < 1 else after > 2


def test_half_a_field_does_not_narrow_the_other_half(sensor):
    log, field = pipe(300, 1, LATER, roughness=np.where(np.arange(300) < 100, 3, 0.1))
    widened = sensor.update(log[:100], field[:100]).multiplier
    assert sensor.update(log[100:], half(field[100:], 0)).multiplier == pytest.approx(widened)
    assert sensor.update(log[100:], half(field[100:], 1)).multiplier < widened / 2


def test_a_period_can_be_taken_back(sensor, tmp_path):
    log, field = pipe(72, 1, LATER, roughness=np.repeat([1, 5, 2], 24))
    without, rest = copy_of(sensor, tmp_path), sensor.drift
    sensor.update(log, field)
    for days in (slice(0, 24), slice(48, 72)):
        without.update(log[days], field[days])
    assert sensor.forget("2021-01-02", "2021-01-02") == 24
    assert sensor.drift == without.drift
    assert (sensor.forget(), sensor.drift) == (48, rest)
    with pytest.raises(uq.InputError, match="such as 2024-01-31"):
        sensor.forget("last week")


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda field: field + 273.15, "kelvin"),
        (lambda field: 1.8 * field + 32, "Fahrenheit"),
        (lambda field: np.full_like(field, -9999), "no value"),
        (lambda field: np.where(X == 1, -999, field), "no value"),
        (lambda field: 1000 * field, "units"),
    ],
)
def test_a_slip_in_any_truth_refuses_them_all(sensor, slip, message):
    log, field = pipe(5, 1, LATER)
    field[-1] = slip(field[-1])
    with pytest.raises(uq.InputError, match=message):
        sensor.update(log, field)
    assert sensor.drift.updates == 0


def delete_rows(path):
    with sqlite3.connect(path) as database:
        database.execute("DELETE FROM ledger")


@pytest.mark.parametrize(
    "loss",
    [
        lambda path: path.write_bytes(b""),
        delete_rows,
        Path.unlink,
        lambda path: path.parent.rename(path.parent.with_name("moved")),
    ],
)
def test_a_widening_never_vanishes_silently(sensor, loss):
    log, field = pipe(20, 1, LATER, roughness=4)
    sensor.update(log, field)
    loss(sensor.path / "drift.sqlite")
    with pytest.raises(uq.InputError, match=r"emptied|gone|moved"):
        sensor.predict(log)


def test_a_file_of_format_1_becomes_the_starting_state(sensor):
    log, _ = pipe(3, 1, LATER)
    keys = [str(time) for time in log.index.to_numpy().astype("datetime64[us]")]
    with sqlite3.connect(sensor.path / "drift.sqlite") as database:
        database.executescript(
            "CREATE TABLE issued (id INTEGER PRIMARY KEY AUTOINCREMENT, window TEXT UNIQUE, "
            "theta REAL, updates INT); CREATE TABLE updates (id INTEGER PRIMARY KEY, window TEXT, "
            "truth TEXT, loss REAL, theta REAL, UNIQUE (window, truth))"
        )
        rows = [(keys[0], "a", 1.0, 0.6), (keys[1], "b", 0.5, 0.7)]
        database.executemany("INSERT INTO updates VALUES (NULL, ?, ?, ?, ?)", rows)
    assert vars(sensor.drift) == {"theta": 0.7, "updates": 2, "recent_coverage": 0.25}
    update = sensor.update(log, sensor.predict(log).mean)
    assert (update.applied, update.repeated, sensor.drift.updates) == (1, 2, 3)
    assert sensor.drift.theta == pytest.approx(0.7 - 0.1 * 0.05)


def test_points_that_were_constant_count_once_they_vary(tmp_path):
    log, field = pipe(600, seed=0)
    still = np.where(np.arange(POINTS) < 20, field, 20.0)
    sensor = trained_on(record(log, still, window=1), tmp_path)
    log, field = pipe(20, 1, LATER)
    assert sensor.predict(log).assumed.tolist() == [False] * 20 + [True] * 20
    assert sensor.update(log, np.where(X < 0.5, field, 25.0)).coverage == pytest.approx(
        0.48, abs=0.03
    )


def test_an_update_lists_only_the_truths_that_it_changes(sensor, monkeypatch):
    monkeypatch.setattr("uq_core.sensor.truths.ledger._REMEMBERED_TRUTHS", 100)
    log, field = pipe(130, 1, LATER, roughness=np.linspace(0.5, 3, 130))
    sensor.update(log[:120], field[:120])
    with mock.patch.object(Listed, "_make", wraps=Listed._make) as listing:
        for at in (120, 122, 121):
            sensor.update(log[at : at + 1], field[at : at + 1])
    assert listing.call_count == 1 + 1 + 2
    uq.load(sensor.path).update(log[123:125], field[123:125])
    sensor.update(log[125:126], field[125:126])
    failing = mock.patch("uq_core.sensor.truths.ledger_file.revise", side_effect=KeyboardInterrupt)
    with failing, pytest.raises(KeyboardInterrupt):
        sensor.update(log[126:128], field[126:128] + 1)
    sensor.update(log[128:], field[128:])
    fresh = uq.load(sensor.path)
    assert sensor._ledger.summary().listed == fresh._ledger.summary().listed
    np.testing.assert_array_equal(sensor.predict(log).upper, fresh.predict(log).upper)

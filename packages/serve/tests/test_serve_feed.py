"""What the service keeps, and the conditions that it reports."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import uq_core as uq
from uq_core.sensor import DriftState, read_samples
from uq_serve import clock
from uq_serve.readings.rolling import DatedRows
from uq_serve.readings.store import FILE, Held, Store

DAY = np.timedelta64(1, "D")


def push(client, rows, **more):
    return client.post("/readings", json={"rows": rows} | more).raise_for_status().json()


def conditions(client):
    return [condition["title"] for condition in client.get("/state").json()["conditions"]]


def sensor_state(client, name):
    return next(one for one in client.get("/state").json()["sensors"] if one["name"] == name)


def test_no_reply_prints_the_guarantee_for_a_window_outside_it(client, sensor, rows, test_set):
    promise = push(client, rows(range(7)))["guarantee"]
    assert client.get("/state").json()["guarantee"] == promise
    pushed = push(client, rows([7], INVK=0.1))
    assert not pushed["windows"][0]["within_promise"] and pushed["windows"][0]["has_band"]
    for reply in (
        client.post("/predict", json={}),
        client.get("/state"),
        client.get("/maps?limit=1"),
    ):
        assert "95%" not in reply.text and "95%" not in pushed["guarantee"]
    assert "0 under, 703 undecided" in client.get("/maps?limit=1").json()["pictures"][2]["caption"]
    both = client.post("/predict", json={"rows": rows(range(7)) + rows([7], INVK=0.1)}).json()
    assert [window["within_promise"] for window in both["windows"]] == [True, False]
    assert both["guarantee"].startswith("NO GUARANTEE for 1 of the 2")

    push(client, rows([7], INVK=None))  # what the page advises
    assert conditions(client) == ["degraded"] and client.get("/state").json()["guarantee"]


def test_assumed_points_are_marked_and_a_run_without_dates_keeps_its_alarm(serve, plate):
    window = read_samples(plate.path, plate.layout, "test").inputs[:2].copy()
    client, edge = serve(plate), plate.layout.geometry.coordinates[:, 0] == 0
    reply = client.post("/predict", json={"readings": window.tolist()}).json()
    assert reply["assumed"] == np.column_stack([edge, edge]).tolist()
    assert reply["assumed_values"] == 8 and conditions(client) == []
    assert "assumes" in client.get("/place?at=0,1").json()["note"]
    window[1, :, 1] *= 1.5
    client.post("/predict", json={"readings": window.tolist(), "show": False})
    assert conditions(client) == []
    client.post("/predict", json={"readings": window.tolist()})
    state = serve(uq.load(plate.path)).get("/state").json()
    assert state["conditions"][0]["name"] == "outside the promise" and state["guarantee"] is None


def test_repeats_are_counted_from_the_start_of_the_held_record(trained, test_set):
    values = test_set.inputs[:40, -1].astype(np.float64)
    values[10:, 3] = values[10, 3]
    record = DatedRows.of(trained, Held(test_set.times[:40].astype("M8[us]"), values))
    assert record.log().at(-1).repeats[0, 3] == 29
    assert record.at(record.times[30]).repeats[0, 3] == 20


@pytest.mark.slow
def test_a_frozen_logger_is_noticed_even_with_windows_of_one_step(serve, tmp_path, rows):
    options = {"preset": "quick", "options": {"window": 1}, "out": tmp_path / "run"}
    client, (frozen,) = serve(uq.run("pod", "dose", **options)), rows([3])
    assert push(client, rows(range(4)))["windows"][0]["within_promise"]
    for row in rows(range(4, 14)):
        (window,) = push(client, [frozen | {"time": row["time"]}])["windows"]
    assert not window["within_promise"] and "frozen" in window["reason"]


def test_a_restart_keeps_the_alarm_the_age_and_the_windows_that_await_truth(
    serve, sensor, rows, scraped
):
    first = serve(sensor)
    push(first, rows(range(9)) + rows([9, 10], INVK=0.1))
    before, issued = (
        first.get("/state").json(),
        scraped(first)["uq_latest_issued_timestamp_seconds",],
    )
    first.stop()
    second = serve(uq.load(sensor.path))
    metrics = scraped(second)
    assert (
        metrics["uq_condition", "outside the promise"] == metrics["uq_sensor_faulty", "INVK"] == 1
    )
    assert metrics["uq_latest_issued_timestamp_seconds",] == issued and not metrics["uq_well",]
    after = second.get("/state").json()
    assert all(after[key] == before[key] for key in ("conditions", "sensors", "latest"))
    truth = {"time": rows([7])[0]["time"], "points": [[0, 0]], "values": [0.03]}
    assert second.post("/truth", json=truth).json()["outcome"] == "applied"


@settings(max_examples=15)
@given(st.lists(st.dictionaries(st.integers(-3, 6), st.floats(), min_size=1), max_size=5))
def test_a_new_process_finds_exactly_what_was_last_saved(tmp_path_factory, versions):
    path = tmp_path_factory.mktemp("store") / FILE
    store = Store(path, "run", 1)
    for version in versions:
        times = sorted(version)
        held = Held(np.array(times, "M8[us]"), np.array([[version[t]] for t in times]), clock.now())
        store.save(held)
        np.testing.assert_equal(vars(Store(path, "run", 1).load()), vars(held))


def test_the_store_does_not_grow_with_the_feed(tmp_path):
    store, sizes = Store(tmp_path / FILE, "run", 12), []
    for start in range(0, 20_000, 250):
        times = np.arange(start, start + 1000).astype("M8[us]")
        store.save(Held(times, np.ones((1000, 12)), clock.now()))
        sizes.append(store.path.stat().st_size)
    assert max(sizes) < 1.3 * sizes[0]


def test_two_services_of_one_run_share_its_readings(serve, sensor, rows):
    one, other = serve(sensor), serve(uq.load(sensor.path))
    for day in range(7):
        reply = push(other if day % 2 else one, rows([day]))
    assert reply["held_rows"] == 7 and conditions(other) == []


def test_another_runs_readings_are_put_aside(serve, sensor, plate, rows):
    window = read_samples(plate.path, plate.layout, "test").inputs[:1]
    serve(plate).post("/predict", json={"readings": window.tolist()})
    shutil.copy(plate.path / FILE, sensor.path)
    client = serve(sensor)
    assert "another run" in client.get("/state").json()["conditions"][0]["advice"]
    assert push(client, rows([0]))["held_rows"] == 1
    assert (sensor.path / f"{FILE}.previous").read_bytes() == (plate.path / FILE).read_bytes()


@pytest.mark.parametrize("trouble", ["--store", "damaged"])
def test_without_a_usable_store_it_predicts_and_acknowledges_nothing(
    serve, sensor, rows, tmp_path, trouble
):
    (tmp_path / FILE).write_text("not a database" * 100)
    client = serve(sensor, store=tmp_path / (FILE if trouble == "damaged" else f"absent/{FILE}"))
    reply = client.post("/readings", json={"rows": rows(range(7))})
    assert reply.status_code == 503 and trouble in reply.text and str(tmp_path) not in reply.text
    assert client.post("/predict", json={}).status_code in (409, 503)
    assert client.post("/predict", json={"rows": rows(range(7))}).is_success


def test_a_deleted_store_is_written_whole_again(client, sensor, rows):
    push(client, rows(range(7)))
    (sensor.path / FILE).unlink()
    push(client, rows([7]))
    with closing(sqlite3.connect(sensor.path / FILE)) as database:
        assert database.execute("SELECT COUNT(*) FROM readings").fetchone() == (8,)


def test_only_a_new_reading_ends_a_silence(client, rows, scraped, monkeypatch):
    push(client, rows(range(7)))
    start, issued = clock.now(), scraped(client)["uq_latest_issued_timestamp_seconds",]
    monkeypatch.setattr(clock, "now", lambda: start + DAY)
    assert conditions(client) == [] and scraped(client)["uq_well",] == 1
    monkeypatch.setattr(clock, "now", lambda: start + 3 * DAY)
    push(client, rows([6]))
    push(client, rows(range(7)), restart=True)
    client.post("/predict", json={"rows": rows(range(50, 57))})
    metrics = scraped(client)
    assert metrics["uq_latest_issued_timestamp_seconds",] == issued
    assert (metrics["uq_well",], metrics["uq_condition", "silent"]) == (0, 1)
    push(client, rows([7]))
    assert conditions(client) == []


def test_a_question_about_another_date_never_takes_over_the_page(client, rows):
    client.post("/predict", json={"rows": rows(range(7))}).raise_for_status()
    assert conditions(client) == ["waiting"]


@pytest.mark.parametrize("truths", [1, 5, 30, 100])
def test_a_sound_band_raises_a_coverage_alarm_under_once_in_a_hundred(truths):
    def chance_of(coverage, target, truths):
        return DriftState(0, truths, coverage).chance(target)

    missed = np.arange(truths + 1)
    chances = np.array([chance_of(1 - count / truths, 0.95, truths) for count in missed])
    assert np.all(stats.binom.sf(missed - 1, truths, 0.05) <= chances * (1 + 1e-9))
    assert chance_of(0.14, 0.95, truths) < (0.2 if truths < 3 else 0.01)


def test_a_faulty_sensor_is_followed_from_its_fault_to_its_repair(client, rows):
    push(client, rows(range(8)) + rows(range(8, 11), OULU=0.5))
    state, true = sensor_state(client, "OULU"), rows([10])[0]["values"]["OULU"]
    assert (state["state"], state["since"]) == ("set aside", rows([8])[0]["time"])
    assert state["reading"] == true / 2 and state["expected"] == pytest.approx(true, rel=0.02)
    push(client, rows([11, 12]))
    state = sensor_state(client, "OULU")
    assert state["state"] == "recovering" and "2 of the window's 7" in state["detail"]
    push(client, rows(range(13, 18)))
    state = sensor_state(client, "OULU")
    assert (state["state"], state["since"]) == ("sound again", rows([17])[0]["time"])
    assert conditions(client) == []


def test_sensors_that_report_one_by_one_never_blank_the_map(client, rows):
    push(client, rows(range(7)))
    (row,) = rows([7])
    pairs, seen = list(row["values"].items()), []
    for some in (pairs[:1], pairs[1:2], pairs[2:8], pairs[8:]):
        push(client, [row | {"values": dict(some)}])
        assert client.get("/state").json()["latest"]["windows"][0]["has_band"]
        seen += conditions(client)
    assert seen == ["step incomplete", "step incomplete", "degraded"]
    push(client, [rows([day])[0] | {"values": dict(pairs[:1])} for day in (8, 9)])
    assert conditions(client) == ["no band"]


def test_a_places_history_is_the_librarys_band_and_colour_scales_hold_still(
    client, sensor, rows, test_set
):
    push(client, rows(range(10)))
    before = client.get("/maps").json()["pictures"]
    place = client.get("/place?at=61, 24").json()
    assert place["coordinates"] == [60, 20] and len(place["history"]) == 10
    expected = sensor.predict(test_set.inputs[6:10], at=[[60, 20]])
    for part in ("mean", "lower", "upper"):
        values = [value[part] for value in place["history"][6:]]
        np.testing.assert_allclose(values, getattr(expected, part)[:, 0], rtol=1e-6)
    clicked = client.get("/place", params=dict(zip(("across", "down"), place["spot"], strict=True)))
    assert clicked.json() == place
    assert "such as" in client.get("/place?at=north").json()["error"]
    push(client, rows(range(1000, 1007)), restart=True)
    after = client.get("/maps").json()["pictures"]
    assert [one["scale"] for one in after] == [one["scale"] for one in before]
    assert after[0]["caption"] != before[0]["caption"]


@pytest.mark.slow
def test_readings_outlast_a_new_calibration_and_a_slim_run_has_scales_too(serve, sensor, rows):
    push(serve(sensor), rows(range(7)))
    slim = uq.recalibrate(sensor.path, alpha=0.1, slim=True, out=sensor.path, overwrite=True)
    client = serve(slim)
    assert conditions(client) == []
    low, high = client.get("/maps").json()["pictures"][0]["scale"]
    mean = np.array(client.post("/predict", json={}).json()["mean"])
    assert low < mean.min() < mean.max() < high < 2 * mean.max()

"""What a plant sends, on its way to the feed's rows. No broker or server takes part."""

import json
from datetime import UTC, datetime, timedelta
from math import nan

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import uq_core as uq
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories
from uq_serve import clock
from uq_serve.limits import Limits
from uq_serve.monitoring.link import Link
from uq_serve.plant import connection
from uq_serve.plant.credentials import Credentials
from uq_serve.plant.mqtt.payloads import LARGEST_PAYLOAD, readings_in
from uq_serve.plant.relay import Relay
from uq_serve.plant.settings import Plant
from uq_serve.plant.tags import Reading, Tag, read_tags
from uq_serve.service import Service
from uq_serve.web.app import create_app

KIND = Histories((Quantity("A", "degC"), Quantity("B", "degC")), 3)
ARRIVED, STATED = 1_800_000_000_000_000, 1_700_000_000_000_000
SECOND = 10**6


def read(payload, arrived=ARRIVED, **row):
    """The times and values in a payload, and the reasons for what was left out."""
    link = Link("source", "mqtt://127.0.0.1")
    payload = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    found = readings_in(payload, [Tag("a", 0, KIND.channels[0], **row)], arrived, link)
    return [own[1:] for own in found], [why for why, n in link.state().rejected.items() if n]


@pytest.mark.parametrize(
    ("payload", "row", "time"),
    [
        (b"21.5", {}, ARRIVED),
        (b" +021.50\r\n\0", {}, ARRIVED),
        ("21.5", {}, ARRIVED),
        (70.7, {"units": "degF"}, ARRIVED),
        ({"value": 294.65, "unit": "K"}, {}, ARRIVED),
        (
            {"Value": "21.5", "Timestamp": "2023-11-14T23:13:20+01:00", "Quality": "Good"},
            {},
            STATED,
        ),
        ({"v": 21.5, "t": 1_700_000_000_000, "q": 192}, {}, STATED),
        ([{"value": 21.5, "ts": 1_700_000_000, "quality": 0}], {"good": ("0",)}, STATED),
        ({"time": 1.7e18, "T": 21.5, "Q": 3}, {"field": "T"}, STATED),
        ({"ts": "1700000000", "data": {"t": 21.5}}, {"field": "data.t"}, STATED),
        (
            {"timestamp": 5, "values": [{"id": "x", "v": 1}, {"id": "a.b", "v": 21.5, "t": 1.7e9}]},
            {"field": "values.a.b"},
            STATED,
        ),
    ],
)
def test_payloads_are_read_as_plants_send_them(payload, row, time):
    assert read(payload, **row) == ([(time, pytest.approx(21.5))], [])


@pytest.mark.parametrize(
    ("payload", "reasons"),
    [
        *(({"v": 1, "q": mark}, ["bad quality"]) for mark in (False, "Uncertain", 0, 24, None, [])),
        *(({"value": value}, ["unreadable"]) for value in ("off", 1e31, {"a": 1})),
        ({"value": 1, "valid": False, "quality": "Good"}, ["bad quality"]),
        ({"value": 1, "unit": "kg"}, ["unreadable"]),
        ([1, 2], ["unreadable"]),
        (b"inf", ["unreadable"]),
        (b"NaN", []),
        ({"value": None}, []),
        (-9999, []),
    ],
)
def test_a_value_that_cannot_be_trusted_is_a_gap(payload, reasons):
    np.testing.assert_equal(read(payload, no_value=-9999), ([(ARRIVED, nan)], reasons))


@pytest.mark.parametrize(
    "payload",
    [
        *(b"", b"21,5", b"\xff\xfe", b"[" * 5000, b"1" + b" " * LARGEST_PAYLOAD, {"other": 1}),
        *({"value": 1, "time": time} for time in ("2024-01-31T12:00:00", 12, None, "01/02/2024")),
    ],
    ids=range(10),
)
def test_a_message_with_no_sure_meaning_gives_no_reading(payload):
    assert read(payload) == ([], ["unreadable"])


def test_a_value_that_may_have_waited_needs_its_own_time():
    assert read(21.5, arrived=None) == ([], ["no time"])
    assert read({"v": 21.5, "t": 1.7e9}, arrived=None) == ([(STATED, 21.5)], [])


KEYS = st.sampled_from(["value", "time", "quality", "unit", "id", "a"])
SCALARS = st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5)


@settings(max_examples=60)
@given(st.recursive(SCALARS, lambda own: st.lists(own) | st.dictionaries(KEYS, own), max_leaves=6))
def test_any_json_gives_a_reading_or_is_counted(content):
    for field in ("", "a"):
        found, reasons = read(content, field=field)
        assert found or reasons
        assert not any(np.isinf(value) for _, value in found)


def test_a_spreadsheets_table_of_tags_is_read(tmp_path):
    text = "Tags of the oven\n\nSensor;Tag;Units;Good;Note\n"
    text += "b;1001;°F;0.0;new\n;;;;\n;spare;K;;\nA;oven/a;;;\n"
    (tmp_path / "tags.csv").write_text(text, encoding="utf-8-sig")
    found = [(t.name, t.at, t.units, t.good) for t in read_tags(tmp_path / "tags.csv", KIND)]
    assert found == [("1001", 1, "°F", ("0",)), ("oven/a", 0, "", ())]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("tag,sensor,Einheit\na,A,K", "no column unit"),
        ("tag,sensor,unit\na,A,kg", "A is declared in 'kg'"),
        ("tag,sensor,unit\na,C,K", "'C', but the run has only A, B"),
        ("tag,sensor,unit\na,A,K\nb,A,K", "several rows for A"),
        ("tag,sensor,unit\na,A,K\na,B,K", "A and B both read a"),
        ("tag,sensor,unit\na,A,K\n,B,K", "no tag for B"),
    ],
)
def test_a_wrong_table_of_tags_is_explained(tmp_path, text, words):
    (tmp_path / "tags.csv").write_text(text)
    with pytest.raises(uq.InputError, match=words):
        read_tags(tmp_path / "tags.csv", KIND)


def test_credentials_come_from_a_file_or_the_environment_and_are_never_shown(tmp_path, monkeypatch):
    monkeypatch.setenv("UQ_MQTT_USERNAME", "operator")
    monkeypatch.setenv("UQ_MQTT_PASSWORD", "outranked")
    file = tmp_path / "plant.env"
    file.write_bytes(b'# the oven\r\nUQ_MQTT_PASSWORD = "se=cret# "\r\nUQ_MQTT_TRUST=ca.pem\r\n')
    found = Credentials.read("mqtt", file)
    assert found == Credentials("operator", "se=cret# ", tmp_path / "ca.pem")
    assert "cret" not in repr(found) and Credentials.read("opcua", file) == Credentials()
    file.write_text("se=cret")
    with pytest.raises(uq.InputError, match="Line 1") as error:
        Credentials.read("mqtt", file)
    assert "cret" not in str(error.value).replace(str(file), "")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"source": "mqtt://me:hunter2@127.0.0.1"}, "plain address"),
        ({"source": "mqtt://127.0.0.1?password=hunter2"}, "plain address"),
        ({"source": "mqtt://me:hunter2"}, "must have the form"),
        ({"source": "http://127.0.0.1"}, "must have the form"),
        ({"source": "mqtt://127.0.0.1", "tags": None}, "needs --tags"),
        ({}, "needs --source"),
        ({"tags": None, "quantities": ("peak",)}, "needs --publish"),
        ({"source": "mqtt://127.0.0.1"}, r"paho\. Run pip install \"\.\[mqtt\]"),
        ({"source": "opc.tcp://127.0.0.1"}, r"asyncua\. Run pip install \"\.\[opcua\]"),
    ],
)
def test_wrong_flags_and_absent_extras_are_explained(simulated, monkeypatch, flags, words):
    monkeypatch.setattr(connection, "find_spec", lambda library: None)
    with pytest.raises(uq.InputError, match=words) as error:
        create_app(simulated(), plant=Plant(**{"tags": "tags.csv"} | flags))
    assert "hunter2" not in str(error.value)


class Relayed:
    """A service whose inbox is filled and emptied by hand."""

    def __init__(self, sensor, **limits):
        self.service = Service(sensor, Limits(**limits), connected=True)
        self.link = Link("source", "mqtt://127.0.0.1")
        self.relay = Relay(self.service, self.link)

    def send(self, readings):
        self.relay.inbox.add(readings)
        self.relay.pass_on(self.relay.inbox.changes(settle_seconds=0))
        return self.service.feed.dated_rows().table()

    @property
    def reason(self):
        return self.service.feed.shown.band.reasons[0]


def readings_of(log):
    times = log.index.as_unit("us").asi8.tolist()
    rows = zip(times, log.to_numpy().tolist(), strict=True)
    return [Reading(at, time, value) for time, row in rows for at, value in enumerate(row)]


def test_late_repeated_and_unordered_readings_make_the_same_rows(simulated, bar_log):
    log, _ = bar_log(12)
    plant, readings = Relayed(simulated()), 2 * readings_of(log)
    for part in np.array_split(np.random.default_rng(0).permutation(len(readings)), 6):
        table = plant.send([readings[at] for at in part])
    pd.testing.assert_frame_equal(table, log, check_freq=False)
    assert plant.reason == "" and plant.relay.inbox.changes(0) == []


def test_a_reading_stands_for_a_quarter_of_a_step_and_a_bad_one_ends_that(simulated):
    plant, now = Relayed(simulated()), clock.microseconds()
    ages = [(0, 0, 60), (1, 29, 61), (2, 31, 62), (3, 20, 63), (3, 10, nan)]
    table = plant.send([Reading(at, now - age * SECOND, value) for at, age, value in ages])
    np.testing.assert_array_equal(table.iloc[-1], [60, 61, nan, nan])


def test_a_backlog_is_no_sign_of_a_live_plant(simulated, bar_log):
    log, _ = bar_log(8)
    plant = Relayed(simulated())
    plant.send(readings_of(log[:5]))
    assert "does not show the present" in plant.reason
    plant.send(readings_of(log[5:]))
    assert plant.reason == ""


def test_absurd_times_are_counted_and_a_fast_clock_only_waits(simulated, bar_log, monkeypatch):
    log, _ = bar_log(4)
    plant, now = Relayed(simulated(), keep=10), clock.microseconds()
    odd = [Reading(0, now + seconds * SECOND, 60.0) for seconds in (-86_400, 3600, 100)]
    assert len(plant.send(readings_of(log) + odd)) == 4
    rejected = plant.link.state().rejected
    assert (rejected["too old"], rejected["in the future"]) == (1, 1)
    monkeypatch.setattr(clock, "now", lambda: np.datetime64(now + 101 * SECOND, "us"))
    assert len(plant.send([])) == 5


def test_readings_outlast_a_kill_before_they_became_rows(simulated, bar_log):
    sensor, (log, _) = simulated(), bar_log(4)
    Relayed(sensor).relay.inbox.add(readings_of(log))
    np.testing.assert_array_equal(Relayed(sensor).send([]), log)


def test_the_store_does_not_grow_with_a_fast_source(simulated):
    plant, sizes = Relayed(simulated(), keep=2), []
    start = clock.microseconds() - 3600 * SECOND
    for turn in range(10):
        times = start + 360 * SECOND * turn + np.arange(0, 360 * SECOND, SECOND // 20)
        table = plant.send([Reading(0, time, 60.0) for time in times.tolist()])
        sizes.append(plant.service.feed.store.path.stat().st_size)
    assert max(sizes) < 1.2 * sizes[3] and len(table) <= 101


def test_a_dated_runs_steps_are_predicts_means_and_a_hole_is_a_gap(sensor):
    hours = pd.date_range("2024-01-01", periods=8 * 24 + 5, freq="h", unit="us")
    noise = np.random.default_rng(0).normal(1, 1e-3, (len(hours), 12))
    log = pd.DataFrame(sensor.median_readings * noise, hours, sensor.sensors)
    log.iloc[100:106, 2] = nan
    plant = Relayed(sensor)
    for part in (log[:1], log[1:3], log[110:], log[3:110]):
        table = plant.send(readings_of(part))
    expected = sensor.query(log[: 8 * 24])
    assert table.index[-1] == expected.times[-1], "the day that is still being logged has no row"
    means = np.where(expected.partial, nan, expected.inputs)
    np.testing.assert_allclose(table[1:], means[-1])
    assert np.isnan(table.iloc[4, 2])


def test_a_dated_runs_own_rows_count_at_once(sensor, test_set):
    log = pd.DataFrame(test_set.inputs[:4, -1].astype(float), test_set.times[:4].astype("M8[us]"))
    log.iloc[3] = nan
    plant = Relayed(sensor)
    for day in range(4):
        np.testing.assert_array_equal(plant.send(readings_of(log[day : day + 1])), log[: day + 1])


def test_an_opc_ua_value_is_present_while_it_is_good_and_the_plant_is_alive():
    ua = pytest.importorskip("asyncua").ua
    from uq_serve.plant.opcua.sampling import Sampler

    link, start = Link("source", "opc.tcp://127.0.0.1"), datetime(2001, 1, 1, tzinfo=UTC)
    tags = [Tag(sensor.name, at, sensor) for at, sensor in enumerate(KIND.channels)]
    sampler = Sampler(tags, 8 * SECOND, SECOND, None, link)

    def poll(second, *changed, status=ua.StatusCodes.Good):
        """The server's clock is decades out, which must not matter."""
        stamps = [start + timedelta(seconds=own) for own in changed]
        code = ua.StatusCode(status)
        values = [ua.DataValue(ua.Variant(5.0), code, SourceTimestamp=own) for own in stamps]
        found = sampler.readings(values, start + timedelta(seconds=second), second * SECOND)
        return [(own.sensor, own.microseconds // SECOND, own.value) for own in found]

    assert poll(100, 0, 0) == [] and "has changed" in link.state().trouble
    assert poll(101, 101, 0) == [(0, 101, 5), (1, 101, 5)] and not link.state().trouble
    assert poll(102, 101, 50) == [(1, 50, 5), (0, 102, 5)], "a late value keeps its own time"
    assert poll(103, 101, 50) == [(0, 103, 5)], "and does not stand for the present"
    assert poll(104, 101, 104) == [(0, 104, 5), (1, 104, 5)]
    gaps = poll(105, 105, 105, status=ua.StatusCodes.UncertainLastUsableValue)
    np.testing.assert_equal(gaps, [(0, 105, nan), (1, 105, nan)])
    np.testing.assert_equal(poll(123, 105, 105), [(0, 123, nan), (1, 123, nan)])

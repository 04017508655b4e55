"""The rolling window, against the windows that its readings were taken from."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import uq_core as uq
from uq_core.data.layout import Step
from uq_serve.limits import Refusal
from uq_serve.messages.bodies import Row
from uq_serve.readings.rolling import DatedRows

START = np.datetime64("2024-01-01", "us")
NOW = np.datetime64("2024-06-01", "us")
HOUR, DAY = np.timedelta64(1, "h"), np.timedelta64(24, "h")


@pytest.fixture(scope="module")
def days(trained):
    """(days, sensors) of plausible readings, no two days alike."""
    return trained.median_readings * (1 + 1e-4 * np.arange(60)[:, None])


def push(record, times, values, *, now=NOW, keep=10, units="", restart=False):
    rows = [
        Row.model_construct(time=time, values=dict(zip(record.sensor.sensors, row, strict=True)))
        for time, row in zip(times, values, strict=True)
    ]
    return record.pushed(rows, units, keep, now, restart)


def daily(record, days, numbers, **options):
    numbers = np.array(numbers)
    return push(record, START + numbers * DAY, days[numbers], **options)


@settings(max_examples=15)
@given(order=st.permutations(range(7)), lost=st.sets(st.integers(0, 5)))
def test_days_in_any_order_make_one_window_with_gaps_where_days_are_lost(
    trained, days, order, lost
):
    record = DatedRows.of(trained)
    for day in [day for day in order + order[:2] if day not in lost]:
        record = daily(record, days, [day])
    expected = days[:7].copy()
    expected[list(lost)] = np.nan
    np.testing.assert_array_equal(record.log().at(-1).inputs, [expected])
    assert record.log().at(-1).times == [START + 6 * DAY]


def test_hours_are_averaged_and_a_day_counts_once_it_is_whole(trained, days):
    hours = np.arange(8 * 24)
    values = days[hours // 24] + 0.01 * (-1) ** hours[:, None]
    for count, last in ((7 * 24 + 1, 6), (7 * 24 + 12, 6), (7 * 24 + 23, 6), (8 * 24, 7)):
        record = push(DatedRows.of(trained), START + hours[:count] * HOUR, values[:count])
        np.testing.assert_allclose(record.log().at(-1).inputs, [days[last - 6 : last + 1]])
        np.testing.assert_allclose(record.at(START + 6 * DAY + 23 * HOUR).inputs, [days[:7]])


@pytest.mark.parametrize("silence", [None, 0.0])
def test_a_day_on_which_every_sensor_is_dead_is_not_hidden_behind_the_last(trained, days, silence):
    record = push(daily(DatedRows.of(trained), days, range(7)), [START + 7 * DAY], [[silence] * 12])
    assert record.log().at(-1).times == [START + 7 * DAY]
    assert np.isnan(record.log().at(-1).inputs[0, -1]).all()


def test_a_later_value_corrects_only_its_own_sensor_in_its_own_units(trained, days):
    row = Row(time="2024-01-07T02:00:00+02:00", values={"OULU": 6300.0, "ATHN": None})
    record = daily(DatedRows.of(trained), days, range(7)).pushed([row], "counts/min", 10, NOW)
    expected = days[6].copy()
    expected[[0, 4]] = np.nan, 105
    np.testing.assert_allclose(record.log().at(-1).inputs[0, -1], expected)


def test_a_row_stamped_late_in_its_day_still_finds_its_own_window(trained, days):
    times = START + np.arange(9) * DAY + 18 * HOUR
    record = push(DatedRows.of(trained), times, days[:9])
    np.testing.assert_array_equal(record.at(times[7]).inputs, [days[1:8]])
    np.testing.assert_array_equal(record.at(record.log().at(-1).times[0]).inputs, [days[2:9]])


def test_months_make_windows_too(trained, days):
    sensor = uq.load(trained.path)
    sensor.layout = replace(sensor.layout, inputs=replace(sensor.layout.inputs, step=Step(0, 1)))
    months = np.arange("2023-01", "2023-10", dtype="M8[M]").astype("M8[us]")
    record = push(DatedRows.of(sensor), months + 14 * DAY, days[:9])
    np.testing.assert_array_equal(record.log().at(-1).inputs, [days[2:9]])
    np.testing.assert_array_equal(record.at(months[6]).inputs, [days[:7]])


@pytest.mark.parametrize("typo", ["2042-01-08", "2024-04-08", "2014-01-08"])
@pytest.mark.parametrize("held", [7, 0])
def test_a_mistyped_time_is_refused_even_among_good_rows(trained, days, typo, held):
    record = daily(DatedRows.of(trained), days, range(held)) if held else DatedRows.of(trained)
    with pytest.raises(Refusal, match=typo):
        push(record, [START + 7 * DAY, np.datetime64(typo, "us")], days[7:9])
    assert len(daily(record, days, [7]).times) == held + 1


def test_a_feed_comes_back_after_a_real_silence_or_a_restart(trained, days):
    record = daily(DatedRows.of(trained), days, range(7))
    assert daily(record, days, [40], now=NOW + 34 * DAY).log().at(-1).times == [START + 40 * DAY]
    future = np.datetime64("2100-01-01", "us")
    record = push(record, [future], days[:1], restart=True)
    assert list(push(record, [future + DAY], days[:1]).times) == [future, future + DAY]


def test_old_rows_are_let_go_and_their_windows_are_refused_not_emptied(trained, days):
    record = DatedRows.of(trained)
    for day in range(60):
        record = daily(record, days, [day])
    assert len(record.times) == 18
    np.testing.assert_array_equal(record.at(START + 49 * DAY).inputs, [days[43:50]])
    for day in (47, 10, 60):
        with pytest.raises(Refusal, match="No pushed window"):
            record.at(START + day * DAY)


def test_fine_readings_never_outgrow_the_bound_on_memory(trained, days, monkeypatch):
    monkeypatch.setattr("uq_serve.readings.rolling.MOST_HELD_VALUES", 12 * 240)
    hours = np.arange(15 * 24)
    record = push(DatedRows.of(trained), START + hours * HOUR, days[hours // 24])
    assert len(record.times) == 240
    np.testing.assert_allclose(record.log().at(-1).inputs, [days[8:15]])
    with pytest.raises(uq.InputError, match="Average the readings"):
        push(record, record.times[-1] + np.arange(60) * np.timedelta64(1, "m"), days)

"""Given the same history, the form in which it came changes nothing."""

import sqlite3
import struct
from contextlib import closing

import numpy as np
import pandas as pd

import uq_core as uq

from ..features import ZONES
from ..interfaces import predict, saved
from ..registry import Registry, pick
from ..writing import CONTROL, in_local_time
from .base import SPELL_CHECKS, require, require_same

DISGUISES = Registry()
# For the run's units: others, with the factor and the offset that lead to them.
_OTHER_UNITS = {
    "degC": [("K", 1, 273.15), ("degF", 1.8, 32), ("degree_Celsius", 1, 0), ("°C", 1, 0)],
    "m3/d": [("bbl/d", 1 / 0.158987294928, 0), ("m3 h-1", 1 / 24, 0), ("L/s", 1 / 86.4, 0)],
    "kPa": [("bar", 0.01, 0), ("hPa", 10, 0), ("N m-2", 1000, 0)],
}
# A label that has two meanings may be refused, but must never be misread.
_MAY_BE_REFUSED = ("local_midnights", "newest_first_in_local_time", "bbl/d")


def _units(world) -> str:
    return "degC" if world.placed else world.sensor_units


def _measured(log) -> list[str]:
    return [name for name in log if not name.startswith(CONTROL)]


def _clear_zone(log, zones, rng) -> str:
    """A zone in which the log shows any repeated hour both times, since once would be ambiguous."""
    zone = pick(rng, zones)
    local = in_local_time(log, zone).index
    ambiguous = local.tz_localize(zone, ambiguous="NaT").isna()
    return "Etc/GMT+5" if (ambiguous & ~local.duplicated(keep=False)).any() else zone


@DISGUISES.add()
def shuffled_rows_and_columns(world, log, rng):
    return log.iloc[rng.permutation(len(log)), rng.permutation(log.shape[1])]


@DISGUISES.add(_units, weight=lambda world: 2 if world.placed else 5)
def other_units(world, log, rng):
    log = log.copy()
    for name in _measured(log):
        units, factor, offset = pick(rng, _OTHER_UNITS[_units(world)])
        log[f"{name} [{units}]"] = factor * log.pop(name) + offset
    return log


@DISGUISES.add()
def zone_in_the_index(world, log, rng):
    return log.tz_localize("UTC").tz_convert(pick(rng, ZONES))


@DISGUISES.add(weight=2)
def zone_in_the_header(world, log, rng):
    return in_local_time(log, _clear_zone(log, ZONES, rng))


@DISGUISES.add(lambda world: world.step == "h", weight=2)
def newest_first_in_local_time(world, log, rng):
    return in_local_time(log, _clear_zone(log, ZONES[:2], rng))[::-1]


@DISGUISES.add(lambda world: world.step == "MS" and not world.fine_step, weight=8)
def local_midnights(world, log, rng):
    return log.tz_localize(pick(rng, ZONES))


@DISGUISES.add(lambda world: world.missing is not None)
def marked_gaps(world, log, rng):
    return log.fillna(world.missing)


@DISGUISES.add(lambda world: "p" not in world.names)
def other_case(world, log, rng):
    return log.rename(columns=str.swapcase)


@DISGUISES.add(lambda world: not world.fine_step)
def long_table(world, log, rng):
    return log.melt(var_name="sensor", ignore_index=False)


@DISGUISES.add(lambda world: not world.fine_step, weight=2)
def a_historian_s_export(world, log, rng):
    """Each gap is a plausible number that is marked as bad."""
    name, good, bad = pick(rng, [("Quality", "Good", "Bad"), ("OPCQuality", 192, 24)])
    rows = log.melt(var_name="TagName", value_name="Value", ignore_index=False)
    absent = rows.Value.isna() | (rows.Value == world.missing)
    rows[name] = np.where(absent, bad, good)
    return rows.assign(Value=rows.Value.mask(absent, 1.0))


@DISGUISES.add(lambda world: world.step == "h")
def times_as_numbers(world, log, rng):
    spellings = {
        "timestamp": log.index.as_unit("ms").asi8,
        "MESS_DATUM": log.index.strftime("%Y%m%d%H%M%S").astype("int64"),
    }
    name = pick(rng, list(spellings))
    return log.set_axis(pd.Index(spellings[name], name=name))


@SPELL_CHECKS.add(lambda play: play.world.dated, weight=0.7)
def the_form_of_a_log_changes_nothing(play, rng):
    disguise = DISGUISES.one(rng, play.world)
    log = disguise(play.world, play.readings, rng)
    what = f"{disguise.name} ({log.index.name}, {', '.join(log.columns)})"
    try:
        theirs = predict(play.sensor, saved(play.sensor, log) if rng.random() < 0.5 else log)
    except uq.InputError:
        if any(label in what for label in _MAY_BE_REFUSED):
            return
        raise
    require_same(play.settled, theirs, what)


@SPELL_CHECKS.add(lambda play: play.world.dated and len(play.world.sites) > 2, weight=0.15)
def an_absent_column_is_a_dead_sensor(play, rng):
    name = pick(rng, _measured(play.readings)[:2])
    dead = predict(play.sensor, play.readings.assign(**{name: np.nan}))
    try:
        absent = predict(play.sensor, play.readings.drop(columns=name))
    except uq.InputError:
        if name.swapcase() in play.readings:
            return
        raise
    require_same(dead, absent, f"an empty and an absent column {name}")


@SPELL_CHECKS.add(lambda play: play.world.dated, weight=0.25)
def batches_change_nothing(play, rng):
    """A log that ends earlier gives its windows the same history."""
    windows = play.spell.judged[: rng.integers(1, len(play.spell.judged))]
    times = play.timeline.times[windows.start : windows.stop]
    times = times[play.settled.at(times).status != ""]  # a long empty stretch is left out
    batch = predict(play.sensor, play.timeline.table(windows, play.spell.history))
    if len(times):
        require_same(play.settled.at(times), batch.at(times), "a whole log and its first part")


@SPELL_CHECKS.add(weight=0.15)
def the_order_of_an_array_changes_nothing(play, rng):
    windows, sensor = play.timeline.array(play.spell.judged), play.spare()
    sensor.predict(windows)  # undated windows age a narrowing when they are first predicted
    order = rng.permutation(len(windows))
    require_same(predict(sensor, windows)[order], predict(sensor, windows[order]), "two orders")


@SPELL_CHECKS.add(lambda play: play.twin)
def the_route_of_truths_changes_nothing(play, rng):
    twins_answer = play.judged(predict(play.twin, play.readings))
    require_same(play.answer, twins_answer, "the run and its twin")
    ours, theirs = play.sensor.drift, play.twin.drift
    same = ours.updates == theirs.updates and np.isclose(ours.theta, theirs.theta, atol=5e-3)
    require(same, f"the run has {ours}, and its twin {theirs}")


@SPELL_CHECKS.add(lambda play: play.knowledge.outcomes, weight=0.05)
def forgetting_restores_the_saved_band(play, rng):
    sensor = play.spare()
    sensor.forget()
    saved_band = predict(play.untouched, play.readings)
    require_same(saved_band, predict(sensor, play.readings), "no truths and forgotten truths")


def _flipped(value, rng):
    """The same number or bytes, but for one of the bits that matter most."""
    if isinstance(value, int):
        return value ^ (1 << int(rng.integers(8)))
    if isinstance(value, float):
        bits = struct.unpack("<Q", struct.pack("<d", value))[0] ^ (1 << pick(rng, [63, 53, 52]))
        return struct.unpack("<d", struct.pack("<Q", bits))[0]
    damaged = bytearray(value)
    damaged[rng.integers(len(damaged))] ^= 0x40
    return bytes(damaged)


def _damage(ledger, rng) -> list[str]:
    """Flip a bit in a few values of the newest rows, and name them. It knows no schema."""
    with closing(sqlite3.connect(ledger)) as database, database:
        tables = pd.read_sql("SELECT name FROM sqlite_master WHERE type = 'table'", database)
        cells = []
        for table in tables["name"]:
            cursor = database.execute(f"SELECT rowid, * FROM {table} ORDER BY rowid DESC LIMIT 1")
            row, *values = cursor.fetchone() or [None]
            for (column, *_), value in zip(cursor.description[1:], values, strict=False):
                if isinstance(value, float | bytes | int) and value not in (row, b""):
                    cells.append((table, column, row, value))
        chosen = [cells[at] for at in rng.permutation(len(cells))[:2]]
        for table, column, row, value in chosen:
            change = f"UPDATE OR IGNORE {table} SET {column} = ? WHERE rowid = ?"
            database.execute(change, [_flipped(value, rng), row])
    return [f"{table}.{column}" for table, column, *_ in chosen]


@SPELL_CHECKS.add(lambda play: play.knowledge.outcomes, weight=0.3)
def a_damaged_ledger_is_refused_or_harmless(play, rng):
    ours, folder = play.settled, play.spare().path
    damaged = _damage(folder / "drift.sqlite", rng)
    try:
        theirs = predict(uq.load(folder), play.readings)
    except uq.InputError:
        return
    require_same(ours, theirs, f"before and after a flipped bit in {damaged}")

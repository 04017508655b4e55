"""Pairing each field of one long record with a step of the sensor logs."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.dataset import time_label
from uq_core.data.layout import Histories, Step
from uq_core.errors import InputError
from uq_files.axes import timeline
from uq_files.field.stored import StoredField
from uq_files.pairing.job import Job
from uq_files.pairing.logs import Log, read_logs
from uq_readers import (
    at_steps,
    check_span,
    held,
    in_time_order,
    length_of,
    listing,
    numbered_record,
    usual_gap,
)


@dataclass(frozen=True, eq=False)
class AlignedReadings:
    """Readings at even steps, and the field that goes with each."""

    sensors: Histories
    times: Array  # (steps,)
    readings: Array  # (steps, sensors), NaN at gaps
    field_of_step: Array  # (steps,) a row of the fields, or -1


def aligned_readings(job: Job, targets: StoredField) -> AlignedReadings:
    assert job.axes.time is not None
    notes = job.notes
    own = timeline.axis_times(job.axes.first, job.axes.time, unreal=True)
    logs = read_logs(job, own)
    timed = own is not None or any(log.timed for log in logs)
    if own is not None and all(log.timed and log.readings.index.dtype.kind != "M" for log in logs):
        ticks = job.axes.first[job.axes.time].values  # a log may count as the fields' axis does
        in_range = ticks.dtype.kind in "iuf" and np.isin(logs[0].readings.index, ticks).any()
        own = ticks.astype(np.float64) if in_range else own
    times, logs = _common_clock(own, logs, len(targets.fields), notes)
    rows = timeline.distinct_rows(times, targets.fields)
    times = times[rows]
    channels = tuple(channel for log in logs for channel in log.channels)
    if times.dtype.kind == "M":
        spacings = [_spacing(log, job.snapshots) for log in logs]
        finest = min(spacings, key=length_of)
        step = _dated_step(job, times, finest)
        slow = [length_of(own) > 1.25 * length_of(finest) for own in spacings]
        parts = [at_steps(log.readings, step, flag) for log, flag in zip(logs, slow, strict=True)]
        # pandas 2 joins indexes wrongly if they have a frequency and are not in nanoseconds.
        parts = [part.set_axis(part.index.to_numpy()) for part in parts]
        frequency = f"{step.months}MS" if step.months else length_of(step)
        record = pd.concat(parts, axis=1, sort=True).asfreq(frequency)
        times = times if job.snapshots else timeline.on_calendar(times, step)
    else:
        if job.options.step:
            raise InputError("step applies to dated logs. This one is read at its own spacing.")
        table = pd.concat([in_time_order(log.readings) for log in logs], axis=1, sort=True)
        record = numbered_record(table.reset_index(), Histories(channels, 1))
        step = Step(length=usual_gap(record.index.to_numpy()) if timed else 0.0)
    units = next(filter(None, [job.axes.time_units, *(log.time_units for log in logs)]), "")
    window = job.options.window or 1
    sensors = Histories(channels, window, step, time_units=units, strides=_strides(record, notes))

    stamps = record.index.to_numpy()
    chosen = _pair(stamps, times, job.snapshots, notes)
    matched = np.flatnonzero(chosen >= 0)
    shared = slice(max(0, matched[0] - window + 1), matched[-1] + 1)
    field_of_step = np.where((chosen >= 0) & targets.filled[rows[chosen]], rows[chosen], -1)
    if not targets.filled.all():
        notes.append(f"{(~targets.filled).sum()} fields hold no value, and count as absent.")
    readings = held(record, sensors).to_numpy()
    return AlignedReadings(sensors, stamps[shared], readings[shared], field_of_step[shared])


def _pair(stamps: Array, times: Array, snapshots: bool, notes: list[str]) -> Array:
    chosen, distance = timeline.nearest(stamps, times, snapshots)
    matched = np.flatnonzero(chosen >= 0)
    if not len(matched):
        raise InputError(
            f"The times do not overlap: the log runs from {_span(stamps)}, and the fields from "
            f"{_span(times)}. Give both for the same period, on the same clock."
        )
    check_span(stamps[matched], matched, "The fields with readings")
    if snapshots:
        notes.append("The fields are snapshots, so none is paired with a reading from after it.")
    if unmatched := max(0, len(times) - len(matched)):
        notes.append(f"{unmatched} of {len(times)} fields fall on no step of the log.")
    if distance[matched].max() > 0.1:
        notes.append(
            f"Fields lie up to {distance[matched].max():.0%} of a step from the readings that they "
            "are paired with."
        )
    return chosen


def _strides(record: pd.DataFrame, notes: list[str]) -> tuple[int, ...]:
    """A slow sensor skips steps as a rule, and one with outages does not."""
    gaps = [np.diff(np.flatnonzero(filled)) for filled in record.notna().to_numpy().T]
    strides = [int(np.median(own)) if len(own) and np.quantile(own, 0.1) > 1 else 1 for own in gaps]
    slow = [f"{name} (every {n} steps)" for name, n in zip(record, strides, strict=True) if n > 1]
    if slow:
        notes.append(f"Slow sensors are held between their readings: {listing(slow)}.")
    return tuple(strides) if slow else ()


def _span(times: Array) -> str:
    return f"{time_label(times[0])} to {time_label(times[-1])}"


def _common_clock(
    times: Array | None, logs: list[Log], count: int, notes: list[str]
) -> tuple[Array, list[Log]]:
    """Where one side has no times, rows and fields pair in order, if they are as many."""
    for log in logs:
        if (times is None or not log.timed) and len(log.readings) != count:
            lacking = "the fields have" if log.timed else f"{log.origin} has"
            raise InputError(
                f"{log.origin} has {len(log.readings)} rows and there are {count} fields, but "
                f"{lacking} no times to align them by. Add times, and name them if need be with "
                "--set time=NAME."
            )
    if times is None or not all(log.timed for log in logs):
        notes.append("Not all files have times, so rows and fields are paired in their order.")
    if times is None:
        timed = [log.readings.index for log in logs if log.timed]
        if timed and not (timed[0].is_monotonic_increasing and timed[0].is_unique):
            raise InputError("The log's times do not ascend, and the fields have none. Sort it.")
        times = timed[0].to_numpy() if timed else np.arange(count, dtype=np.float64)
    clock = pd.Index(times, name="time")
    logs = [
        log if log.timed else Log(log.origin, log.channels, log.readings.set_axis(clock))
        for log in logs
    ]
    for log in logs:
        if (log.readings.index.dtype.kind == "M") != (times.dtype.kind == "M"):
            raise InputError(
                f"The times of {log.origin} start at {time_label(log.readings.index.values[0])} "
                f"and those of the fields at {time_label(times[0])}. Give both as dates, or both "
                "as numbers. For a spreadsheet's serial numbers, --set date_format=excel."
            )
        if log.readings.index.nunique() < 2:
            raise InputError(f"{log.origin} has under two times. Give a longer log.")
    return times, logs


def _spacing(log: Log, exact: bool) -> Step:
    """That of the log's fastest sensor. Where sensors take turns, the rows are closer."""
    readings = log.readings.sort_index()
    own = (np.unique(readings.index[filled]) for filled in readings.notna().to_numpy().T)
    steps = [timeline.usual_step(times, exact) for times in own if len(times) > 1]
    return min(steps or [timeline.usual_step(np.unique(readings.index), exact)], key=length_of)


def _dated_step(job: Job, times: Array, finest: Step) -> Step:
    """The fields' step, or the fastest sensor's if that is longer, unless the user gives one."""
    assert job.axes.time is not None
    period = None if job.snapshots else timeline.axis_period(job.axes.first, job.axes.time)
    exact = job.snapshots or period is not None
    step = timeline.usual_step(times, exact)
    if period and period < 0.8 * length_of(step).total_seconds():  # a field covers part of a step
        step = timeline.stepping(period, times, exact)
    if length_of(finest) > 1.25 * length_of(step) or (job.snapshots and step.months):
        step = finest
    if job.options.step:
        step = timeline.stepping(timeline.step_seconds(job.options.step), times, exact)
    if period:
        job.notes.append("Each field is paired with the period that its time bounds give.")
    elif not job.snapshots:
        averaged = length_of(step) > 1.25 * length_of(finest)
        job.notes.append(
            f"Readings are averaged to {step}, and a field is paired with the step that starts at "
            "its time. If the fields are instants and not means, --set snapshots=true."
            if averaged
            else "Each field is paired with the readings nearest to its time."
        )
    if job.tables:
        zone = job.options.zone or "UTC"
        job.notes.append(f"Times that state no zone or offset are read as {zone}.")
    return replace(step, instants=job.snapshots and not step.months)

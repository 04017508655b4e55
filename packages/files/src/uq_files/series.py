"""One long record: a field series with a sensor log, or with virtual sensors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.dataset import time_label
from uq_core.data.layout import Histories, Step
from uq_core.data.series import windowed, windows
from uq_core.data.splits import split_in_order
from uq_core.errors import InputError
from uq_core.io import (
    at_steps,
    check_span,
    elapsed,
    in_time_order,
    numbered_record,
    step_numbers,
    usual_gap,
)
from uq_files.formats.guards import MOST_LOADED_BYTES, check_size
from uq_files.instruments import lagged, with_instruments
from uq_files.job import Job, Result
from uq_files.logs import Log, read_logs
from uq_files.placement import Placement
from uq_files.splitting import choose_shares
from uq_files.targets import Targets, open_targets
from uq_files.timeline import (
    axis_times,
    distinct_rows,
    length_of,
    nearest,
    on_calendar,
    stepping,
    usual_step,
)


def load_series(job: Job) -> Result:
    axes, options = job.axes, job.options
    assert axes.time is not None
    if options.ordered is False:
        raise InputError(
            "Steps of one record are never shuffled, since the coverage would then say nothing "
            f"about the future. If they are independent samples, --set samples={axes.time}."
        )
    targets = open_targets(axes, (axes.time,), job.catalogue, options)
    times = axis_times(axes.first, axes.time)
    return _virtual(job, targets, times) if options.virtual else _logged(job, targets, times)


def _virtual(job: Job, targets: Targets, times: Array | None) -> Result:
    if job.options.step:
        raise InputError("step applies to a sensor log. Virtual sensors read at the field's step.")
    window = job.options.window or 1
    timed = times is not None
    times = np.arange(len(targets.fields)) if times is None else times
    rows = distinct_rows(times, targets.fields)
    times = times[rows]
    step = usual_step(times) if times.dtype.kind == "M" else Step(length=timed * usual_gap(times))
    try:
        times = on_calendar(times, step) if step.dated else times
        numbers = step_numbers(times, "The fields")
    except InputError as error:
        if window > 1:
            raise InputError(f"{error} With window=1, any spacing will do.") from None
        numbers, step = np.arange(len(times)), Step()
    field_of_step = np.full(numbers[-1] + 1, -1)
    field_of_step[numbers] = rows
    known = field_of_step >= 0
    notes = [f"{(~known).sum()} of {len(known)} {step} have no field."] * (not known.all())

    shares = _shares(job, known, field_of_step, notes)
    training = field_of_step[split_in_order(len(known), shares).train]
    placement = job.place(targets, training[training >= 0])
    record = np.where(known[:, None], placement.readings()[field_of_step], np.nan)
    stamps = times[np.searchsorted(numbers, np.arange(len(known)))]  # those of gaps go unused
    sensors = replace(placement.histories(window, step), time_units=job.time_units)
    notes = [placement.note(), *notes]
    return _cut(job, targets, sensors, stamps, record, field_of_step, shares, notes, placement)


def _logged(job: Job, targets: Targets, times: Array | None) -> Result:
    notes: list[str] = []
    logs = read_logs(job, times, notes)
    timed = times is not None or any(log.timed for log in logs)
    times, logs = _common_clock(times, logs, len(targets.fields), notes)
    rows = distinct_rows(times, targets.fields)
    times = times[rows]
    channels = tuple(channel for log in logs for channel in log.channels)
    if times.dtype.kind == "M":
        step = _dated_step(job, times, logs, notes)
        record = pd.concat([at_steps(log.readings, step) for log in logs], axis=1, sort=True)
        record = record.asfreq(
            f"{step.months}MS" if step.months else pd.Timedelta(step.seconds, "s")
        )
        times = on_calendar(times, step)
    else:
        if job.options.step:
            raise InputError("step applies to dated logs. This one is read at its own spacing.")
        table = pd.concat([in_time_order(log.readings) for log in logs], axis=1, sort=True)
        record = numbered_record(table.reset_index(), Histories(channels, 1))
        step = Step(length=timed * usual_gap(record.index.to_numpy()))

    stamps = record.index.to_numpy()
    chosen, distance = nearest(stamps, times) if len(stamps) > 1 else (np.array([-1]), stamps)
    matched = np.flatnonzero(chosen >= 0)
    if not len(matched):
        raise InputError(
            f"The times do not overlap: the log runs from {_span(stamps)}, and the fields from "
            f"{_span(times)}. Give both for the same period, on the same clock."
        )
    check_span(stamps[matched], matched, "The fields with readings")
    if len(matched) < len(times):
        notes.append(
            f"{len(times) - len(matched)} of {len(times)} fields fall on no step of the log."
        )
    if distance[matched].max() > 0.1:
        notes.append(
            f"Fields lie up to {distance[matched].max():.0%} of a step from the readings that they "
            "are paired with."
        )
    window = job.options.window or 1
    shared = slice(max(0, matched[0] - window + 1), matched[-1] + 1)
    field_of_step = np.where(chosen >= 0, rows[chosen], -1)[shared]
    values = record.to_numpy()[shared]
    shares = _shares(job, np.asarray(np.isfinite(values).all(axis=1)), field_of_step, notes)
    units = next(filter(None, [job.time_units, *(log.time_units for log in logs)]), "")
    sensors = Histories(channels, window, step, time_units=units)
    return _cut(job, targets, sensors, stamps[shared], values, field_of_step, shares, notes)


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
                "as numbers. A spreadsheet's serial numbers are not read as dates."
            )
        if log.readings.index.nunique() < 2:
            raise InputError(f"{log.origin} has under two times. Give a longer log.")
    return times, logs


def _dated_step(job: Job, times: Array, logs: list[Log], notes: list[str]) -> Step:
    """The coarsest step among the fields and the logs, unless the user gives one."""
    step = usual_step(times)
    own = [usual_step(np.unique(log.readings.index.to_numpy())) for log in logs]
    coarsest = max(own, key=length_of)
    if length_of(coarsest) > 1.25 * length_of(step):
        step = coarsest
    if text := job.options.step:
        try:
            seconds = pd.Timedelta(text).total_seconds()
        except ValueError:
            seconds = 0
        if not 1e-3 <= seconds <= 1e9:
            raise InputError(f"step is '{text}', but must be a span such as 30s, 10min, 6h or 1D.")
        step = stepping(seconds, times)
    if length_of(step) > 1.25 * min(map(length_of, own)):
        notes.append(
            f"Readings are averaged to {step}, and a field is paired with the step that starts at "
            "its time. For snapshots, --set step to the log's own spacing."
        )
    if job.tables:
        notes.append("Times that state no zone or offset are read as UTC.")
    return step


def _shares(job: Job, complete: Array, field_of_step: Array, notes: list[str]) -> Sequence[float]:
    window = job.options.window or 1
    usable = windows(complete[:, None], window).all(axis=(1, 2)) & (
        field_of_step[window - 1 :] >= 0
    )

    def calibrating(shares: Sequence[float]) -> int:
        steps = split_in_order(len(complete), shares).calibration
        return int(usable[steps[: max(0, len(steps) - window + 1)]].sum())

    try:
        shares, raised = choose_shares(calibrating, job.options, job.context)
    except InputError as error:
        raise InputError(
            f"{error} The record has {len(complete)} steps, and {usable.sum()} windows of {window} "
            "with a field and no gap."
        ) from None
    notes += raised
    return shares


def _cut(
    job: Job,
    targets: Targets,
    sensors: Histories,
    times: Array,
    record: Array,
    field_of_step: Array,
    shares: Sequence[float],
    notes: list[str],
    placement: Placement | None = None,
) -> Result:
    training = record[split_in_order(len(record), shares).train]
    sensors = with_instruments(sensors, training, job.options, placement)
    # The steps that are gaps share their successor's time, and hold no reading to lag.
    record = lagged(record, elapsed(times), sensors)
    count = int((field_of_step >= 0).sum())
    check_size("The set of windows", (count, *sensors.shape), 8, MOST_LOADED_BYTES)
    layout = targets.layout(sensors)
    return Result(*windowed(layout, times, record, targets.fields, field_of_step, shares), notes)

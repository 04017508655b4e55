"""Sensor logs, from tables and from arrays along time."""

from dataclasses import dataclass, replace

import pandas as pd

from uq_core.arrays import Array
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories
from uq_core.errors import InputError
from uq_files.axes.timeline import axis_times
from uq_files.axes.vocabulary import dims, is_time
from uq_files.pairing.array_inputs import as_channels, named_input
from uq_files.pairing.job import Job
from uq_files.sources.columns import check_distinct, check_times_read, position_of
from uq_readers import time_columns, time_units, timed_readings, unread_times


@dataclass(frozen=True, eq=False)
class Log:
    origin: str
    channels: tuple[Quantity, ...]
    readings: pd.DataFrame  # the index is named `time` if it holds dates or times
    time_units: str = ""

    @property
    def timed(self) -> bool:
        return self.readings.index.name is not None


def read_logs(job: Job, field_times: Array | None) -> list[Log]:
    logs = [_from_array(name, job, field_times) for name in job.arrays]
    options = job.options
    units = {origin: time_units(table, options.time) for origin, table in job.tables.items()}
    clock = next(filter(None, [job.axes.time_units, *units.values()]), "")
    for origin, table in job.tables.items():
        clocks = time_columns(table, options.time)
        if table is job.catalogue.used[origin].frame:
            job.catalogue.used[origin].give(clocks[:1], "time")
        if clocks or isinstance(table.index, pd.DatetimeIndex):
            clocks += unread_times(table)
        if channels := job.channels(origin, table, [position_of(table, options.group), *clocks]):
            sensors = Histories(
                channels, 1, time_units=clock, missing=options.missing, tables=options.for_tables
            )
            logs.append(Log(origin, channels, timed_readings(table, sensors), units[origin]))
            if not logs[-1].timed and not options.named_inputs:
                check_times_read(
                    origin, table, "If it is a reading, name all the inputs with --set inputs=A,B."
                )
    # Tables with the same columns are parts of one log.
    parts: dict[tuple[Quantity, ...], list[Log]] = {}
    for log in logs:
        parts.setdefault(log.channels if log.timed else (Quantity(log.origin),), []).append(log)
    logs = [
        replace(own[0], readings=pd.concat([log.readings for log in own])) for own in parts.values()
    ]
    check_distinct(channel for log in logs for channel in log.channels)
    return logs


def _from_array(name: str, job: Job, field_times: Array | None) -> Log:
    array = named_input(name, job.catalogue, job.options)
    steps = job.axes.first.sizes[job.axes.time]
    along = [dim for dim in dims(array) if dim == job.axes.time or is_time(array, dim)]
    along = along or [dim for dim in dims(array) if array.sizes[dim] == steps]
    if len(along) != 1 or array.ndim > 2:
        raise InputError(
            f"{name} has the axes {dict(array.sizes)}, but a log has an axis of time and at most "
            f"one of sensors, and the field has {steps} steps. Name its axes with --set "
            f"input_axes=time,sensor; or to pair each field with one input, --set "
            f"samples={job.axes.time} --set ordered=true."
        )
    channels, values = as_channels(array, along, job.options.missing)
    times = axis_times(array, along[0], unreal=not job.options.group)
    if times is None and len(values) == steps:
        times = field_times
    index = None if times is None else pd.Index(times, name="time")
    readings = pd.DataFrame(values, index, [channel.name for channel in channels], float)
    return Log(name, channels, readings[readings.index.notna()])

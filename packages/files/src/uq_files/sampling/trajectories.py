"""Several simulations in time. Each step's window is a sample, and each simulation a group."""

from dataclasses import replace

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.forecast import samples_ahead, with_controls
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories, Step, seconds_in
from uq_core.data.splits import Split
from uq_core.errors import InputError
from uq_files.axes.timeline import axis_times
from uq_files.field.stored import open_field
from uq_files.formats.guards import check_size
from uq_files.pairing.array_inputs import joined_inputs
from uq_files.pairing.controls import control_job
from uq_files.pairing.job import Job
from uq_files.pairing.logs import read_logs
from uq_files.placing.instruments import lagged, with_instruments
from uq_files.sampling.parameters import parameters_of
from uq_files.sampling.sample_inputs import paired_inputs
from uq_files.sampling.splitting import arrange
from uq_readers import elapsed, step_numbers, usual_gap


def load_trajectories(job: Job) -> tuple[Samples, Split]:
    """The simulations lie along a sample axis, or end to end in time with a group for each."""
    axes = job.axes
    options = job.options
    assert axes.time is not None
    if options.step:
        raise InputError("step applies to one dated log. Simulations are read at their own steps.")
    lead = (axes.sample, axes.time) if axes.sample else (axes.time,)
    targets = open_field(axes, lead, job.catalogue, options)
    count = len(targets.fields)
    length = axes.first.sizes[axes.time]
    own_times = axis_times(axes.first, axes.time)
    times = np.resize(np.arange(length) if own_times is None else own_times, count)
    labels = job.group_labels(count // length if axes.sample else count)
    if axes.sample:
        runs = np.arange(count) // length
        labels = runs if labels is None else labels[runs]
    else:
        assert labels is not None
        runs = pd.factorize(labels, use_na_sentinel=False)[0]

    window = options.window or 1
    leads = np.array(options.leads or [0])
    span = window + leads[-1]
    check_size("The set of windows", (count, span))
    job.notes.append(f"The {runs.max() + 1} simulations are split whole, and no window spans two.")
    by_run = np.lexsort((times, runs))
    each = np.split(by_run, np.flatnonzero(np.diff(runs[by_run])) + 1)
    rows = _windows(each, times, span, own_times is not None)
    read_sensors = _own_sensors if axes.sample else _logged
    if not options.virtual:
        channels, record = read_sensors(job, own_times)
        if axes.sample:
            rows = rows[~np.isnan(record[rows[:, :window]]).all(axis=(1, 2))]
    rows = rows[targets.filled[rows[:, window - 1 + leads]].all(axis=1)]
    cut = arrange(len(rows), labels[rows[:, -1]], bool(options.ordered), options, job.context)
    rows = rows[cut.order]
    step = _step([times[run] for run in each], span) if own_times is not None else Step()
    training = np.unique(rows[cut.split.train])
    placement = job.place(targets, training[targets.filled[training]]) if options.virtual else None
    if placement is not None:
        record = placement.readings()
        job.notes.append(placement.note())
    sensors = placement.histories(window, step) if placement else Histories(channels, window, step)
    sensors = replace(sensors, time_units=axes.time_units, leads=options.leads)
    sensors = with_instruments(sensors, record[training], options, placement)
    for run in each:
        record[run] = lagged(record[run], elapsed(times[run]), sensors)
    if options.controls:
        controls, planned = read_sensors(control_job(job), own_times)
        sensors = with_controls(sensors, list(controls))
        record = np.hstack([record, planned]) if options.virtual else record
    check_size("The set of windows", (len(rows), *sensors.shape))
    order = np.arange(len(rows)) if options.ordered else None
    known = np.where(targets.filled, np.arange(count), -1)
    samples = samples_ahead(targets.layout(sensors), record, targets.fields, known, rows)
    job.notes.extend(cut.notes)
    parameters = parameters_of(job, runs[rows[:, -1]]) if axes.sample else None
    return replace(samples, times=order, groups=cut.groups, parameters=parameters), cut.split


def _logged(job: Job, times: Array | None) -> tuple[tuple[Quantity, ...], Array]:
    """(fields, sensors) from logs of simulations that lie end to end."""
    logs = read_logs(job, times)
    count = job.axes.first.sizes[job.axes.time]
    for log in logs:
        aligned = not log.timed or times is None or log.readings.index.equals(pd.Index(times))
        if len(log.readings) != count or not aligned:
            raise InputError(
                f"With a group, {log.origin} needs one row for each of the {count} fields, in "
                "their order and at their times."
            )
    record = np.column_stack([log.readings.to_numpy() for log in logs]).astype(np.float64)
    return tuple(channel for log in logs for channel in log.channels), record


def _own_sensors(job: Job, times: Array | None) -> tuple[tuple[Quantity, ...], Array]:
    """(runs * steps, sensors) from each simulation's histories, and from its parameters."""
    inputs = joined_inputs(paired_inputs(job)[0])
    length = job.axes.first.sizes[job.axes.time]
    fitting = not inputs.grid and inputs.values.shape[1] == length
    if fitting and times is not None and inputs.times is not None:
        given = seconds_in(inputs.time_units)
        own = seconds_in(job.axes.time_units)
        since = inputs.times * (given / own if given and own else 1)
        fitting = np.abs(since - elapsed(times)).max() <= 0.25 * usual_gap(np.sort(times))
    if not fitting:
        raise InputError(
            f"With a window, {inputs.channels[0].name} needs a reading at each of the field's "
            f"{length} times in every simulation, but has the shape {inputs.values.shape[1:-1]} or "
            "other times. Resample it, or leave out window to predict whole simulations."
        )
    return inputs.channels, inputs.values.reshape(-1, len(inputs.channels)).astype(np.float64)


def _step(times: list[Array], window: int) -> Step:
    """The spacing that all simulations share. A window of one step needs none."""
    gaps = [usual_gap(own) for own in times if len(own) >= max(2, window)]
    if gaps and max(gaps) <= 1.02 * min(gaps):
        return Step(length=float(np.median(gaps)))
    if window > 1:
        raise InputError(
            f"The simulations have steps from {min(gaps):g} to {max(gaps):g}, so their windows "
            "span different times. Save them all at one step."
        )
    return Step()


def _windows(runs: list[Array], times: Array, window: int, timed: bool) -> Array:
    """(windows, window): the rows of every stretch of consecutive steps within one run."""
    found = [np.empty((0, window), dtype=int)]
    for rows in runs:
        if len(np.unique(times[rows])) < len(rows):
            raise InputError("A simulation holds one time more than once. Keep one field a time.")
        if len(rows) >= window:
            spaced = timed and window > 1
            steps = step_numbers(times[rows], "The fields") if spaced else np.arange(len(rows))
            whole = steps[window - 1 :] - steps[: len(steps) - window + 1] == window - 1
            found.append(np.lib.stride_tricks.sliding_window_view(rows, window)[whole])
    if not sum(map(len, found)):
        raise InputError(
            f"The window and lead span {window} steps, but no simulation has so many in a row."
        )
    return np.concatenate(found)

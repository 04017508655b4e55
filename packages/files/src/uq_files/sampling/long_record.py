"""One long record: a field series with a sensor log, or with virtual sensors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.forecast import with_controls
from uq_core.data.layout import Step
from uq_core.data.series import windowed, windows
from uq_core.data.splits import Split, split_in_order
from uq_core.errors import InputError
from uq_files.axes.timeline import axis_period, axis_times, distinct_rows, on_calendar, usual_step
from uq_files.field.stored import StoredField, open_field
from uq_files.formats.guards import check_size
from uq_files.pairing.alignment import AlignedReadings, aligned_readings
from uq_files.pairing.controls import control_job
from uq_files.pairing.job import Job
from uq_files.placing.instruments import lagged, with_instruments
from uq_files.placing.placement import SensorPlacement
from uq_files.sampling.splitting import choose_shares
from uq_readers import elapsed, step_numbers, usual_gap


def load_series(job: Job) -> tuple[Samples, Split]:
    axes = job.axes
    assert axes.time is not None
    if job.options.ordered is False:
        raise InputError(
            "Steps of one record are never shuffled, since the coverage would then say nothing "
            f"about the future. If they are independent samples, --set samples={axes.time}."
        )
    targets = open_field(axes, (axes.time,), job.catalogue, job.options)
    if job.options.virtual:
        return _virtual(job, targets, axes.time)
    record = aligned_readings(job, targets)
    complete = np.asarray(np.isfinite(record.readings).all(axis=1))
    shares, raised = _shares(job, complete, record.field_of_step)
    job.notes.extend(raised)
    return _cut(job, targets, record, shares)


def _virtual(job: Job, targets: StoredField, axis: str) -> tuple[Samples, Split]:
    window = job.options.window or 1
    own = axis_times(job.axes.first, axis)
    dated = own is not None and own.dtype.kind == "M"
    if job.options.step and not (dated and job.catalogue.has_field_table):
        raise InputError("step applies to a dated table. Virtual sensors read at the field's step.")
    times = np.arange(len(targets.fields)) if own is None else own
    rows = distinct_rows(times, targets.fields)
    times = times[rows]
    if times.dtype.kind == "M":
        step = usual_step(times, job.snapshots or axis_period(job.axes.first, axis) is not None)
        step = replace(step, instants=job.snapshots and not step.months)
    else:
        step = Step(length=0.0 if own is None else usual_gap(times))
    try:
        times = on_calendar(times, step) if step.dated else times
        numbers = step_numbers(times, "The fields")
    except InputError as error:
        if window > 1:
            raise InputError(f"{error} With window=1, any spacing will do.") from None
        numbers = np.arange(len(times))
        step = Step()
    field_of_step = np.full(numbers[-1] + 1, -1)
    field_of_step[numbers] = np.where(targets.filled[rows], rows, -1)
    known = field_of_step >= 0

    # Gaps at the sensors may call for a larger calibration part, and so for a new placement.
    complete = known
    placed_for = None
    shares, raised = _shares(job, complete, field_of_step)
    while shares != placed_for:
        placed_for = shares
        training = field_of_step[split_in_order(len(known), shares).train]
        placement = job.place(targets, training[training >= 0])
        readings = np.where(known[:, None], placement.readings()[field_of_step], np.nan)
        complete = complete & np.isfinite(readings).all(axis=1)
        shares, raised = _shares(job, complete, field_of_step)
    gaps = [] if known.all() else [f"{(~known).sum()} of {len(known)} {step} have no field."]
    job.notes.extend([placement.note(), *gaps, *raised])
    stamps = times[np.searchsorted(numbers, np.arange(len(known)))]  # those of gaps go unused
    sensors = replace(placement.histories(window, step), time_units=job.axes.time_units)
    record = AlignedReadings(sensors, stamps, readings, field_of_step)
    return _cut(job, targets, record, shares, placement)


def _shares(job: Job, complete: Array, field_of_step: Array) -> tuple[Sequence[float], list[str]]:
    window = job.options.window or 1
    leads = np.array(job.options.leads or [0])
    span = window + leads[-1]
    usable = np.asarray(windows(complete[:, None], span)[:, :window].all(axis=(1, 2)))
    usable &= (windows(field_of_step[:, None], span)[:, window - 1 + leads] >= 0).all(axis=(1, 2))

    def calibrating(shares: Sequence[float]) -> int:
        steps = split_in_order(len(complete), shares).calibration
        return int(usable[steps[: max(0, len(steps) - span + 1)]].sum())

    try:
        return choose_shares(calibrating, job.options, job.context)
    except InputError as error:
        raise InputError(
            f"{error} The record has {len(complete)} steps, and {usable.sum()} windows of {window} "
            "with a field and no gap."
        ) from None


def _cut(
    job: Job,
    targets: StoredField,
    record: AlignedReadings,
    shares: Sequence[float],
    placement: SensorPlacement | None = None,
) -> tuple[Samples, Split]:
    training = record.readings[split_in_order(len(record.times), shares).train]
    sensors = with_instruments(record.sensors, training, job.options, placement)
    readings = lagged(record.readings, elapsed(record.times), sensors)
    sensors = replace(sensors, leads=job.options.leads)
    if job.options.controls:
        planned = aligned_readings(control_job(job), targets)
        sensors = with_controls(sensors, list(planned.sensors.channels))
        if placement is not None:  # virtual sensors read once for each field, and so do these
            by_field = np.full((len(targets.fields) + 1, planned.readings.shape[1]), np.nan)
            by_field[planned.field_of_step] = planned.readings
            by_field[-1] = np.nan  # for the steps that have no field
            readings = np.hstack([readings, by_field[record.field_of_step]])
    count = int((record.field_of_step >= 0).sum())
    check_size("The set of windows", (count, *sensors.shape))
    layout = targets.layout(sensors)
    return windowed(layout, record.times, readings, targets.fields, record.field_of_step, shares)

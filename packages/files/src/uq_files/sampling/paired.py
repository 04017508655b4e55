"""Independent samples, each an input and its field."""

from dataclasses import replace

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.layout import Histories, InputFields, Inputs
from uq_core.data.splits import Split
from uq_core.errors import InputError
from uq_files.field.stored import open_field
from uq_files.options import FilesOptions
from uq_files.pairing.array_inputs import SampleInputs, joined_inputs
from uq_files.pairing.job import Job
from uq_files.placing.instruments import lagged, with_instruments
from uq_files.placing.placement import SensorPlacement
from uq_files.sampling.parameters import parameters_of
from uq_files.sampling.sample_inputs import paired_inputs
from uq_files.sampling.splitting import arrange
from uq_readers import listing

_IN_ORDER = "The samples are taken to follow in time, and split in that order."
_SHUFFLED = (
    "The samples are taken to be independent, and shuffled before the split. If they follow in "
    "time, --set ordered=true."
)


def load_paired(job: Job) -> tuple[Samples, Split]:
    axes = job.axes
    options = job.options
    assert axes.sample is not None
    if (options.window or 1) > 1 or options.step:
        raise InputError(
            f"window and step cut up one long record, but {axes.describe()} holds separate "
            f"samples. Leave them out, or if {axes.sample} is time, --set time={axes.sample}."
        )
    count = axes.first.sizes[axes.sample]
    parts, tables = paired_inputs(job)
    inputs = None if options.virtual else joined_inputs(parts)
    grid = inputs.grid if inputs else ()
    targets = open_field(axes, (axes.sample,), job.catalogue, options, grid)

    present = np.logical_and.reduce([np.ones(count, bool), *(table.present for table in tables)])
    for kept, fault in ((present, "have no inputs"), (targets.filled, "hold no value")):
        if not kept.all():
            names = listing(axes.first[axes.sample].values[~kept], 5)
            job.notes.append(f"These fields {fault} and were left out: {names}.")
    rows = np.flatnonzero(present & targets.filled)
    dates = next((table.dates for table in tables if table.dates is not None), None)
    ordered = dates is not None if options.ordered is None else options.ordered
    if ordered and dates is not None:
        rows = rows[np.argsort(dates[rows], kind="stable")]
    labels = next((table.groups for table in tables if table.groups is not None), None)
    labels = job.group_labels(count) if labels is None else labels
    labels = None if labels is None else labels[rows]
    cut = arrange(len(rows), labels, ordered, options, job.context)
    rows = rows[cut.order]

    kind: Inputs
    training = rows[cut.split.train]
    if inputs is None:
        placement = job.place(targets, training)
        job.notes.append(placement.note())
        values = placement.readings()[:, None]
        kind, values = _as_measured(placement.histories(), values, training, options, placement)
    elif inputs.grid:
        kind, values = _input_fields(inputs, targets.geometry.shape, job)
    else:
        own = () if inputs.times is None else tuple(inputs.times.tolist())
        steps = inputs.values.shape[1]
        kind = Histories(inputs.channels, steps, times=own, time_units=inputs.time_units)
        kind, values = _as_measured(kind, inputs.values, training, options)

    times = None
    if ordered:
        times = np.arange(len(rows)) if dates is None or labels is not None else dates[rows]
    job.notes.extend([_IN_ORDER if ordered else _SHUFFLED, *cut.notes])
    fields = targets.fields.take(rows)
    samples = Samples(targets.layout(kind), values[rows], fields, times, cut.groups)
    if isinstance(kind, Histories) and not ordered:
        samples = replace(samples, parameters=parameters_of(job, rows))
    return samples, cut.split


def _as_measured(
    kind: Histories,
    values: Array,
    training: Array,
    options: FilesOptions,
    placement: SensorPlacement | None = None,
) -> tuple[Histories, Array]:
    kind = with_instruments(kind, values[training, -1], options, placement)
    if kind.steps == 1 and any(instrument.lag for instrument in kind.instruments):
        raise InputError("lag needs readings in time, but each sample has one. Leave it out.")
    times = np.array(kind.times or range(kind.steps))
    return kind, lagged(values.swapaxes(0, 1), times, kind).swapaxes(0, 1)


def _input_fields(inputs: SampleInputs, shape: tuple[int, ...], job: Job) -> tuple[Inputs, Array]:
    if job.options.noise or job.options.offset or job.options.lag:
        raise InputError("noise, offset and lag describe sensors, but these inputs are fields.")
    values = inputs.values.reshape(len(inputs.values), *shape, -1)
    masked = np.isnan(values).all(axis=0)
    if masked.any():
        values[:, masked] = 0
        job.notes.append(
            f"{masked.sum()} input values are NaN in every sample and were set to 0. New inputs "
            "need 0 there too."
        )
    return InputFields(inputs.channels, shape), values

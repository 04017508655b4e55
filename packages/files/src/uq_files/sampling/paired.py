"""Independent samples, each an input and its field."""

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.layout import Histories, InputFields
from uq_core.errors import InputError
from uq_files.axes.vocabulary import listing
from uq_files.field.stored import open_field
from uq_files.options import FilesOptions
from uq_files.pairing.array_inputs import SampleInputs, named_input, pair_array, joined_inputs
from uq_files.pairing.job import Job, Result
from uq_files.pairing.table_inputs import TableInputs, pair_table
from uq_files.placing.instruments import lagged, with_instruments
from uq_files.placing.placement import SensorPlacement
from uq_files.sampling.splitting import arrange
from uq_files.sources.columns import check_distinct


def load_paired(job: Job) -> Result:
    axes, catalogue, options = job.axes, job.catalogue, job.options
    assert axes.sample is not None
    if (options.window or 1) > 1 or options.step:
        raise InputError(
            f"window and step cut up one long record, but {axes.describe()} holds separate "
            f"samples. Leave them out, or if {axes.sample} is time, --set time={axes.sample}."
        )
    count = axes.first.sizes[axes.sample]
    parts, tables = paired_inputs(job)
    notes = [note for table in tables for note in table.notes]
    inputs = None if options.virtual else joined_inputs(parts)
    grid = inputs.grid if inputs else ()
    targets = open_field(axes, (axes.sample,), catalogue, options, grid or None)

    present = np.logical_and.reduce([np.ones(count, bool), *(table.present for table in tables)])
    if not present.all():
        absent = listing(axes.first[axes.sample].values[~present], 5)
        notes.append(f"These fields have no inputs and were left out: {absent}.")
    if not targets.filled.all():
        empty = listing(axes.first[axes.sample].values[~targets.filled], 5)
        notes.append(f"These fields hold no value and were left out: {empty}.")
    rows = np.flatnonzero(present & targets.filled)
    dates = next((table.dates for table in tables if table.dates is not None), None)
    ordered = dates is not None if options.ordered is None else options.ordered
    if ordered and dates is not None:
        rows = rows[np.argsort(dates[rows], kind="stable")]
    labels = next((table.groups for table in tables if table.groups is not None), None)
    labels = job.group_labels(count) if labels is None else labels
    cut = arrange(
        len(rows), None if labels is None else labels[rows], ordered, options, job.context
    )
    rows = rows[cut.order]

    kind: Histories | InputFields
    placement = None
    if inputs is None:
        placement = job.place(targets, rows[cut.split.train])
        kind, values = placement.histories(1, None), placement.readings()[:, None]
        notes.append(placement.note())
    else:
        check_distinct(inputs.channels)
        kind, values = _kind(inputs, targets.geometry.shape, notes)
    kind, values = _as_measured(kind, values, rows[cut.split.train], options, placement)

    times = None
    if ordered:
        times = np.arange(len(rows)) if dates is None or labels is not None else dates[rows]
    notes.append(
        "The samples are taken to follow in time, and split in that order."
        if ordered
        else "The samples are taken to be independent, and shuffled before the split. If they "
        "follow in time, --set ordered=true."
    )
    samples = Samples(
        targets.layout(kind), values[rows], targets.fields.take(rows), times, cut.groups
    )
    return Result(samples, cut.split, notes + cut.notes)


def paired_inputs(job: Job) -> tuple[list[SampleInputs], list[TableInputs]]:
    """The inputs of each sample from every array and table, and what else the tables say."""
    axes, catalogue, options = job.axes, job.catalogue, job.options
    parts = [
        pair_array(named_input(name, catalogue, options), axes, options) for name in job.arrays
    ]
    tables = [pair_table(*item, axes, catalogue, options) for item in job.tables.items()]
    return parts + [table.inputs for table in tables if table.inputs.channels], tables


def _as_measured(
    kind: Histories | InputFields,
    values: Array,
    training: Array,
    options: FilesOptions,
    placement: SensorPlacement | None,
) -> tuple[Histories | InputFields, Array]:
    if isinstance(kind, InputFields):
        if options.noise or options.offset or options.lag:
            raise InputError("noise, offset and lag describe sensors, but these inputs are fields.")
        return kind, values
    kind = with_instruments(kind, values[training, -1], options, placement)
    if kind.steps == 1 and any(instrument.lag for instrument in kind.instruments):
        raise InputError("lag needs readings in time, but each sample has one. Leave it out.")
    times = np.array(kind.times or range(kind.steps))
    return kind, lagged(values.swapaxes(0, 1), times, kind).swapaxes(0, 1)


def _kind(
    inputs: SampleInputs, shape: tuple[int, ...], notes: list[str]
) -> tuple[Histories | InputFields, Array]:
    values = inputs.values
    if not inputs.grid:
        times = () if inputs.times is None else tuple(inputs.times.tolist())
        steps, units = values.shape[1], inputs.time_units
        return Histories(inputs.channels, steps, times=times, time_units=units), values
    values = values.reshape(len(values), *shape, -1)
    masked = np.isnan(values).all(axis=0)
    if masked.any():
        values[:, masked] = 0
        notes.append(
            f"{masked.sum()} input values are NaN in every sample and were set to 0. New inputs "
            "need 0 there too."
        )
    return InputFields(inputs.channels, shape), values

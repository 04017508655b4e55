"""Each design's parameters, and whether it was picked by `uq suggest`."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from uq_core.arrays import Array
from uq_core.data.designs import SUGGESTED
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories
from uq_core.errors import InputError
from uq_files.axes.vocabulary import FILE_AXIS
from uq_files.designs.words import (
    Choices,
    choice_quantities,
    choices_in,
    chosen,
    file_column,
    holds_numbers,
    read_words,
    words_of,
)
from uq_files.field.roles import as_vector
from uq_files.options import FilesOptions
from uq_files.pairing.array_inputs import SampleInputs, joined_inputs
from uq_files.pairing.job import Job
from uq_files.pairing.table_inputs import samples_named
from uq_files.sampling.parameters import vectors_along_samples
from uq_files.sampling.sample_inputs import paired_inputs
from uq_files.sources.columns import position_of
from uq_readers import NoNumbersError, listing, sensor_columns

_NO = ("", "0", "0.0", "false", "no", "n", "nan", "none")


@dataclass(frozen=True, eq=False)
class DesignTable:
    """The arrays have a row for each sample."""

    quantities: tuple[Quantity, ...]  # the numbers, and then the choices
    values: Array  # (samples, steps, parameters), and NaN where a sample has no row
    choices: Choices
    suggested: Array
    groups: Array | None
    dated: bool


@dataclass(frozen=True, eq=False)
class _Rows:
    """Those of one table that name a sample."""

    frame: pd.DataFrame
    samples: Array
    suggested: Array
    is_list: bool  # of suggestions only


def design_table(job: Job) -> DesignTable:
    """From the arrays and tables that are inputs, or else from the data's own."""
    count = job.axes.first.sizes[job.axes.sample]
    origins = dict.fromkeys([*job.catalogue.tables, *job.options.tables])
    rows = {origin: _rows_of(origin, job) for origin in origins}
    own = {origin: each for origin, each in rows.items() if not each.is_list}
    choices = _choices(own, job)
    job = _for_numbers(job, own, choices)
    parts, paired = paired_inputs(job)
    inputs = joined_inputs(parts) if parts else SampleInputs((), np.empty((count, 1, 0)))
    numbers = inputs.values.astype(np.float64)
    kinds = np.full((count, len(choice_quantities(choices))), np.nan)
    suggested = _marked_by_array(job, count)
    for each in sorted(rows.values(), key=lambda each: each.is_list):
        suggested[each.samples] |= each.suggested
        # A list of suggestions gives the parameters of the designs that no other table has.
        lacking = np.isnan(numbers[each.samples]).all(axis=(1, 2))
        if each.is_list and inputs.channels and lacking.any():
            listed = sensor_columns(each.frame[lacking], Histories(inputs.channels, 1))
            numbers[each.samples[lacking]] = listed.to_numpy()[:, None]
        lacking = np.isnan(kinds[each.samples]).any(axis=1)
        if lacking.any() and (each.is_list or set(choices) <= set(each.frame.columns)):
            kinds[each.samples[lacking]] = chosen(each.frame[lacking], choices)
    values = np.concatenate([numbers, kinds[:, None].repeat(numbers.shape[1], axis=1)], axis=2)
    groups = next((table.groups for table in paired if table.groups is not None), None)
    return DesignTable(
        (*inputs.channels, *choice_quantities(choices)),
        values,
        choices,
        suggested,
        job.group_labels(count) if groups is None else groups,
        any(table.dates is not None for table in paired),
    )


def _rows_of(origin: str, job: Job) -> _Rows:
    try:
        table = job.catalogue.table(origin)
        frame = table.frame
    except NoNumbersError:
        table = None
        frame = read_words(job.catalogue.files(origin)[0])
    marked = np.zeros(len(frame), dtype=bool)
    if (at := position_of(frame, SUGGESTED)) is not None:
        marked = ~words_of(frame.iloc[:, at]).isin(_NO).to_numpy()
        frame = frame.drop(columns=frame.columns[at])
        if table is not None:
            table.take_out([at], SUGGESTED)
    samples = _samples_of(frame, job)
    named = samples >= 0
    if marked.any() and not named[marked].any():
        if job.axes.sample != FILE_AXIS:
            raise InputError(
                f"{origin} marks designs as {SUGGESTED}, but names none of the samples. Mark them "
                f"by 1 in an array `{SUGGESTED}` along the samples instead."
            )
        job.notes.append(f"None of the designs that {origin} suggests is in the folder.")
    return _Rows(frame[named], samples[named], marked[named], bool(marked.all()))


def _samples_of(table: pd.DataFrame, job: Job) -> Array:
    """Each row's sample, or -1. Without a column for the files, that which names the most."""
    labels = job.axes.first[job.axes.sample].values
    at = position_of(table, job.options.key or file_column(table) or "")
    texts = [column for _, column in table.items() if not is_numeric_dtype(column)]
    columns = texts if at is None else [table.iloc[:, at]]
    named = [np.full(len(table), -1), *(samples_named(own, labels, len(labels)) for own in columns)]
    return max(named, key=lambda samples: len(np.unique(samples)))


def _marked_by_array(job: Job, count: int) -> Array:
    marks = as_vector(job.catalogue.find(SUGGESTED))
    return np.zeros(count, bool) if marks is None else np.nan_to_num(marks.values) != 0


def _choices(tables: dict[str, _Rows], job: Job) -> Choices:
    """Where the inputs are named, only those count."""
    options = job.options
    found: dict[str, tuple[str, ...]] = {}
    for origin, rows in tables.items():
        names = [name for name in rows.frame.columns if name.casefold() != options.group.casefold()]
        if options.named_inputs:
            names = [name for name in names if name in options.named_inputs]
        if not options.tables or origin in options.tables:
            found |= choices_in(rows.frame, names)
    return found


def _for_numbers(job: Job, tables: dict[str, _Rows], choices: Choices) -> Job:
    """The job as the reader of paired samples takes it, which knows only numbers."""
    options: FilesOptions = job.options
    numeric = [
        origin
        for origin, rows in tables.items()
        if any(holds_numbers(column) for name, column in rows.frame.items() if name not in choices)
        and origin in job.catalogue.tables
    ]
    inputs = tuple(name for name in options.inputs if name not in choices)
    if not options.inputs:
        if len(numeric) > 1 and not options.table:
            raise InputError(
                f"Any of {listing(numeric)} may hold the designs' parameters. Name the one that "
                "does, with --set inputs=FILE."
            )
        vectors = (name for name in vectors_along_samples(job) if name.casefold() != SUGGESTED)
        inputs = options.table or tuple(numeric) or tuple(vectors)
    for origin in set(numeric) & set(inputs or numeric):
        table = job.catalogue.table(origin)
        table.give([at for at, name in enumerate(table.frame.columns) if name in choices], "choice")
    files = (file_column(rows.frame) for rows in tables.values() if len(rows.frame))
    key = options.key or next(filter(None, files), "")
    kept = {origin: job.catalogue.tables[origin] for origin in numeric}
    options = options.model_copy(update={"inputs": inputs, "key": key})
    return replace(job, options=options, catalogue=replace(job.catalogue, tables=kept))

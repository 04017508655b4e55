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
from uq_files.pairing.array_inputs import SampleInputs, joined_inputs
from uq_files.pairing.job import Job
from uq_files.pairing.table_inputs import samples_named
from uq_files.sampling.parameters import vectors_along_samples
from uq_files.sampling.sample_inputs import paired_inputs
from uq_files.sources.columns import position_of
from uq_readers import listing, sensor_columns, text_of

_NO = ("", "0", "0.0", "false", "no", "n", "nan", "none", "<na>")


@dataclass(frozen=True, eq=False)
class DesignTable:
    """The arrays have a row for each sample."""

    quantities: tuple[Quantity, ...]
    values: Array  # (samples, steps, parameters), and NaN where a sample has no row
    suggested: Array
    groups: Array | None
    dated: bool


def design_table(job: Job) -> DesignTable:
    """From the arrays and tables that are inputs, or else from the data's own."""
    options = job.options
    catalogue = job.catalogue
    labels = job.axes.first[job.axes.sample].values
    count = len(labels)
    suggested = np.zeros(count, dtype=bool)
    lists: dict[str, pd.DataFrame] = {}
    for origin in dict.fromkeys([*catalogue.tables, *options.tables]):
        table = catalogue.table(origin)
        if (at := position_of(table.frame, SUGGESTED)) is not None:
            marked = ~table.frame.iloc[:, at].map(text_of).str.strip().str.lower().isin(_NO)
            table.take_out([at], SUGGESTED)
            samples = _samples_of(origin, table.frame, labels)
            suggested[samples[marked.to_numpy() & (samples >= 0)]] = True
            lists |= {origin: table.frame[samples >= 0]} if marked.all() else {}
    tables = {name: files for name, files in catalogue.tables.items() if name not in lists}
    if not options.inputs:
        if len(tables) > 1 and not options.table:
            raise InputError(
                f"Any of {listing(tables)} may hold the designs' parameters. Name the one that "
                "does, with --set inputs=FILE."
            )
        names = options.table or tuple(tables) or vectors_along_samples(job)
        options = options.model_copy(update={"inputs": names})
    job = replace(job, options=options, catalogue=replace(catalogue, tables=tables))
    parts, paired = paired_inputs(job)
    inputs = joined_inputs(parts) if parts else SampleInputs((), np.empty((count, 1, 0)))
    values = inputs.values.astype(np.float64)
    for origin, rows in lists.items():
        if len(rows) and inputs.channels:
            values = _with_listed(values, inputs.channels, origin, rows, job)
    groups = next((table.groups for table in paired if table.groups is not None), None)
    groups = job.group_labels(count) if groups is None else groups
    dated = any(table.dates is not None for table in paired)
    return DesignTable(inputs.channels, values, suggested, groups, dated)


def _samples_of(origin: str, table: pd.DataFrame, labels: Array) -> Array:
    """Each row's sample, or -1, by the column that names the most."""
    named = [
        samples_named(column, labels, len(labels))
        for _, column in table.items()
        if not is_numeric_dtype(column)
    ]
    if not named:
        raise InputError(
            f"{origin} marks designs as {SUGGESTED}, but has no column of their names. Add one."
        )
    return max(named, key=lambda samples: np.count_nonzero(samples >= 0))


def _with_listed(
    values: Array, quantities: tuple[Quantity, ...], origin: str, rows: pd.DataFrame, job: Job
) -> Array:
    """A list of suggestions gives the parameters of the designs that no other table has."""
    samples = _samples_of(origin, rows, job.axes.first[job.axes.sample].values)
    listed = sensor_columns(rows, Histories(quantities, 1)).to_numpy()
    lacking = np.isnan(values[samples]).all(axis=(1, 2))
    values[samples[lacking]] = listed[lacking, None]
    return values

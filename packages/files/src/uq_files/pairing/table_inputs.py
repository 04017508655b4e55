"""Pairing the rows of a table with the samples of a field."""

import re
from dataclasses import dataclass
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories
from uq_core.errors import InputError
from uq_files.axes.vocabulary import FILE_AXIS
from uq_files.options import FilesOptions, file_name
from uq_files.pairing.array_inputs import SampleInputs
from uq_files.pairing.job import Job
from uq_files.sources.columns import check_times_read, position_of
from uq_readers import (
    SAMPLE_NAME,
    elapsed,
    find_columns,
    listing,
    looks_ordered,
    named_like,
    plain_name,
    reading_columns,
    sensor_columns,
    stack_histories,
    text_of,
    time_columns,
    time_units,
    timed_readings,
)

_MESH_SUFFIX = re.compile(
    r"\.(vt[ukisrpm]|pvd|pvtu|xdmf|xmf|e|exo|ex2|foam|csv|nc|h5|npy|npz|mat)$"
)
_COUNTER = re.compile("(?i)id|sample")  # as loggers number their rows


@dataclass(frozen=True, eq=False)
class TableInputs:
    inputs: SampleInputs  # NaN for a sample that has no rows
    present: Array  # (samples,)
    groups: Array | None = None
    dates: Array | None = None  # where each sample is one dated row


def pair_table(origin: str, table: pd.DataFrame, job: Job) -> TableInputs:
    """A row for each sample, a block of rows for each, or a column for each."""
    options = job.options
    axis = job.axes.first[job.axes.sample]
    count = len(axis)
    labels = axis.values if axis.name in job.axes.first.coords else None
    if labels is not None and labels.dtype.kind in "OSU" and not options.key:
        of_column = samples_named(pd.Series(table.columns), labels, count)
        if (of_column >= 0).sum() > count / 2:
            return _from_columns(origin, table, of_column, count, job)

    key, sample = _samples_of_rows(origin, table, labels, count, job)
    name = file_name(origin)
    if strays := (sample < 0).sum():
        job.notes.append(f"{strays} rows of {name} belong to no field and were left out.")
    table = table[sample >= 0]
    sample = sample[sample >= 0]
    long = len(sample) >= 1.5 * len(np.unique(sample))
    group = position_of(table, options.group)
    how = "in order" if key is None else f"by {table.columns[key]}"
    job.notes.append(f"The rows of {name} are paired with the fields {how}.")
    reserved = [key, group, *named_like(table, SAMPLE_NAME)]
    clocks = time_columns(table, options.time) if long else []
    read = job.catalogue.used[origin]
    for role, positions in (("sample", [key]), ("group", [group]), ("time", clocks[:1])):
        read.give([at for at in positions if at is not None], role)
    channels = job.channels(origin, table, reserved + clocks)

    sensors = Histories(channels, 1, missing=options.missing, tables=options.for_tables)
    if long:
        readings = timed_readings(table, sensors)
    else:  # a repeated row must agree with its first, which equal times make sure of
        readings = sensor_columns(table, sensors).set_axis(pd.Index(0 * sample, name="time"))
        if not isinstance(table.index, pd.DatetimeIndex) and _shuffled_unasked(job):
            _check_unordered(origin, table, readings)
    owners = sample if key is None else table.iloc[:, key].to_numpy()
    firsts = np.sort(np.unique(sample, return_index=True)[1])
    owners = pd.Series(owners[firsts], sample[firsts])[sample].to_numpy()  # in one spelling
    times, histories = stack_histories(readings, owners)

    def by_sample(of_firsts: Array) -> Array:
        return pd.Series(of_firsts, sample[firsts]).reindex(range(count)).to_numpy()

    values = np.full((count, *histories.shape[1:]), np.nan)
    values[sample[firsts]] = histories
    groups = dates = None
    if group is not None:
        if table.iloc[:, group].groupby(sample).nunique().max() > 1:
            raise InputError(
                f"{options.group} changes within a sample. Give each sample one group."
            )
        groups = by_sample(table.iloc[firsts, group].to_numpy())
    if isinstance(table.index, pd.DatetimeIndex) and not long:
        dates = by_sample(table.index[firsts].to_numpy())
    present = np.isin(np.arange(count), sample)
    return TableInputs(
        _inputs(channels, values, times, time_units(table, options.time)), present, groups, dates
    )


def _shuffled_unasked(job: Job) -> bool:
    """Whether neither the user nor the data has said that the samples are independent."""
    options = job.options
    axis = str(job.axes.sample)
    own = axis in job.catalogue.array(options.field[0]).dims
    counted = job.catalogue.has_field_table and _COUNTER.match(axis)
    named = own and SAMPLE_NAME.fullmatch(axis) and not counted
    stated = options.samples or options.axes or options.key or options.group
    return options.ordered is None and not (named or stated)


def _check_unordered(origin: str, table: pd.DataFrame, readings: pd.DataFrame) -> None:
    """Shuffled steps of a record give a coverage that says nothing about the future."""
    independent = "If the rows are independent samples, --set ordered=false."
    check_times_read(origin, table, independent)
    numbers = table.iloc[:, reading_columns(table, range(table.shape[1]))]
    if looks_ordered(numbers.select_dtypes("number"), readings):
        raise InputError(
            f"The rows of {origin} look ordered in time, but no column was read as the time. Name "
            f"it with --set time=COLUMN, or keep the order with --set ordered=true. {independent}"
        )


def _inputs(
    channels: tuple[Quantity, ...], values: Array, times: Array | None, units: str
) -> SampleInputs:
    if times is None or len(times) < 2:
        return SampleInputs(channels, values)
    return SampleInputs(channels, values, (), elapsed(times), units)


def _from_columns(
    origin: str, table: pd.DataFrame, sample: Array, count: int, job: Job
) -> TableInputs:
    columns = tuple(Quantity(str(name)) for name in table.columns[sample >= 0])
    readings = timed_readings(
        table, Histories(columns, 1, missing=job.options.missing, tables=job.options.for_tables)
    )
    job.catalogue.used[origin].give(np.flatnonzero(sample >= 0), "input")
    times, (histories,) = stack_histories(readings, np.zeros(len(table)))
    values = np.full((count, len(histories), 1), np.nan)
    values[sample[sample >= 0], :, 0] = histories.T
    name = PureWindowsPath(origin).stem
    note = f"Each column of {file_name(origin)} is one sample's history of the input `{name}`."
    job.notes.append(note)
    present = np.isin(np.arange(count), sample)
    return TableInputs(
        _inputs((Quantity(name),), values, times, time_units(table, job.options.time)), present
    )


def _samples_of_rows(
    origin: str, table: pd.DataFrame, labels: Array | None, count: int, job: Job
) -> tuple[int | None, Array]:
    """Return the position of the key column, and each row's sample or -1."""
    options = job.options
    if options.key != "row":
        for at in _key_candidates(origin, table, str(job.axes.sample), options):
            sample = samples_named(table.iloc[:, at], labels, count)
            if len(np.unique(sample[sample >= 0])) > min(count, table.iloc[:, at].nunique()) / 2:
                return at, sample
        # Only an array has an order of its own. That of files depends on how they are sorted.
        named = options.key or named_like(table, SAMPLE_NAME, [options.group])
        if named or job.axes.sample == FILE_AXIS or len(table) != count:
            examples = listing(range(count) if labels is None else labels, 3)
            raise InputError(
                f"No column of {origin} says which of the {count} samples ({examples}) each of its "
                f"{len(table)} rows belongs to. Add one, and name it with --set key=COLUMN; or if "
                "the rows are in the samples' order, --set key=row."
            )
    if len(table) % count or not len(table):
        raise InputError(
            f"{origin} has {len(table)} rows, which do not divide among {count} samples. Add a "
            "column that names each row's sample."
        )
    return None, np.arange(len(table)) // (len(table) // count)


def _key_candidates(
    origin: str, table: pd.DataFrame, axis: str, options: FilesOptions
) -> list[int]:
    own = [at for at, _ in find_columns(table, [options.key or axis]).values()]
    if options.key and not own:
        raise InputError(f"{origin} has no column {options.key}: only {listing(table.columns)}.")
    texts = [at for at, kind in enumerate(table.dtypes) if not pd.api.types.is_numeric_dtype(kind)]
    return own if options.key else [*texts, *own, *named_like(table, SAMPLE_NAME, [options.group])]


def _spelling(value: object) -> str:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return plain_name(_MESH_SUFFIX.sub("", PureWindowsPath(text_of(value).strip()).name.casefold()))


def samples_named(keys: pd.Series, labels: Array | None, count: int) -> Array:
    """A key is a label, a file's name with or without its ending, or the number in that name."""
    codes, distinct = pd.factorize(keys)
    words = [_spelling(key) for key in distinct]
    if labels is None:
        # Numbers count from 0 or from 1, and only a complete set can tell which.
        ranges = ([str(at + base) for at in range(count)] for base in (0, 1))
        names = next((names for names in ranges if set(names) == set(words)), [])
    else:
        names = [_spelling(label) for label in labels]
        numbers = [re.findall(r"\d+", name) for name in names]
        if not set(names) & set(words) and all(numbers):
            names = [str(int(found[-1])) for found in numbers]
            # Keys from 1 against files from 0 would match all but one, each to its neighbour.
            if not (set(words) <= set(names) or set(names) <= set(words)):
                names = []
    sample_of = {name: at for at, name in enumerate(names)}
    if len(sample_of) < len(names):
        sample_of = {}
    return np.array([*(sample_of.get(word, -1) for word in words), -1])[codes]

"""What `uq inspect` prints."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from uq_core.cli import parse_options, print_table
from uq_core.data.dataset import time_label
from uq_core.data.designs import Study
from uq_core.data.geometry import Mesh
from uq_core.data.network import Network
from uq_core.errors import InputError
from uq_core.io import units_of
from uq_core.runtime import Progress
from uq_core.workflows import Plan, prepare
from uq_files.axes.vocabulary import TIME_AXIS, UNNAMED, dims, is_time, leaf
from uq_files.commands.command_line import plan_of, printable, run_command
from uq_files.options import FilesOptions
from uq_files.sources.catalogue import Catalogue, open_data
from uq_files.sources.pieces import PIECE
from uq_readers import SAMPLE_NAME, Roles, listing

# What published operator-learning sets call their inputs and their fields.
_USUAL_PAIRS = (
    *(("x", "y"), ("a", "u"), ("f", "u"), ("coeff", "sol")),
    *(("input", "output"), ("inputs", "outputs"), ("inputs", "targets"), ("inputs", "field")),
)
_VIRTUAL = {"sensors": "12"}
_BOOKKEEPING = re.compile(
    r"(?i)(^|_)(mc)?date(sec)?($|_)|^(time_|nstep|n[ds]cur|average_(T\d|DT)|yyyy|doy$)"
)
_SENSOR_AXIS = re.compile(r"(?i)(sensor|probe|parameter|feature)s?")
_MOST_LISTED = 100
_NETWORK = "If its points are stations, --set sensors=all makes a map between them instead."


def print_inspection(path: Path, settings: list[str], flags: dict[str, Any], toml: bool) -> None:
    given = parse_options(settings)
    asked = plan_of(path, "auto", flags, given).case_options
    assert isinstance(asked, FilesOptions)
    catalogue = open_data(path, asked)
    if not toml:
        rows = [[printable(cell) for cell in row] for row in _contents(catalogue)]
        print_table(("name", "shape", "type", "units"), rows[:_MOST_LISTED])
        if len(rows) > _MOST_LISTED:
            print(f"and {len(rows) - _MOST_LISTED} more")
    try:
        choices = [proposed | given for proposed in _proposals(catalogue, asked)]
        options, lines = _first_that_runs(path, choices, flags)
    except InputError as error:
        if toml:
            raise
        for line in _proposed_roles(catalogue):
            print(printable(line))
        print(printable(f"Not ready to run. {error}"))
        print("`uq inspect` takes the same --set options, to try an answer.")
        return
    run = {
        "backend": "auto",
        "case": "files",
        "data": str(path.resolve() if toml else path),
    } | flags
    if toml:
        print("\n".join([*_toml(run), "", "[options]", *_toml(options)]))
        return
    for line in (*lines, "", "To run it (pod is a quicker backend; torch and jax train networks):"):
        print(printable(line))
    print(printable(f"  {run_command(run, options)}"))


def _first_that_runs(
    path: Path, choices: list[dict[str, str]], flags: dict[str, Any]
) -> tuple[dict[str, str], list[str]]:
    errors = []
    for options in choices:
        try:
            return options, _dry_run(plan_of(path, "auto", flags, options))
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _proposals(catalogue: Catalogue, given: FilesOptions) -> list[dict[str, str]]:
    """The likeliest options, and then the same with fewer virtual sensors, for a small field."""
    options = _likeliest(catalogue, given)
    fewer = "sensors" in options and all(array.size < 2**24 for array in catalogue.arrays.values())
    others = [options | {"sensors": str(count)} for count in (4, 1) if fewer]
    # Designs need no inputs but their shapes.
    shapes = (
        [{"field": options["field"]}]
        if "sensors" in options and catalogue.meshes and "field" in options
        else []
    )
    # One survey has no samples, and can only be a network.
    return [
        *shapes,
        options,
        *others,
        *([] if given.inputs or given.virtual else [{"sensors": "all"}]),
    ]


def _likeliest(catalogue: Catalogue, given: FilesOptions) -> dict[str, str]:
    """The likeliest field and inputs. They are printed for the user to read, never run unseen."""
    found = catalogue.field_candidates(given.inputs)
    by_word = {leaf(name).casefold(): name for name in found}
    pairs = [(by_word[a], by_word[b]) for a, b in _USUAL_PAIRS if {a, b} <= by_word.keys()]
    fields = given.field or ((pairs[0][1],) if pairs else _likeliest_fields(catalogue, found))
    has_inputs = given.inputs or given.virtual or given.table
    if not found or (fields and catalogue.find(fields[0]) is None):  # a table is the field
        if len(catalogue.tables) != 1 or has_inputs:
            return {}
        return _VIRTUAL if not fields or _is_long(catalogue, fields) else {}
    if not fields:
        return {}
    options = {"field": ",".join(fields)}
    partners = [inputs for inputs, field in pairs if field in fields]
    if has_inputs or (not partners and len(catalogue.tables) > 1):
        return options
    inputs = partners[:1] or list(catalogue.tables) or _beside(catalogue, fields, found)
    return options | ({"inputs": ",".join(inputs)} if inputs else _VIRTUAL)


def _is_long(catalogue: Catalogue, fields: tuple[str, ...]) -> bool:
    """Whether the only table has a row for each point, and so no other columns to predict from."""
    table = catalogue.table(*catalogue.tables)
    roles = Roles(table.frame, table.options, fields, catalogue.options.samples)
    return roles.long or (roles.dated and bool(roles.samples))


def _likeliest_fields(catalogue: Catalogue, found: list[str]) -> tuple[str, ...]:
    axes = {name: dims(catalogue.arrays[name]) for name in found}
    alike = len({tuple(catalogue.arrays[name].sizes.items()) for name in found}) == 1
    if len(found) == 1 or (alike and not any(map(UNNAMED.fullmatch, axes[found[0]]))):
        return tuple(found)
    # Beside a field, an array along an axis of sensors is its input.
    others = tuple(name for name in found if not any(map(_SENSOR_AXIS.fullmatch, axes[name])))
    return others if len(others) == 1 else ()


def _beside(catalogue: Catalogue, fields: tuple[str, ...], found: list[str]) -> list[str]:
    """Arrays with fewer axes that start like the field's are its parameters or its log."""
    field = catalogue.array(fields[0])
    return [
        name
        for name, array in catalogue.variables().items()
        if name not in fields
        and (name in found or not UNNAMED.fullmatch(dims(field)[0]))
        and not _tells_time(name, array)
        and not set(array.dims) & set(catalogue.meshes)
        and 0 < array.ndim <= min(3 if _in_runs(array) else 2, field.ndim)
        and next(iter(array.sizes.items())) == next(iter(field.sizes.items()))
    ]


def _in_runs(array: xr.DataArray) -> bool:
    names = dims(array)
    return len(names) > 1 and bool(SAMPLE_NAME.fullmatch(names[0])) and is_time(array, names[1])


def _tells_time(name: str, array: xr.DataArray) -> bool:
    """Models write the date, the step's number and the like beside their fields."""
    word = leaf(name)
    if _BOOKKEEPING.search(word) or TIME_AXIS.fullmatch(word) or " since " in units_of(array):
        return True
    if array.ndim != 1 or array.size > 2**24 or not is_time(array, dims(array)[0]):
        return False
    steps = np.diff(array.values.astype(float))
    return bool((steps > 0).all() or (steps == 0).all())


def _dry_run(plan: Plan) -> list[str]:
    """Prepare the data just as the run will."""
    data = prepare(plan, Progress())
    if isinstance(data, Network):
        counts = f"Enough stations: each of {data.reports.reporting.sum():,} can be left out."
        return [data.source.description, *data.source.notes, counts]
    if isinstance(data, Study):
        return [
            data.source.description,
            *data.source.notes,
            f"Enough designs: {len(data.designs):,}.",
        ]
    method = plan.method
    needed = method.rule.samples_needed(method.level, data.test.targets.channels)
    counts = (
        f"Enough samples: {len(data.train)} to train, {len(data.calibration)} to calibrate and "
        f"{len(data.test)} to test. `{method.name}` at alpha {method.level.alpha} needs {needed} "
        "to calibrate."
    )
    lines = [data.source.description, *data.source.notes, counts]
    layout = data.test.layout
    stations = isinstance(layout.geometry, Mesh) and not layout.geometry.cells
    return [*lines, _NETWORK] if stations and layout.inputs.virtual else lines


def _contents(catalogue: Catalogue) -> Iterator[tuple[str, str, str, str]]:
    for name, array in catalogue.arrays.items():
        if not array.encoding.get(PIECE):
            sizes = array.sizes.items()
            shape = ", ".join(
                f"{n}" if UNNAMED.fullmatch(str(d)) else f"{d}: {n}" for d, n in sizes
            )
            yield name, shape, str(array.dtype), units_of(array)
    for name, reason in catalogue.skipped.items():
        yield name, f"not read: {reason}", "", ""
    for name in catalogue.tables:
        try:
            table = catalogue.table(name).frame
        except InputError as error:
            if catalogue.path.is_file():
                raise
            yield name, f"not read: {error}", "", ""
            continue
        span = ""
        if isinstance(table.index, pd.DatetimeIndex) and len(table):
            times = table.index.to_numpy()
            span = f", {time_label(times.min())} to {time_label(times.max())}"
        yield name, f"{len(table)} rows{span}: {listing(table.columns)}", "table", ""


def _proposed_roles(catalogue: Catalogue) -> Iterator[str]:
    for name in islice(catalogue.tables, _MOST_LISTED):
        with suppress(InputError):  # the contents have said why
            table = catalogue.table(name)
            roles = Roles(table.frame, table.options, samples="")
            roles.record_in(table)
            table.give(roles.values, "value")
            yield table.described()


def _toml(values: dict[str, Any]) -> list[str]:
    return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()]

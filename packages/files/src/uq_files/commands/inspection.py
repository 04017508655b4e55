"""What `uq inspect` prints."""

import json
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from uq_core.cli import parse_options, print_table
from uq_core.data.dataset import time_label
from uq_core.errors import InputError
from uq_core.io import SAMPLE_NAME
from uq_core.runtime import Progress
from uq_core.workflows import Plan, make_plan, prepare
from uq_files.axes.vocabulary import TIME_AXIS, UNNAMED, dims, is_time, leaf, listing
from uq_files.case import field_candidates
from uq_files.options import FilesOptions
from uq_files.sources.catalogue import Catalogue, open_data
from uq_files.sources.pieces import PIECE

# What published operator-learning sets call their inputs and their fields.
_USUAL_PAIRS = (
    *(("x", "y"), ("a", "u"), ("f", "u"), ("coeff", "sol")),
    *(("input", "output"), ("inputs", "outputs"), ("inputs", "targets"), ("inputs", "field")),
)
_SENSORS = 12
_BOOKKEEPING = re.compile(
    r"(?i)(^|_)(mc)?date(sec)?($|_)|^(time_|nstep|n[ds]cur|average_(T\d|DT)|yyyy|doy$)"
)
_SENSOR_AXIS = re.compile(r"(?i)(sensor|probe|parameter|feature)s?")
_MOST_LISTED = 100


def print_inspection(path: Path, settings: list[str], flags: dict[str, Any], toml: bool) -> None:
    given = parse_options(settings)
    asked = _plan(path, given, flags).case_options
    assert isinstance(asked, FilesOptions)
    catalogue = open_data(path, asked)
    if not toml:
        rows = [[printable(cell) for cell in row] for row in _contents(catalogue, asked.sheet)]
        print_table(("name", "shape", "type", "units"), rows[:_MOST_LISTED])
        if len(rows) > _MOST_LISTED:
            print(f"and {len(rows) - _MOST_LISTED} more")
    try:
        options, lines = _first_that_runs(
            path, [o | given for o in proposals(catalogue, asked)], flags
        )
    except InputError as error:
        if toml:
            raise
        print(printable(f"Not ready to run. {error}"))
        print("`uq inspect` takes the same --set options, to try an answer.")
        return
    if toml:
        values = {"backend": "auto", "case": "files", "data": str(path.resolve()), **flags}
        print("\n".join([*_toml(values), "", "[options]", *_toml(options)]))
        return
    words = ["uq", "run", "--backend", "auto", "--case", "files", "--data", str(path)]
    words += [word for name, value in flags.items() for word in (f"--{name}", str(value))]
    words += [word for name, value in options.items() for word in ("--set", f"{name}={value}")]
    for line in (*lines, "", "To run it (pod is a quicker backend; torch and jax train networks):"):
        print(printable(line))
    print(printable(f"  {shlex.join(words)}"))


def _first_that_runs(
    path: Path, choices: list[dict[str, str]], flags: dict[str, Any]
) -> tuple[dict[str, str], list[str]]:
    errors = []
    for options in choices:
        try:
            return options, list(_survey(_plan(path, options, flags)))
        except InputError as error:
            errors.append(error)
    raise errors[0]


def proposals(catalogue: Catalogue, given: FilesOptions) -> list[dict[str, str]]:
    """The likeliest options, and then the same with fewer virtual sensors, for a small field."""
    options = likeliest_options(catalogue, given)
    fewer = "sensors" in options and all(array.size < 2**24 for array in catalogue.arrays.values())
    return [options, *(options | {"sensors": str(count)} for count in (4, 1) if fewer)]


def likeliest_options(catalogue: Catalogue, given: FilesOptions) -> dict[str, str]:
    """The likeliest field and inputs. They are printed for the user to read, never run unseen."""
    options: dict[str, str] = {}
    options = {}
    found = [name for name in field_candidates(catalogue) if name not in given.inputs]
    by_word = {leaf(name).casefold(): name for name in found}
    pairs = [(by_word[a], by_word[b]) for a, b in _USUAL_PAIRS if {a, b} <= by_word.keys()]
    has_inputs = bool(given.inputs or given.virtual or given.table)
    fields = given.field
    if not fields and pairs:
        fields = (pairs[0][1],)
    elif not fields and found:
        layouts = {tuple(catalogue.arrays[name].sizes.items()) for name in found}
        labelled = not any(map(UNNAMED.fullmatch, dims(catalogue.arrays[found[0]])))
        fields = tuple(found) if len(found) == 1 or (len(layouts) == 1 and labelled) else ()
        # Beside a field, an array along an axis of sensors is its input.
        others = [
            n for n in found if not any(map(_SENSOR_AXIS.fullmatch, dims(catalogue.arrays[n])))
        ]
        fields = fields or tuple(others if len(others) == 1 else ())
    if not found or (fields and catalogue.find(fields[0]) is None):  # a table is the field
        alone = len(catalogue.tables) == 1 and not has_inputs
        return (
            {"sensors": str(_SENSORS)}
            if alone and (not fields or "*" in str(*catalogue.tables))
            else {}
        )
    if not fields:
        return {}
    options["field"] = ",".join(fields)
    if has_inputs:
        return options
    partners = [inputs for inputs, field in pairs if field in fields]
    if partners:
        options["inputs"] = partners[0]
    elif len(catalogue.tables) == 1:
        options["inputs"] = next(iter(catalogue.tables))
    elif not catalogue.tables:
        field = catalogue.array(fields[0])
        # Arrays with fewer axes that start like the field's are its parameters or its log.
        beside = [
            name
            for name, array in catalogue.arrays.items()
            if name not in fields
            and array.dtype.kind in "biuf"
            and not array.encoding.get("coordinate")
            and not name.endswith(("bnds", "bounds"))
            and (name in found or not UNNAMED.fullmatch(dims(field)[0]))
            and not array.encoding.get(PIECE)
            and not _tells_time(name, array)
            and not set(array.dims) & set(catalogue.meshes)
            and 0 < array.ndim <= min(2 + _in_runs(array), field.ndim)
            and next(iter(array.sizes.items())) == next(iter(field.sizes.items()))
        ]
        options |= {"inputs": ",".join(beside)} if beside else {"sensors": str(_SENSORS)}
    return options


def _in_runs(array: xr.DataArray) -> bool:
    names = dims(array)
    return len(names) > 1 and bool(SAMPLE_NAME.fullmatch(names[0])) and is_time(array, names[1])


def _tells_time(name: str, array: xr.DataArray) -> bool:
    """Models write the date, the step's number and the like beside their fields."""
    if (
        _BOOKKEEPING.search(leaf(name))
        or TIME_AXIS.fullmatch(leaf(name))
        or " since " in str(array.attrs.get("units"))
    ):
        return True
    if array.ndim != 1 or array.size > 2**24 or not is_time(array, dims(array)[0]):
        return False
    steps = np.diff(array.values.astype(float))
    return bool((steps > 0).all() or (steps == 0).all())


def _plan(path: Path, options: dict[str, str], flags: dict[str, Any]) -> Plan:
    given = {"backend": "auto", "case": "files", "data": path, "options": options, **flags}
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    return make_plan(given)


def _survey(plan: Plan) -> Iterator[str]:
    """Prepare the data just as the run will."""
    data, method = prepare(plan, Progress()), plan.method
    needed = method.rule.samples_needed(method.level, data.test.targets.channels)
    yield data.source.description
    yield from data.source.notes
    yield (
        f"Enough samples: {len(data.train)} to train, {len(data.calibration)} to calibrate and "
        f"{len(data.test)} to test. `{method.name}` at alpha {method.level.alpha} needs {needed} "
        "to calibrate."
    )


def _contents(catalogue: Catalogue, sheet: str) -> Iterator[tuple[str, str, str, str]]:
    for name, array in catalogue.arrays.items():
        if array.encoding.get(PIECE):
            continue
        sizes = [
            f"{n}" if UNNAMED.fullmatch(str(d)) else f"{d}: {n}" for d, n in array.sizes.items()
        ]
        yield name, ", ".join(sizes), str(array.dtype), str(array.attrs.get("units", ""))
    for name, reason in catalogue.skipped.items():
        yield name, f"not read: {reason}", "", ""
    for name in catalogue.tables:
        try:
            table = catalogue.table(name, sheet)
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


def _toml(values: dict[str, Any]) -> list[str]:
    return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()]


def printable(text: str) -> str:
    """Names in a file must not reach the terminal as control codes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)

"""What `uq inspect` prints."""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from uq_core.cli import parse_options, print_table
from uq_core.data.dataset import time_label
from uq_core.errors import InputError
from uq_core.runtime import Progress
from uq_core.workflows import Plan, make_plan, prepare
from uq_files.axes import UNNAMED, dims, leaf
from uq_files.case import field_candidates
from uq_files.catalogue import Catalogue, listing, open_data
from uq_files.formats.meshes import FILE_AXIS
from uq_files.options import FilesOptions

# What published operator-learning sets call their inputs and their fields.
_USUAL_PAIRS = (
    *(("x", "y"), ("a", "u"), ("f", "u"), ("coeff", "sol")),
    *(("input", "output"), ("inputs", "outputs"), ("inputs", "targets"), ("inputs", "field")),
)
_SENSORS = 12
_MOST_LISTED = 100


def print_inspection(path: Path, settings: list[str], flags: dict[str, Any], toml: bool) -> None:
    given = parse_options(settings)
    asked = _plan(path, given, flags).case_options
    assert isinstance(asked, FilesOptions)
    catalogue = open_data(path)
    if not toml:
        rows = [[_printable(cell) for cell in row] for row in _contents(catalogue, asked.sheet)]
        print_table(("name", "shape", "type", "units"), rows[:_MOST_LISTED])
        if len(rows) > _MOST_LISTED:
            print(f"and {len(rows) - _MOST_LISTED} more")
    options = propose(catalogue, asked) | given
    try:
        lines = list(_survey(_plan(path, options, flags)))
    except InputError as error:
        if toml:
            raise
        print(_printable(f"Not ready to run. {error}"))
        print("`uq inspect` takes the same --set options, to try an answer.")
        return
    if toml:
        values = {"backend": "pod", "case": "files", "data": str(path.resolve()), **flags}
        print("\n".join([*_toml(values), "", "[options]", *_toml(options)]))
        return
    words = ["uq", "run", "--backend", "pod", "--case", "files", "--data", str(path)]
    words += [word for name, value in flags.items() for word in (f"--{name}", str(value))]
    words += [word for name, value in options.items() for word in ("--set", f"{name}={value}")]
    for line in (*lines, "", "To run it (pod takes seconds; torch and jax train networks):"):
        print(_printable(line))
    print(_printable(f"  {shlex.join(words)}"))


def propose(catalogue: Catalogue, given: FilesOptions) -> dict[str, str]:
    """The likeliest field and inputs. They are printed for the user to read, never run unseen."""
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
            and FILE_AXIS not in array.dims
            and 0 < array.ndim <= min(2, field.ndim)
            and next(iter(array.sizes.items())) == next(iter(field.sizes.items()))
        ]
        options |= {"inputs": ",".join(beside)} if beside else {"sensors": str(_SENSORS)}
    return options


def _plan(path: Path, options: dict[str, str], flags: dict[str, Any]) -> Plan:
    given = {"backend": "pod", "case": "files", "data": path, "options": options, **flags}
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


def _printable(text: str) -> str:
    """Names in a file must not reach the terminal as control codes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)

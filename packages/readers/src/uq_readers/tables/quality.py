"""Columns that say whether a reading can be trusted. One that cannot becomes a gap."""

import re
from collections.abc import Sequence
from itertools import filterfalse

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_readers.names import listing
from uq_readers.tables.columns import coded, column_names, positions_of, setting
from uq_readers.tables.roles import Roles
from uq_readers.tables.table import Table

_MARKS = re.compile(
    r"(?i)(qual(ity|ifier)?|qc|qa|q?flag|status|valid(ity)?|_cd$|^qn(_\d+)?$)s?([ _.]?(code|flag))?"
)
_OF_ALL = re.compile(r"(?i)(data|value|opc|tag|sensor|result|reading)?")
_GOOD = re.compile(r"(?i)good.*|ok|valid|pass(ed)?|approved")
_BAD = re.compile(r"(?i)(bad|uncertain|questionable|suspect|invalid|fail|error|missing|stale).*")
_OPC_GOOD = range(192, 256)
_MOST_CODES = 32


def without_bad(table: Table, taken: Sequence[str]) -> None:
    """A column such as `quality` speaks of its whole row, and one such as `T_flag` of `T`."""
    frame = table.frame
    names = column_names(frame)
    folded = {name.casefold(): at for at, name in enumerate(names)}
    stated = positions_of(frame, table.options.quality)
    readings = positions_of(frame, taken)
    owners: dict[int, int | None] = {}
    for at, name in enumerate(names):
        rest = _MARKS.sub("", name).strip(" _.:/-")
        owner = folded.get(rest.casefold()) if rest and rest != name else None
        named = _MARKS.search(name) and (owner is not None or _OF_ALL.fullmatch(rest))
        proposed = named and not table.options.quality and at not in readings
        if at in stated or (proposed and _holds_codes(frame.iloc[:, at])):
            owners[at] = owner
    if not owners:
        return
    others = [at for at in range(len(names)) if at not in owners]
    roles = Roles(frame.iloc[:, others], table.options, taken)
    if roles.times is None and not stated:  # a design's `status` is no mark of a reading
        return
    values = [others[at] for at in roles.values + roles.taken]
    table.frame = frame.copy(deep=False)
    options = table.options
    for at, owner in owners.items():
        codes, distinct = coded(frame.iloc[:, at])
        marks = [str(mark).strip().removesuffix(".0") for mark in distinct]
        good = _good_marks(marks, codes, names[at], table.origin, options.good)
        # A later log may hold nothing but a bad number.
        table.settle(
            good=tuple(dict.fromkeys([*table.options.good, *filterfalse(_GOOD.fullmatch, good)]))
        )
        bad = ~np.append(np.isin(marks, good), True)[codes]  # an empty cell marks nothing
        for column in values if owner is None else [owner]:
            table.frame.isetitem(column, table.frame.iloc[:, column].mask(bad))
        if bad.any():
            table.notes.append(
                f"{names[at]} marks {bad.sum():,} rows of {table.name} as bad. They count as gaps."
            )
    table.take_out(list(owners), "quality")


def _holds_codes(column: pd.Series) -> bool:
    """The quality of steam, or of the air, is a reading."""
    if column.dtype.kind != "f":
        return column.dtype.kind == "O" or column.nunique() <= _MOST_CODES
    return not (column % 1).any() and column.nunique() <= _MOST_CODES


def _good_marks(
    marks: list[str], codes: Array, name: str, origin: str, stated: Sequence[str]
) -> list[str]:
    """Only some words and OPC's numbers mean the same to everyone."""
    usable = {mark.casefold() for mark in stated}
    opc = "192" in {*marks, *usable} and all(mark.isdigit() and int(mark) < 256 for mark in marks)
    usable.update(map(str, _OPC_GOOD if opc else ()))
    good = [mark for mark in marks if mark.casefold() in usable or _GOOD.fullmatch(mark)]
    if usable or all(mark in good or _BAD.fullmatch(mark) for mark in marks):
        return good
    # One mark on every row tells none apart. But a quality of 0 is OPC's bad, and others' good.
    if len(marks) == 1 and codes.min() == 0 and not (marks == ["0"] and "qual" in name.lower()):
        return marks
    commonest = np.bincount(codes + 1).argmax()
    raise InputError(
        f"In {origin}, {name} holds {listing(marks, 12)}, which may mark bad readings. Name the "
        f"good marks, as in {setting('good', [['none', *marks][commonest]])}, or if it is no such "
        "column, --set quality=none."
    )

"""Columns that say whether a reading can be trusted. One that cannot becomes a gap."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_readers.names import listing
from uq_readers.tables.columns import coded, column_names, positions_of, setting
from uq_readers.tables.roles import Roles
from uq_readers.tables.table import Table

_MARKS = re.compile(
    r"(?i)((qu|kv|kw)alit(y|et|eit|é|ät|aet)|qual(ifier)?|qc|qa|q?flag|status|valid(ity)?"
    r"|integrity|questionable|_cd$|^qn(_\d+)?$)s?([ _.]?(code|flag))?"
)
_OF_ALL = re.compile(r"(?i)(data|value|opc|tag|sensor|result|reading)?")
_GOOD = re.compile(r"(?i)good.*|ok|valid|pass(ed)?|approved")
_BAD = re.compile(r"(?i)(bad|uncertain|questionable|suspect|invalid|fail|error|missing|stale).*")
_OPC_GOOD = range(192, 256)
_MOST_CODES = 32


def without_bad(table: Table, taken: Sequence[str]) -> None:
    """A column such as `quality` speaks of its whole row, and one such as `T_flag` of `T`."""
    frame = table.frame
    if not (owners := _owners(table, taken)):
        return
    others = [at for at in range(frame.shape[1]) if at not in owners]
    roles = Roles(frame.iloc[:, others], table.options, taken)
    if roles.times is None and not table.options.quality:  # a design's `status` marks no reading
        return
    values = [others[at] for at in roles.values + roles.taken]
    table.frame = frame.copy(deep=False)
    names = column_names(frame)
    found = list(table.options.good)
    for at, owner in owners.items():
        bad, good = _judged(frame.iloc[:, at], names[at], table, alone=len(owners) == 1)
        found += [f"{names[at]}:{mark}" for mark in good if not _GOOD.fullmatch(mark)]
        for column in values if owner is None else [owner]:
            table.frame.isetitem(column, table.frame.iloc[:, column].mask(bad))
        if count := np.count_nonzero(bad):
            table.notes.append(f"{names[at]} marks {count:,} rows of {table.name} as gaps.")
    table.settle(good=tuple(dict.fromkeys(found)))  # a later log may hold only a bad number
    table.take_out(list(owners), "quality")


def _owners(table: Table, taken: Sequence[str]) -> dict[int, int | None]:
    """The columns of marks, each with the one that it speaks of, if that is not its whole row."""
    frame = table.frame
    names = column_names(frame)
    folded = {name.casefold(): at for at, name in enumerate(names)}
    stated = positions_of(frame, table.options.quality)
    readings = positions_of(frame, taken)
    owners = {}
    for at, name in enumerate(names):
        rest = _MARKS.sub("", name).strip(" _.:/-")
        owner = folded.get(rest.casefold()) if rest and rest != name else None
        named = rest != name and (owner is not None or _OF_ALL.fullmatch(rest))
        free = not table.options.quality and at not in readings
        if at in stated or (free and _holds_marks(frame.iloc[:, at], bool(named))):
            owners[at] = owner
    return owners


def _holds_marks(column: pd.Series, named: bool) -> bool:
    """The quality of steam is a reading, and `Good` and `Bad` are marks under any name."""
    if column.dtype.kind == "O":
        return named or {"good", "bad"} <= {str(mark).lower() for mark in coded(column)[1][:99]}
    return named and column.nunique() <= _MOST_CODES and not (column.astype(float) % 1).any()


def _judged(column: pd.Series, name: str, table: Table, alone: bool) -> tuple[Array, list[str]]:
    """The bad rows and the good marks. Only some words and OPC's numbers mean the same to all."""
    codes, distinct = coded(column)
    marks = [str(mark).strip().removesuffix(".0").casefold() for mark in distinct]
    entries = [entry.casefold().rpartition(":") for entry in table.options.good]
    usable = {mark for owner, _, mark in entries if owner in ("", name.casefold())}
    opc = "192" in {*marks, *usable} and all(mark.isdigit() and int(mark) < 256 for mark in marks)
    usable.update(map(str, _OPC_GOOD if opc else ()))
    good = [mark for mark in marks if mark in usable or _GOOD.fullmatch(mark)]
    if not usable and not all(mark in good or _BAD.fullmatch(mark) for mark in marks):
        # One mark on every row tells none apart, but a quality of 0 may be OPC's word for bad.
        if len(marks) > 1 or codes.min() < 0 or (marks == ["0"] and "qual" in name.lower()):
            commonest = ["none", *distinct][np.bincount(codes + 1).argmax()]
            entry = str(commonest if alone else f"{name}:{commonest}").removesuffix(".0")
            option = setting("good", [*table.options.good, entry])
            raise InputError(
                f"In {table.origin}, {name} holds {listing(distinct, 12)}, which may mark bad "
                f"readings. List all the good marks, as in {option}, or if "
                "it is no such column, --set quality=none."
            )
        good = marks
    return ~np.append(np.isin(marks, good), True)[codes], good  # an empty cell marks nothing

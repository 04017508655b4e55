"""Columns that say whether a reading can be trusted. One that cannot becomes a gap."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_readers.names import listing
from uq_readers.runs import factorized
from uq_readers.tables.columns import (
    column_names,
    is_text,
    positions_of,
    setting,
    time_columns,
)
from uq_readers.tables.roles import Roles
from uq_readers.tables.table import Table

_MARKS = re.compile(
    r"(?i)((qu|kv|kw)alit(y|et|eit|é|ät|aet)|qual(ifier)?|qc|qa|q?flag|status|valid(ity)?"
    r"|integrity|questionable|_cd$|^qn(_\d+)?$|^(is.?)?(good|bad)$)s?([ _.]?(code|flag|string))?"
)
_OF_ALL = re.compile(r"(?i)(data|value|opc|tag|sensor|result|reading|is|q)?")
_GOOD = re.compile(r"(?i)good.*|ok|valid|pass(ed)?|approved")
_BAD = re.compile(r"(?i)(bad|uncertain|questionable|suspect|invalid|fail|error|missing|stale).*")
_OPC_GOOD = range(192, 256)
_OPC_BAD = frozenset(map(str, range(0, 128, 4)))  # and uncertain
_MOST_CODES = 32


def without_bad(table: Table, taken: Sequence[str], keys: Sequence[str]) -> None:
    """A column such as `quality` speaks of its whole row, and one such as `T_flag` of `T`."""
    frame = table.frame
    if not (owners := _owners(table, taken)):
        return
    others = [at for at in range(frame.shape[1]) if at not in owners]
    roles = Roles(frame.iloc[:, others], table.options, taken, samples="")
    values = {others[at] for at in roles.values + roles.taken} - set(positions_of(frame, keys))
    table.frame = frame.copy(deep=False)
    names = column_names(frame)
    found = list(table.options.good)
    for at, owned in owners.items():
        bad, good = _judged(frame.iloc[:, at], names[at], table, alone=len(owners) == 1)
        found += [f"{names[at]}={mark}" for mark in good]
        for column in values.intersection(owned or values):
            table.frame.isetitem(column, table.frame.iloc[:, column].mask(bad))
        if count := np.count_nonzero(bad):
            table.notes.append(f"{names[at]} marks {count:,} rows of {table.name} as gaps.")
    # A later log may hold nothing but a bad mark.
    columns = dict.fromkeys([*table.options.quality, *(names[at] for at in owners)])
    table.settle(quality=tuple(columns), good=tuple(dict.fromkeys(found)))
    table.take_out(list(owners), "quality")


def _owners(table: Table, taken: Sequence[str]) -> dict[int, list[int]]:
    """The columns of marks, each with those that it speaks of, unless that is its whole row."""
    frame = table.frame
    names = column_names(frame)
    stated = positions_of(frame, table.options.quality)
    free = set() if "none" in table.options.quality else set(range(len(names)))
    free -= set(positions_of(frame, taken))
    # In a table of designs, a `status` marks no reading.
    timed = isinstance(frame.index, pd.DatetimeIndex) or time_columns(frame, table.options.time)
    owners = {}
    for at in sorted(free.union(stated)):
        name = names[at]
        stem = _MARKS.sub("", name).strip(" _.:/-")
        owned = _of_stem(stem, names, at) if stem and _MARKS.search(name) else []
        exact = any(names[other].casefold() == stem.casefold() for other in owned)
        # The status of a pump is a reading, as its speed is.
        owning = exact or (owned and "status" not in name.casefold())
        named = timed and _MARKS.search(name) and (owning or _OF_ALL.fullmatch(stem))
        if at in stated or _holds_marks(frame.iloc[:, at], bool(named)):
            owners[at] = [] if _OF_ALL.fullmatch(stem) and not exact else owned
    return owners


def _of_stem(stem: str, names: list[str], own: int) -> list[int]:
    """The column `T`, or else those such as `T.Value` and `T_Avg`."""
    for ending in ("", "[ _.:/-].+"):
        pattern = re.compile(re.escape(stem) + ending, re.IGNORECASE)
        if found := [at for at, name in enumerate(names) if at != own and pattern.fullmatch(name)]:
            return found
    return []


def _holds_marks(column: pd.Series, named: bool) -> bool:
    """The quality of steam is a reading, and words such as `Good` are marks under any name."""
    if not is_text(column):
        codes = column.unique() if named else ()
        return named and len(codes) <= _MOST_CODES and not (pd.Series(codes, dtype=float) % 1).any()
    words = set(map(str, column.iloc[:1000].dropna()))
    known = all(_GOOD.fullmatch(word) or _BAD.fullmatch(word) for word in words)
    return named or (known and any(word.lower().startswith("good") for word in words))


def _judged(column: pd.Series, name: str, table: Table, alone: bool) -> tuple[Array, list[str]]:
    """The bad rows, and the good marks that a later table could not be known to mean."""
    codes, distinct = factorized(column)
    marks = [str(mark).strip().removesuffix(".0").casefold() for mark in distinct]
    entries = [entry.casefold().rpartition("=") for entry in table.options.good]
    usable = {mark for owner, _, mark in entries if owner in ("", name.casefold())}
    opc = "192" in {*marks, *usable} or "opc" in name.casefold()
    opc &= all(mark.isdigit() and int(mark) < 256 for mark in marks)
    usable.update(map(str, _OPC_GOOD if opc else ()))
    good = [mark for mark in marks if mark in usable or _GOOD.fullmatch(mark)]
    if not usable and not all(mark in good or _BAD.fullmatch(mark) for mark in marks):
        # One mark on every row tells none apart, but a quality such as 0 or 24 may be OPC's bad.
        if len(marks) > 1 or codes.min() < 0 or (marks[0] in _OPC_BAD and "qual" in name.lower()):
            commonest = ["none", *distinct][np.bincount(codes.astype(int) + 1).argmax()]
            entry = str(commonest if alone else f"{name}={commonest}").removesuffix(".0")
            option = setting("good", [*table.options.good, entry])
            raise InputError(
                f"In {table.origin}, {name} holds {listing(distinct, 12)}, which may mark bad "
                f"readings. List all the good marks, as in {option}, or if it is no such column, "
                "--set quality=none."
            )
        good = marks
    bad = ~np.append(np.isin(marks, good), True)[codes]  # an empty cell marks nothing
    return bad, good if marks else ["none"]

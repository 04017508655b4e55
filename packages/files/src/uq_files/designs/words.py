"""The columns of a table of designs that hold words: the files' names, and choices of a kind."""

import re
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from uq_core.arrays import Array
from uq_core.data.geometry import Quantity
from uq_core.errors import InputError
from uq_files.sources.columns import position_of
from uq_readers import cells_of, listing, read_text, separator_of, text_of

Choices = Mapping[str, tuple[str, ...]]
_FILE = re.compile(r"(?i)(file|mesh|path)(.?(file|name|path))?")
_WORD = re.compile(r"\w")
_NUMBER = r"[-+]?[\d.,]+(e[-+]?\d+)?"
_MOST_CHOICES = 12
_DESIGNS_A_CHOICE = 4
_FILLED = 0.75


def file_column(table: pd.DataFrame) -> str | None:
    """The one that is named for the designs' files, if any."""
    return next((name for name in map(str, table.columns) if _FILE.fullmatch(name.strip())), None)


def read_words(path: Path) -> pd.DataFrame:
    """A table that holds no number, such as a list of files."""
    lines = read_text(path).replace("\0", "").splitlines()
    separator = separator_of(lines).strip(" ") or ","  # a file's name may hold spaces
    split = ([cell.strip() for cell in cells_of(line, separator)] for line in lines)
    rows = [row for row in split if any(map(_WORD.search, row))]
    # Titles may stand above the names.
    named = (at for at, row in enumerate(rows) if any(map(_FILE.fullmatch, row)))
    full = (at for at, row in enumerate(rows) if len(row) == len(rows[-1]) and all(row))
    names, *body = rows[next(chain(named, full), 0) :] or [[]]
    if not body or any(any(row[len(names) :]) for row in body):
        raise InputError(
            f"{path} is not a table of designs. Give it a line of column names, and under that a "
            "row for each design, with a cell for each name."
        )
    cells = pd.DataFrame(row for row in body if row != names).reindex(columns=range(len(names)))
    return cells.set_axis(names, axis=1).loc[:, list(map(bool, names))]


def holds_numbers(column: pd.Series) -> bool:
    """In most cells. One that was mistyped must be reported, and not hide its column."""
    return is_numeric_dtype(column) or words_of(column).str.fullmatch(_NUMBER).mean() > 0.5


def words_of(column: pd.Series) -> pd.Series:
    """In lower case, and empty where a cell is."""
    return column.map(text_of).where(column.notna(), "").str.strip().str.casefold()


def choices_in(table: pd.DataFrame, names: Iterable[str]) -> Choices:
    """Of these columns, those in which the designs have one of a few words, such as a material."""
    most = min(_MOST_CHOICES, len(table) // _DESIGNS_A_CHOICE)
    texts = {name: words_of(table[name]) for name in names if not is_numeric_dtype(table[name])}
    # A column of remarks is mostly empty. A forgotten material must be reported.
    filled = {name: words for name, words in texts.items() if (words != "").mean() > _FILLED}
    found = {name: tuple(sorted(set(words) - {""})) for name, words in filled.items()}
    return {name: own for name, own in found.items() if len(own) <= most}


def choice_quantities(choices: Choices) -> tuple[Quantity, ...]:
    """A parameter for each word, which is 1 where it is chosen. A lone word needs none."""
    pairs = ((name, word) for name, words in choices.items() if words[1:] for word in words)
    return tuple(Quantity(f"{name} is {word}") for name, word in pairs)


def chosen(table: pd.DataFrame, choices: Choices) -> Array:
    """(rows, choice quantities)"""
    columns = [np.empty((len(table), 0))]
    for name, known in choices.items():
        at = position_of(table, name)
        if at is None and known[1:]:
            raise InputError(f"The run needs each design's {name}: {listing(known)}. Add a column.")
        words = np.array(known * len(table) if at is None else words_of(table.iloc[:, at]))
        for word in sorted(set(words) - set(known)):
            raise InputError(
                f"A design's {name} is '{word}', but the study has only {listing(known)}. Correct "
                "it, or add such designs to the study."
            )
        columns += [words[:, None] == np.array(known)] if known[1:] else []
    return np.hstack(columns)

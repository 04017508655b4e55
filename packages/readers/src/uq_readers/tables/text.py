"""Reading the cells of a text file."""

import csv
import io
import re
import warnings
from contextlib import suppress
from math import inf
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.errors import DtypeWarning

from uq_core.data.table_options import UNSTATED, TableOptions
from uq_core.errors import InputError
from uq_core.io import check_file
from uq_readers.tables.columns import LABEL_NAME
from uq_readers.tables.decimals import COMMA, GAPS, PADDED, with_numbers
from uq_readers.tables.lines import (
    cells_of,
    find_header,
    kind_of,
    labels_of,
    separator_of,
    usual_kinds,
    without_footer,
    without_later_headers,
)
from uq_readers.tables.table import Table
from uq_readers.times.dates import CLOCK

_LARGE = 2**23  # bytes
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_QUOTED_CELL = re.compile(r'(?<![^,;\t\n])"[^"]{0,200}"(?![^,;\t\n])')


def read_text(path: Path) -> str:
    """Read UTF-8, UTF-16 or Windows-1252, with any ending of lines."""
    from charset_normalizer import from_path

    check_file(path)
    # The library ranks texts by how like prose they look, and tables of symbols are not.
    found = from_path(path, threshold=inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
    text = min(found, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if text is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV.")
    return re.sub("\r\n?", "\n", str(text)) if b"\r" in text.raw else str(text)


def preview(text: str) -> list[str]:
    """The first lines, which are enough to find where a table starts."""
    lines = text[: 2**20].split("\n", 2000)
    return lines[: max(1, min(2000, len(lines) - (len(text) > 2**20)))]


def read_cells(path: Path, options: TableOptions = UNSTATED) -> Table:
    """Read a CSV file, and give no column a role yet."""
    check_file(path)
    # pandas reads a large file in threads, and quicker than it could be decoded here. But it
    # would end a cell at a byte of 0, in silence.
    if path.stat().st_size > _LARGE and (data := np.memmap(path, mode="r")).min() > 0:
        head = data[: 2**21].tobytes().rpartition(b"\n")[0]
        tail = data[-(2**17) :].tobytes().partition(b"\n")[2]
        with suppress(UnicodeDecodeError, DtypeWarning, InputError), warnings.catch_warnings():
            warnings.simplefilter("error", DtypeWarning)
            ends = b"\n".join([head, tail]).decode("utf-8-sig").replace("\r\n", "\n")
            return cells_in(ends, str(path), options, whole=path)
    return cells_in(read_text(path), str(path), options)


def cells_in(
    text: str,
    origin: str,
    options: TableOptions = UNSTATED,
    separator: str = "",
    whole: Path | None = None,
) -> Table:
    """Columns that hold anything but numbers and gaps stay text.

    Args:
        whole: the file of which the text is only the start and the end.
    """
    if "\0" in text:  # a power cut leaves many, after a row that may be cut short
        text = re.sub(r"(?m)^[^\n\0]*+\0{8,}", "", text).replace("\0", "")
    start = _QUOTED_CELL.sub(lambda cell: cell[0].replace("\n", " "), text[: 2**16])
    broken = not text.startswith(start)  # a name and its units may stand on two lines of a cell
    text = start + text[2**16 :] if broken else text
    lines = preview(text)
    separator = separator or separator_of(lines)
    try:
        rows = {
            at: cells for at, line in enumerate(lines) if any(cells := cells_of(line, separator))
        }
        usual = usual_kinds(rows, origin)
        header = find_header(rows, usual, origin, options.header)
        first = header.data
        joined = without_later_headers(text, lines, header)
        sample = [row for at, row in rows.items() if at >= first]
        width = max(map(len, sample))
        names = labels_of(lines, header, separator, width)
        commas = separator != "," and any(COMMA.fullmatch(c.strip()) for row in sample for c in row)
        body, footer = without_footer(joined, usual, separator)
        if whole and (body != text or broken or any(line.count('"') % 2 for line in lines[:first])):
            raise InputError(f"{origin} has lines that pandas cannot skip.")
        table = pd.read_csv(
            whole or io.BytesIO(body.encode().split(b"\n", first)[-1]),
            skiprows=first if whole else 0,
            sep=r"\s+" if separator == " " else separator,
            header=None,
            names=range(max(len(names), len(rows[first]))),
            dtype=dict.fromkeys(_names_in_digits(sample, names), str),
            decimal="," if commas else ".",
            na_values=[*GAPS, *options.missing_words],
            keep_default_na=False,
            skipinitialspace=f"{separator} " in body,
            low_memory=bool(whole),
        )
    except (pd.errors.ParserError, pd.errors.EmptyDataError, csv.Error) as error:
        words = re.sub(r"(?<=line )\d+", lambda at: str(int(at[0]) + first), str(error).strip())
        raise InputError(
            f"{origin} is not a regular table: {words}. Give each row as many cells as there are "
            "names, or state the line of the names, as in --set header=3."
        ) from None
    if any(names[width:]) and table.iloc[:, width:].isna().all(axis=None):
        raise InputError(
            f"{origin} has {len(names)} column names in line {header.names + 1}, but only {width} "
            "values in a row, so their columns are in doubt. Put quotes around each name that "
            "holds a space or a separator, and write a separator for each empty cell."
        )
    if table[0].hasnans:
        table = table.dropna(how="all")
    if table.iloc[:, len(names) :].notna().any(axis=None):
        names = _with_unnamed(names, table, rows[first], origin)
    filled = [at for at, name in enumerate(names) if name or table[at].notna().any()]
    table = table[filled].set_axis([names[at] for at in filled], axis=1)
    titles = "\n".join(lines[: header.names] + lines[header.names + 1 : first])
    read = Table(with_numbers(table, commas, separator, origin), origin, options, titles)
    if joined != text:
        read.notes.append(f"{read.name} repeats its column names. Its parts were read as one.")
    if footer:
        read.notes.append(
            f"The last {footer} lines of {read.name} are not data, and were left out."
        )
    return read


def _names_in_digits(sample: list[list[str]], names: list[str]) -> list[int]:
    """The columns that pandas would take for numbers, though their leading zeros may matter."""
    found = []
    for at, name in enumerate(names):
        cells = [row[at].strip() for row in sample[:200] if at < len(row)]
        numbered = LABEL_NAME.fullmatch(name) and any(map(kind_of, cells))
        if numbered or any(map(PADDED.fullmatch, cells)):
            found.append(at)
    return found


def _with_unnamed(names: list[str], table: pd.DataFrame, row: list[str], origin: str) -> list[str]:
    """A space parts a clock from its date, and R leaves its first column, of row names, unnamed."""
    clocks = [at for at, cell in enumerate(row) if ":" in cell and CLOCK.fullmatch(cell.strip())]
    steps = pd.to_numeric(table[0].astype(object), errors="coerce").diff().iloc[1:]
    labelled = table[0].is_unique and ((steps == 1).all() or not kind_of(row[0]))
    counted = len(names) > 1 and len(table) > 2 and labelled
    if table.shape[1] != len(names) + 1 or not (clocks or counted):
        raise InputError(
            f"{origin} has more values in a row than its {len(names)} column names. Name every "
            "column; with decimal commas, separate the columns by semicolons."
        )
    at = clocks[0] if clocks and not counted else 0
    return [*names[:at], "", *names[at:]]

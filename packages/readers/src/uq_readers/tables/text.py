"""Finding and reading the table in a text file."""

import csv
import io
import re
import warnings
from collections import Counter
from contextlib import suppress
from math import inf
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.errors import DtypeWarning

from uq_core.data.table_options import UNSTATED, TableOptions
from uq_core.errors import InputError
from uq_core.io import check_file
from uq_readers.names import split_units
from uq_readers.tables.columns import LABEL_NAME
from uq_readers.tables.decimals import COMMA, GAPS, NUMBER, PADDED, with_numbers
from uq_readers.tables.table import MOST_COLUMNS, Table
from uq_readers.times.dates import CLOCK, DATE

_LARGE = 2**23  # bytes
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SPACED_CELL = r'"[^"]*"|(?:[#%] *)?\S+(?: [\[(].*?[\])])*(?: @ \S+)?'
_COMMENTS = ("#", "%")
_SUMMARY = re.compile(r"(?i)(grand )?totals?|sum|mean|average|avg|(min|max)(imum)?|count|```")
_FORMATS = re.compile(r"\d+[sdn]")  # as USGS writes under the names
_UNITS = re.compile(
    r"[\[(].*[\])]|\S+/\S+|[%-]|(°|[Dd]eg ?)[CF]?|[kMGhcmµu]?(s|m|g|N|Nm|Pa|W|V|Hz|J|bar)"
    r"|K|h|min|sec|yr|mo|dy|hr|mn|psi|rpm|rad|UTC|ft|degree\w*|\d+[sdn]"
)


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
    # pandas reads a large file in threads, and quicker than it could be decoded here.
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
    lines = preview(text)
    separator = separator or _separator(lines)
    try:
        rows = {at: cells for at, line in enumerate(lines) if any(cells := _cells(line, separator))}
        first, names, usual = _header(rows, origin, options.header)
        sample = [row for at, row in rows.items() if at >= first]
        commas = separator != "," and any(COMMA.fullmatch(c.strip()) for row in sample for c in row)
        body, footer = _without_footer(text, usual, separator)
        if whole and (footer or any(line.count('"') % 2 for line in lines[:first])):
            raise InputError(f"{origin} has lines that pandas cannot skip.")
        table = pd.read_csv(
            whole or io.BytesIO(body.encode().split(b"\n", first)[-1]),
            skiprows=first if whole else 0,
            sep=r"\s+" if separator == " " else separator,
            header=None,
            names=range(max(len(names), len(rows[first]))),
            dtype=dict.fromkeys(_names_in_digits(sample, names), object),
            decimal="," if commas else ".",
            na_values=[*GAPS, *options.missing_words],
            keep_default_na=False,
            skipinitialspace=f"{separator} " in body,
            low_memory=bool(whole),
        )
    except (pd.errors.ParserError, pd.errors.EmptyDataError, csv.Error) as error:
        words = re.sub(r"(?<=line )\d+", lambda at: str(int(at[0]) + first), str(error).strip())
        raise InputError(f"{origin} is not a regular table: {words}") from None
    if table[0].hasnans:
        table = table.dropna(how="all")
    if table.iloc[:, len(names) :].notna().any(axis=None):
        names = _with_unnamed(names, table, rows[first], origin)
    filled = [at for at, name in enumerate(names) if name or table[at].notna().any()]
    table = table[filled].set_axis([names[at] for at in filled], axis=1)
    titles = "\n".join(line for line in lines[:first] if _is_title(line, names, separator))
    read = Table(with_numbers(table, commas, separator, origin), origin, options, titles)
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
        if any(map(PADDED.fullmatch, cells)) or (
            LABEL_NAME.fullmatch(name) and any(map(_kind, cells))
        ):
            found.append(at)
    return found


def _without_footer(text: str, usual: tuple[str, ...], separator: str) -> tuple[str, int]:
    """Cut off the totals and notes under a table, and count their lines."""
    end = len(text)
    count = 0
    while end > 0 and len(text) - end < 2**16:
        start = text.rfind("\n", 0, end) + 1
        first, *others = [cell.strip() for cell in _cells(text[start:end], separator)] or [""]
        kinds = list(map(_kind, [first, *others]))
        few = 2 * sum(map(bool, kinds)) <= sum(map(bool, usual))
        words = not kinds[0] and (usual[0] or (not any(kinds) and re.search("[ :*]", first)))
        total = _SUMMARY.fullmatch(first.rstrip(":")) and (
            usual[0] or text.count(f"\n{first}") == 1
        )
        if any([first, *others]):
            if not (total or first.startswith(_COMMENTS) or (first and words and few)):
                break
            count += 1
        end = start - 1
    return text[:end] if count else text, count


def _is_title(line: str, names: list[str], separator: str) -> bool:
    """Whether a line above the data is other than that of the names."""
    own = [split_units(cell.lstrip("#% "))[0] for cell in _cells(line, separator)]
    return own != [split_units(name)[0] for name in names]


def _separator(lines: list[str]) -> str:
    from clevercsv import Detector

    # The last lines are data, whatever titles stand above. Spaces serve where nothing else does.
    sample = [line[:2000] for line in lines if line.strip() and not line.startswith(_COMMENTS)]
    sample = [line for line in sample if re.search(r"\d[^a-zA-Z]*\d", line)][-30:] or sample[-30:]
    sample = [re.sub(r'"[^"]*"', "a", line).replace("'", "") for line in sample]
    dialect = Detector().detect("\n".join(sample), delimiters=list(",;\t|"))
    spaced = any(len(line.split()) > 1 for line in sample[-1:])
    return (dialect and dialect.delimiter) or (" " if spaced else ",")


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":  # units stay with their name
        bare = re.sub(r'^\((".*")\)$', r"\1", line.strip())  # as Fluent writes its names
        cells = re.findall(_SPACED_CELL, bare)
        return [cell.strip('"') for cell in cells]
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _kind(cell: str) -> str:
    cell = cell.strip()
    return "date" if DATE.match(cell) else "number" if NUMBER.fullmatch(cell) else ""


def _header(
    rows: dict[int, list[str]], origin: str, stated: int | None
) -> tuple[int, list[str], tuple[str, ...]]:
    """Return the number of the first line of data, the column names, and each column's kind."""
    kinds = {at: tuple(map(_kind, row)) for at, row in rows.items()}
    data = [at for at, row in rows.items() if any(kinds[at]) and not row[0].startswith(_COMMENTS)]
    if not data:
        raise InputError(f"{origin} holds no rows of numbers. Is it a complete CSV export?")
    usual = Counter(kinds[at] for at in reversed(data)).most_common(1)[0][0]
    if len(usual) > MOST_COLUMNS:
        raise InputError(f"{origin} has {len(usual):,} columns, and the limit is {MOST_COLUMNS:,}.")
    lines = list(rows)
    # Another table of the run may have its data in that line.
    if (
        stated
        and stated - 1 in rows
        and stated <= data[-1]
        and (kinds[stated - 1] != usual or (stated - 1 == data[0] and "date" not in usual))
    ):
        return min(at for at in data if at >= stated), _labels(rows[stated - 1], []), usual
    if rows[lines[0]][0] == "TOA5" and len(lines) > 4:  # Campbell's loggers write four lines
        return lines[4], _labels(rows[lines[1]], rows[lines[2]]), usual
    # Titles, and lines such as `Exported,2024-01-31`, fill fewer cells than a line of names does.
    filled = {at: sum(map(bool, map(str.strip, row))) + (not row[0]) for at, row in rows.items()}
    wide = [at for at in lines if 2 * filled[at] > sum(map(bool, usual))]
    for first in data:
        above = [at for at in wide if at < first]
        if not above or kinds[first][0] != usual[0] or set(kinds[first]) - {"", *usual}:
            continue
        while above[1:] and any(kinds[above[-1]]) and filled[above[-2]] >= len(usual):
            first = above.pop()  # a row of data that starts with a gap or a fault
        names = rows[above[-1]]
        if any(kinds[above[-1]]) and re.search(r"\d", names[0]):
            break
        first = min([first, *(at for at in data if at > above[-1] and len(rows[at]) >= len(usual))])
        if above[1:] and not any(kinds[above[-2]]) and _are_units(names):
            return first, _labels(rows[above[-2]], names), usual
        return first, _labels(names, []), usual
    top = rows[data[0]]
    if (
        data[1:]
        and all(map(str.isdigit, top))
        and len(set(top)) == len(top) > 2
        and all("." in cell or cell in GAPS for cell in rows[data[1]])
    ):
        return data[1], top, usual  # stations that are named by numbers, above their readings
    raise InputError(
        f"{origin} has no column names. Add a line that names each column, or if its numbers are "
        f"the names, --set header={data[0] + 1}."
    )


def _are_units(row: list[str]) -> bool:
    cells = [cell.strip() for cell in row if cell.strip()]
    alike = len(cells) > 2 and len(set(cells[1:])) == 1  # names would differ
    return alike or 2 * sum(bool(_UNITS.fullmatch(cell)) for cell in cells) >= len(cells)


def _labels(names: list[str], units: list[str]) -> list[str]:
    labels = [" ".join(name.split()) for name in (re.sub("^(#|% )[# ]*", "", names[0]), *names[1:])]
    for at, unit in enumerate(unit.strip() for unit in units[: len(labels)]):
        if unit not in GAPS and not _FORMATS.fullmatch(unit) and not split_units(labels[at])[1]:
            labels[at] += f" [{unit.strip('[]()')}]"
    return labels


def _with_unnamed(names: list[str], table: pd.DataFrame, row: list[str], origin: str) -> list[str]:
    """A space parts a clock from its date, and R leaves its first column, of row names, unnamed."""
    clocks = [at for at, cell in enumerate(row) if ":" in cell and CLOCK.fullmatch(cell.strip())]
    steps = pd.to_numeric(table[0].astype(object), errors="coerce").diff().iloc[1:]
    labelled = table[0].is_unique and ((steps == 1).all() or not _kind(row[0]))
    counted = len(names) > 1 and len(table) > 2 and labelled
    if table.shape[1] != len(names) + 1 or not (clocks or counted):
        raise InputError(
            f"{origin} has more values in a row than its {len(names)} column names. Name every "
            "column; with decimal commas, separate the columns by semicolons."
        )
    at = clocks[0] if clocks and not counted else 0
    return [*names[:at], "", *names[at:]]

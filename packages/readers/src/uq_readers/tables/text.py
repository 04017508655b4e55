"""Finding and reading the table in a text file."""

import csv
import io
import re
from collections import Counter
from math import inf
from pathlib import Path

import pandas as pd

from uq_core.errors import InputError
from uq_core.io import check_file
from uq_readers.names import split_units
from uq_readers.tables.decimals import COMMA, GAPS, NUMBER, with_numbers
from uq_readers.times.dates import CLOCK, DATE, index_by_time

MOST_COLUMNS = 10_000

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_FOOTER = re.compile("(?i)totals?|sum|```")
_UNITS = re.compile(
    r"[\[(].*[\])]|\S+/\S+|[%-]|(°|[Dd]eg ?)[CF]?|[kMGhcmµu]?(s|m|g|N|Nm|Pa|W|V|Hz|J|bar)"
    r"|K|h|min|sec|yr|mo|dy|hr|mn|psi|rpm|rad|UTC|ft|degree\w*"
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
    return io.StringIO(str(text), newline=None).read()


def read_table(path: Path) -> pd.DataFrame:
    """Read a CSV file. The index is its timestamps in UTC, if it has any."""
    return parse_table(read_text(path), str(path))


def preview(text: str) -> list[str]:
    """The first lines, which are enough to find where a table starts."""
    lines = text[: 2**20].split("\n", 2000)
    return lines[: max(1, min(2000, len(lines) - (len(text) > 2**20)))]


def parse_table(text: str, origin: str, separator: str = "") -> pd.DataFrame:
    """Columns that hold anything but numbers and gaps stay text."""
    lines = preview(text)
    separator = separator or _separator(lines)
    try:
        rows = {at: cells for at, line in enumerate(lines) if any(cells := _cells(line, separator))}
        first, names = _header(rows, origin)
        every_cell = (cell.strip() for row in rows.values() for cell in row)
        commas = separator != "," and any(map(COMMA.fullmatch, every_cell))
        body = text.split("\n", first)[-1]
        table = pd.read_csv(
            io.BytesIO(("\n" * first + body).encode()),  # so that errors give true line numbers
            sep=r"\s+" if separator == " " else separator,
            header=None,
            names=range(max(len(names), len(rows[first]))),
            dtype=object if commas else None,  # then 1.200 may be 1200
            na_values=GAPS,
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
        ).dropna(how="all")
    except (pd.errors.ParserError, csv.Error) as error:
        raise InputError(f"{origin} is not a regular table: {str(error).strip()}") from None
    if table.iloc[:, len(names) :].notna().any(axis=None):
        names = _with_unnamed(names, table, rows[first], origin)
    if _FOOTER.fullmatch(last := str(table.iat[-1, 0])) and (table[0] == last).sum() == 1:
        table = table.iloc[:-1]
    table = table.iloc[:, : len(names)].set_axis(names, axis=1)
    titles = "\n".join(line for line in lines[:first] if _is_title(line, names, separator))
    return index_by_time(with_numbers(table, commas, separator, origin), origin, titles=titles)


def _is_title(line: str, names: list[str], separator: str) -> bool:
    """Whether a line above the data is other than that of the names."""
    own = [split_units(cell.lstrip("# "))[0] for cell in _cells(line, separator)]
    return own != [split_units(name)[0] for name in names]


def _separator(lines: list[str]) -> str:
    from clevercsv import Detector

    # The last lines are data, whatever titles stand above. Spaces serve where nothing else does.
    sample = [line[:2000] for line in lines if line.strip() and not line.startswith("#")][-30:]
    sample = [re.sub(r'"[^"]*"', "a", line).replace("'", "") for line in sample]
    dialect = Detector().detect("\n".join(sample), delimiters=list(",;\t|"))
    spaced = any(len(line.split()) > 1 for line in sample[-1:])
    return (dialect and dialect.delimiter) or (" " if spaced else ",")


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":  # units stay with their name
        cells = re.findall(r'"[^"]*"|#? *\S+(?: [\[(].*?[\])])*', line.strip())
        return [cell.strip('"') for cell in cells]
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _kind(cell: str) -> str:
    cell = cell.strip()
    return "date" if DATE.match(cell) else "number" if NUMBER.fullmatch(cell) else ""


def _header(rows: dict[int, list[str]], origin: str) -> tuple[int, list[str]]:
    """Return the number of the first line of data, and the column names."""
    kinds = {at: tuple(map(_kind, row)) for at, row in rows.items()}
    data = [at for at, row in rows.items() if any(kinds[at]) and not row[0].startswith("#")]
    if not data:
        raise InputError(f"{origin} holds no rows of numbers. Is it a complete CSV export?")
    usual = Counter(kinds[at] for at in reversed(data)).most_common(1)[0][0]
    if len(usual) > MOST_COLUMNS:
        raise InputError(f"{origin} has {len(usual):,} columns, and the limit is {MOST_COLUMNS:,}.")
    lines = list(rows)
    if rows[lines[0]][0] == "TOA5" and len(lines) > 4:  # Campbell's loggers write four lines
        return lines[4], _labels(rows[lines[1]], rows[lines[2]])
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
            return first, _labels(rows[above[-2]], names)
        return first, _labels(names, [])
    raise InputError(f"{origin} has no column names. Add a line that names each column.")


def _are_units(row: list[str]) -> bool:
    cells = [cell.strip() for cell in row if cell.strip()]
    alike = len(cells) > 2 and len(set(cells[1:])) == 1  # names would differ
    return alike or 2 * sum(bool(_UNITS.fullmatch(cell)) for cell in cells) >= len(cells)


def _labels(names: list[str], units: list[str]) -> list[str]:
    labels = [" ".join(name.split()) for name in (names[0].lstrip("# "), *names[1:])]
    for at, unit in enumerate(unit.strip() for unit in units[: len(labels)]):
        if unit not in GAPS and not split_units(labels[at])[1]:
            labels[at] += f" [{unit.strip('[]()')}]"
    return labels


def _with_unnamed(names: list[str], table: pd.DataFrame, row: list[str], origin: str) -> list[str]:
    """A space parts a clock from its date, and R leaves its first column, of row names, unnamed."""
    clocks = [at for at, cell in enumerate(row) if CLOCK.fullmatch(cell.strip())]
    steps = pd.to_numeric(table[0], errors="coerce").diff().iloc[1:]
    labelled = table[0].is_unique and ((steps == 1).all() or not _kind(row[0]))
    counted = len(names) > 1 and len(table) > 2 and labelled
    if table.shape[1] != len(names) + 1 or not (clocks or counted):
        raise InputError(
            f"{origin} has more values in a row than its {len(names)} column names. Name every "
            "column; with decimal commas, separate the columns by semicolons."
        )
    at = clocks[0] if clocks and not counted else 0
    return [*names[:at], "", *names[at:]]

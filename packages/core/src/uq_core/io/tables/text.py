"""Finding and reading the table in a text file."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from uq_core.errors import InputError
from uq_core.io.tables.dates import DATE, index_by_time
from uq_core.io.tables.units import split_units

MOST_BYTES = 2**30
MOST_COLUMNS = 10_000
_PREVIEW_CHARACTERS = 2**20
_PREVIEW_LINES = 2000

_GAPS = ("", "-", "null", "NULL", "Null", "nan", "NaN", "NAN", "na", "NA", "n/a", "N/A", "#N/A")
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")
_DECIMAL_COMMA = r"[-+]?\d*,?\d+([eE][-+]?\d+)?"
_THOUSANDS = r"[-+]?[1-9]\d{0,2}(,\d{3})?"
_UNITS = re.compile(
    r"[\[(].*[\])]|\S+/\S+|[%-]|(°|deg ?)[CF]?|[kMGmµu]?(s|m|g|N|Nm|Pa|W|V|Hz|J|bar)"
    r"|K|h|min|sec|psi|rpm|rad|UTC"
)
# Numbers in groups of thousands, for a decimal point and for a decimal comma.
_GROUPED = {
    ".": "[-+]?[1-9][0-9]{0,2}([,' \u00a0\u202f][0-9]{3})+",
    ",": "[-+]?[1-9][0-9]{0,2}([.' \u00a0\u202f][0-9]{3})+",
}


def check_file(path: Path, most_bytes: int = MOST_BYTES) -> None:
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    if path.stat().st_size > most_bytes:
        raise InputError(
            f"{path} has {path.stat().st_size:,} bytes, and the limit is {most_bytes:,}. "
            "Split it, or export it at a coarser resolution."
        )


def read_text(path: Path) -> str:
    check_file(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from None


def read_table(path: Path) -> pd.DataFrame:
    """Read a CSV file. The index is its timestamps in UTC, if it has any."""
    return parse_table(read_text(path), str(path))


def preview(text: str) -> list[str]:
    """The first lines, which are enough to find where a table starts."""
    return text[:_PREVIEW_CHARACTERS].split("\n", _PREVIEW_LINES)[:_PREVIEW_LINES]


def parse_table(text: str, origin: str) -> pd.DataFrame:
    """Columns that hold anything but numbers and gaps stay text."""
    lines = preview(text)
    separator = _separator(lines)
    try:
        rows = [_cells(line, separator) for line in lines]
        first, names = _locate(rows, origin)
        body = text[sum(len(line) + 1 for line in lines[:first]) :]
        table = pd.read_csv(
            io.BytesIO(("\n" * first + body).encode()),  # so that errors give true line numbers
            sep=separator,
            header=None,
            names=range(max(len(names), len(rows[first]))),
            na_values=_GAPS,
            keep_default_na=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except (pd.errors.ParserError, csv.Error) as error:
        raise InputError(f"{origin} is not a regular table: {str(error).strip()}") from None
    if table.iloc[:, len(names) :].notna().any(axis=None):
        raise InputError(
            f"{origin} has more values in a row than its {len(names)} column names. Name every "
            "column; with decimal commas, separate the columns by semicolons."
        )
    table = table.iloc[:, : len(names)]
    for position, name in enumerate(names):
        table[position] = _as_numbers(table[position], separator, f"column {name} of {origin}")
    table.columns = names
    return index_by_time(table.dropna(how="all"), origin)


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _separator(lines: list[str]) -> str:
    # The last lines are data, whatever titles stand above.
    sample = [re.sub(r'"[^"]*"', "", line) for line in lines if re.search(r"\d", line)][-20:]
    for separator in ";\t|,":
        if (
            sample
            and sum(separator in line for line in sample[len(sample) // 2 :]) > len(sample) / 4
        ):
            return separator
    return ","


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or DATE.match(cell))


def _locate(rows: list[list[str]], origin: str) -> tuple[int, list[str]]:
    """Return the number of the first line of data, and the column names."""
    data = [
        number
        for number, row in enumerate(rows)
        if any(map(_is_value, row)) and not row[0].startswith("#")
    ]
    if not data:
        raise InputError(f"{origin} holds no rows of numbers. Is it a complete CSV export?")

    def words(row: list[str]) -> int:
        return sum(cell not in _GAPS and not _is_value(cell) for cell in row)

    # Lines such as `Exported,2024-01-31` are shorter or wordier than the usual row of data.
    length, wordiness = Counter((len(rows[n]), words(rows[n])) for n in data[-50:]).most_common()[
        0
    ][0]
    first = next(
        n
        for n in data
        if DATE.match(rows[n][0]) or (len(rows[n]) >= length and words(rows[n]) <= wordiness)
    )
    above = [row for row in rows[:first] if any(row)]
    if _is_numbered_header(rows[first:], above):
        above.append(rows[first])
        first = next(n for n in data if n > first)
    units = []
    if len(above) > 1 and _is_units_row(above[-1], above[-2]):
        units = above.pop()
    if not above:
        raise InputError(f"{origin} has no column names. Add a line that names each column.")
    names = [above[-1][0].lstrip("# "), *above[-1][1:]]
    if len(names) > MOST_COLUMNS:
        raise InputError(f"{origin} has {len(names):,} columns, and the limit is {MOST_COLUMNS:,}.")
    for position, unit in enumerate(units[: len(names)]):
        if unit not in _GAPS and not split_units(names[position])[1]:
            names[position] += f" [{unit.strip('[]()')}]"
    return first, names


def _is_numbered_header(rows: list[list[str]], above: list[list[str]]) -> bool:
    """Whether the first row is like `run,0.0,0.1,0.2`, over rows like `run7,4.1,4.5,3.9`."""
    (corner, *names), below = rows[0], [row for row in rows[1:] if any(row)]
    return (
        not (above and len(list(filter(None, above[-1]))) >= len(names))
        and len(names) > 1
        and all(map(_NUMBER.fullmatch, names))
        and not re.search(r"\d", corner)
        and len(below) > 0
        and all(re.search(r"\d", row[0]) and any(map(_is_value, row)) for row in below[:5])
    )


def _is_units_row(row: list[str], names: list[str]) -> bool:
    filled = [cell for cell in row if cell]
    if 2 * len(list(filter(None, names))) <= len(filled) or any(map(DATE.match, names)):
        return False  # that is a title, so `row` holds the names
    if len(filled) > 2 and len(set(filled[1:])) == 1:  # names would differ
        return True
    return 2 * sum(bool(_UNITS.fullmatch(cell)) for cell in filled) >= len(filled)


def _ungrouped(text: pd.Series, where: str) -> pd.Series:
    """Drop the marks between thousands, if some number shows which mark is the decimal one."""
    for decimal, grouped in _GROUPED.items():
        if text.str.fullmatch(f"{grouped}[{decimal}][0-9]+").any():
            numbers = text.str.fullmatch(f"{grouped}([{decimal}][0-9]+)?").fillna(False)
            text = text.mask(numbers, text.str.replace(f"[^-0-9{decimal}]", "", regex=True))
            return text.mask(numbers, text.str.replace(",", "."))
    dotted = text[text.str.fullmatch(r"[-+]?[1-9]\d{0,2}\.\d{3}").fillna(False)]
    if len(dotted) and text.str.fullmatch(r"[-+]?\d*,\d+").any():
        raise InputError(
            f"In {where}, '{dotted.iloc[0]}' stands among numbers with commas, so a point or a "
            "comma may group thousands. Save the numbers without such marks."
        )
    return text


def _as_numbers(column: pd.Series, separator: str, where: str) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column
    text = column.astype("string").str.strip()
    text = text.mask(text.isin(_GAPS))
    text = _ungrouped(text, where)
    filled = text.dropna()
    numeric = filled.str.fullmatch(_DECIMAL_COMMA)
    if filled.head(100).str.contains(",").any() or (numeric.all() and len(filled)):
        if separator != ";" and filled.str.fullmatch(_THOUSANDS).all() and "," in filled.iloc[0]:
            raise InputError(
                f"In {where}, the comma in '{filled.iloc[0]}' may be a decimal mark or group "
                "thousands. Use decimal points, or separate the columns by semicolons."
            )
        text[numeric.index[numeric]] = filled[numeric].str.replace(",", ".")
    numbers = pd.to_numeric(text, errors="coerce").astype(np.float64)
    return numbers if numbers.count() == len(filled) else text

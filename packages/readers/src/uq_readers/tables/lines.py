"""Which lines of a text are titles, names, units, data and totals."""

import csv
import re
from collections import Counter
from typing import NamedTuple

from uq_core.errors import InputError
from uq_readers.names import split_units
from uq_readers.tables.decimals import GAPS, NUMBER
from uq_readers.tables.table import MOST_COLUMNS
from uq_readers.times.dates import DATE

_SPACED_CELL = r'"[^"]*"|(?:[#%] *)?\S+(?: [\[(].*?[\])])*(?: @ (?:\S+, )*\S+)?'
_COMMENTS = ("#", "%")
_SUMMARY = re.compile(r"(?i)(grand )?totals?|sum|mean|average|avg|(min|max)(imum)?|count|```")
_ANNOTATION = "#(?:group|datatype|default),.*"  # InfluxDB's, which differ between its blocks
_LETTER = re.compile(r"[^\W\deE]")
_DIGITS = re.compile(r"\d+")
_FAULT = re.compile(r"(?i)#[A-Z/0]+[!?]|[+-]?inf")  # as a spreadsheet or a solver writes it
_FORMATS = re.compile(r"\d+[sdn]")  # as USGS writes under the names
_UNITS = re.compile(
    r"[\[(].*[\])]|\S+/\S+|[%-]|(°|[Dd]eg ?)[CF]?|[kMGhcmµu]?(s|m|g|N|Nm|Pa|W|V|Hz|J|bar)"
    r"|K|h|min|sec|yr|mo|dy|hr|mn|psi|rpm|rad|UTC|ft|degree\w*|\d+[sdn]"
)


class NoNumbersError(InputError):
    """A text has no row with a number or a date."""


class Header(NamedTuple):
    """The numbers of a table's lines, counted from 0."""

    data: int
    names: int
    units: int | None = None


def without_footer(text: str, usual: tuple[str, ...], separator: str) -> tuple[str, int]:
    """Cut off the totals and notes under a table, and count their lines."""
    end = len(text)
    count = 0
    while end > 0 and len(text) - end < 2**16:
        start = text.rfind("\n", 0, end) + 1
        first, *others = [cell.strip() for cell in cells_of(text[start:end], separator)] or [""]
        kinds = list(map(kind_of, [first, *others]))
        few = 2 * sum(map(bool, kinds)) <= sum(map(bool, usual))
        unlike = usual[0] or ("date" in usual and "date" not in kinds)
        words = not kinds[0] and (unlike or (not any(kinds) and re.search("[ :*]", first)))
        summary = _SUMMARY.fullmatch(first.rstrip(":"))
        total = summary and (usual[0] or text.count(f"\n{first}") == 1)  # `max` may be a tag
        if any([first, *others]):
            if not (total or first.startswith(_COMMENTS) or (first and words and few)):
                break
            count += 1
        end = start - 1
    return text[:end] if count else text, count


def without_later_headers(text: str, lines: list[str], header: Header) -> str:
    """Empty the lines where joined exports repeat what stands above the data."""
    start = sum(len(line) + 1 for line in lines[: header.data])
    if text.find(f"{lines[header.names]}\n", start) < 0:
        return text
    worded = filter(_LETTER.search, lines[: header.data])  # a line of numbers may be data too
    repeated = "|".join([_ANNOTATION, *map(re.escape, worded)])
    return text[:start] + re.sub(f"(?m)^\ufeff?(?:{repeated})$", "", text[start:])


def separator_of(lines: list[str]) -> str:
    """A comma, a semicolon, a tab, a bar, or a space for any run of spaces."""
    from clevercsv import Detector

    # The last lines are data, whatever titles stand above. Spaces serve where nothing else does.
    sample = [line[:2000] for line in lines if line.strip() and not line.startswith(_COMMENTS)]
    sample = [line for line in sample if re.search(r"\d[^a-zA-Z]*\d", line)][-30:] or sample[-30:]
    sample = [re.sub(r'"[^"]*"', "a", line).replace("'", "") for line in sample]
    dialect = Detector().detect("\n".join(sample), delimiters=list(",;\t|"))
    spaced = any(len(line.split()) > 1 for line in sample[-1:])
    return (dialect and dialect.delimiter) or (" " if spaced else ",")


def cells_of(line: str, separator: str) -> list[str]:
    """Split one line."""
    if separator == " ":  # units stay with their name
        bare = re.sub(r'^\((".*")\)$', r"\1", line.strip())  # as Fluent writes its names
        cells = re.findall(_SPACED_CELL, bare)
        return [cell.strip('"') for cell in cells]
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def kind_of(cell: str) -> str:
    """`date`, `number`, or nothing for any other text."""
    cell = cell.strip()
    return "date" if DATE.match(cell) else "number" if NUMBER.fullmatch(cell) else ""


def usual_kinds(rows: dict[int, list[str]], origin: str) -> tuple[str, ...]:
    """The kind of each cell in most rows of data."""
    kinds = Counter(tuple(map(kind_of, row)) for row in reversed(rows.values()) if _is_data(row))
    if not kinds:
        raise NoNumbersError(f"{origin} holds no rows of numbers. Is it a complete CSV export?")
    usual = kinds.most_common(1)[0][0]
    if len(usual) > MOST_COLUMNS:
        raise InputError(f"{origin} has {len(usual):,} columns, and the limit is {MOST_COLUMNS:,}.")
    return usual


def find_header(
    rows: dict[int, list[str]], usual: tuple[str, ...], origin: str, stated: int | None
) -> Header:
    """Where the names stand, by the rows of data under them."""
    data = [at for at, row in rows.items() if _is_data(row)]
    lines = list(rows)
    if stated and stated - 1 in rows and stated <= data[-1]:
        # Another table of the run may have its data in that line.
        numbered = stated - 1 == data[0] and "date" not in usual
        if numbered or tuple(map(kind_of, rows[stated - 1])) != usual:
            return Header(min(at for at in data if at >= stated), stated - 1)
    if rows[lines[0]][0] == "TOA5" and len(lines) > 4:  # Campbell's loggers write four lines
        return Header(lines[4], lines[1], lines[2])
    # Titles, and lines such as `Exported,2024-01-31`, fill fewer cells than a line of names does.
    filled = {at: sum(map(bool, map(str.strip, row))) + (not row[0]) for at, row in rows.items()}
    wide = [at for at in lines if 2 * filled[at] > sum(map(bool, usual))]
    fullest = min(len(usual), max(filled[at] for at in data))
    for first in data:
        above = [at for at in wide if at < first]
        kinds = list(map(kind_of, rows[first]))
        if not above or kinds[0] != usual[0] or set(kinds) - {"", *usual}:
            continue
        while (
            above[1:]
            and filled[above[-2]] >= fullest
            and _may_be_data(rows[above[-1]], rows[first], usual)
        ):
            first = above.pop()  # a row of data that starts with a gap or a fault
        names = rows[above[-1]]
        if any(map(kind_of, names)) and re.search(r"\d", names[0]):
            break
        first = min([first, *(at for at in data if at > above[-1] and len(rows[at]) >= len(usual))])
        if above[1:] and not any(map(kind_of, rows[above[-2]])) and _are_units(names):
            return Header(first, above[-2], above[-1])
        return Header(first, above[-1])
    top = rows[data[0]]
    numbered = all(map(str.isdigit, top)) and len(set(top)) == len(top) > 2
    if numbered and data[1:] and all("." in cell or cell in GAPS for cell in rows[data[1]]):
        return Header(data[1], data[0])  # stations that are named by numbers, above their readings
    raise InputError(
        f"{origin} has no column names. Add a line that names each column, or if its numbers are "
        f"the names, --set header={data[0] + 1}."
    )


def labels_of(lines: list[str], header: Header, separator: str, width: int) -> list[str]:
    """The names with their units. Unquoted names may hold the separator, as `f(x, y)` does."""
    line = lines[header.names]
    names = cells_of(line, separator)
    apart = r"\s\s+" if separator == " " else re.escape(separator) + r"(?![^()]*\)| \w+=)"
    if len(names) > width == len(whole := re.split(apart, line.strip())):
        names = whole
    names[0] = re.sub("^(#|% )[# ]*", "", names[0])
    labels = [" ".join(name.split()) for name in names]
    units = [] if header.units is None else cells_of(lines[header.units], separator)
    for at, unit in enumerate(unit.strip() for unit in units[: len(labels)]):
        if unit not in GAPS and not _FORMATS.fullmatch(unit) and not split_units(labels[at])[1]:
            labels[at] += f" [{unit.strip('[]()')}]"
    return labels


def _is_data(row: list[str]) -> bool:
    return any(map(kind_of, row)) and not row[0].startswith(_COMMENTS)


def _may_be_data(row: list[str], below: list[str], usual: tuple[str, ...]) -> bool:
    """It has a number or a date, only gaps in place of those, or a label like the next row's."""
    values = [cell.strip() for cell, kind in zip(row, usual, strict=False) if kind]
    gaps = all(cell in GAPS or _FAULT.fullmatch(cell) for cell in values)
    stems = [_DIGITS.sub("0", own[0]) for own in (row, below)]
    numbered_alike = "0" in stems[0] and stems[0] == stems[1]
    return _is_data(row) or (len(row) >= len(usual) and (gaps or numbered_alike))


def _are_units(row: list[str]) -> bool:
    cells = [cell.strip() for cell in row if cell.strip()]
    alike = len(cells) > 2 and len(set(cells[1:])) == 1  # names would differ
    return alike or 2 * sum(bool(_UNITS.fullmatch(cell)) for cell in cells) >= len(cells)

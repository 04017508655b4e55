"""CSV, Excel and Parquet tables, alone or in pieces."""

import csv
import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

from uq_core.data.table_options import TableOptions
from uq_core.errors import InputError
from uq_core.io import MOST_BYTES, check_file
from uq_files.axes.vocabulary import FILE_AXIS
from uq_files.formats.guards import check_archive, check_count, check_size, optional, reading
from uq_readers import (
    Table,
    cells_in,
    interpreted,
    listing,
    read_cells,
    time_columns,
    zone_in_titles,
)

MOST_WORKBOOK_BYTES = 2**28
MOST_WORKBOOK_CELLS = 10_000_000


def read_any_cells(path: Path, options: TableOptions) -> Table:
    check_file(path)
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods"):
        raise InputError(f"{path} is in a format that is not read. Save it as .xlsx or CSV.")
    with reading(path):
        if suffix in (".xlsx", ".xlsm"):
            return _read_workbook(path, options)
        if suffix == ".parquet":
            return Table(_read_parquet(path), str(path), options)
        return read_cells(path, options)


def read_tables(
    paths: Sequence[Path],
    name: str,
    options: TableOptions,
    taken: Sequence[str] = (),
    keys: Sequence[str] = (),
) -> Table:
    """One table below the other. A column `file` tells them apart, unless their times do."""
    if len(paths) == 1:
        return interpreted(read_any_cells(paths[0], options), taken, keys)
    size = sum(path.stat().st_size for path in paths)
    check_size(f"{paths[0].name} with the like files", [size], 1, MOST_BYTES)
    parts = [read_any_cells(path, options) for path in paths]
    columns = parts[0].frame.columns
    for part in parts:
        if set(part.frame.columns) != set(columns) or not part.frame.columns.is_unique:
            raise InputError(
                f"{part.name} has the columns {listing(part.frame.columns)}, but {parts[0].name} "
                f"has {listing(columns)}. Give them the same, each once."
            )
    if FILE_AXIS not in columns:
        stems = [path.stem for path in paths]
        labels = _times_in(stems) if options.time == FILE_AXIS else stems
        for part, label in zip(parts, labels, strict=True):
            part.frame = part.frame.assign(**{FILE_AXIS: label})
    # One file may be too short to show the order of its dates, or what its marks mean.
    zones = [list(alike) for _, alike in groupby(parts, _zone_of)]
    whole = _stacked([interpreted(_stacked(alike, name), taken, keys) for alike in zones], name)
    if FILE_AXIS not in columns and options.time != FILE_AXIS and _follow_in_time(whole):
        whole.frame = whole.frame.drop(columns=FILE_AXIS)
    return whole


def _stacked(parts: list[Table], origin: str) -> Table:
    dated = {isinstance(part.frame.index, pd.DatetimeIndex) for part in parts}
    if len(dated) > 1:
        raise InputError(f"Only some of {origin} have dates. Give all the same kind of times.")
    frame = pd.concat([part.frame for part in parts], ignore_index=not dated.pop())
    notes = [note for part in parts for note in part.notes]
    return replace(parts[0], frame=frame, origin=origin, notes=notes[:10])


def _zone_of(part: Table) -> object:
    try:
        return zone_in_titles(part.titles, part.origin)
    except InputError:  # it is raised again if the times need that zone
        return part.titles


def _times_in(stems: list[str]) -> Sequence[object]:
    """The numbers or dates by which the files' names differ."""
    tokens = pd.DataFrame([re.findall(r"\d+(?:[-.]\d+)*(?:e[-+]?\d+)?", stem) for stem in stems])
    distinct = [column for _, column in tokens.items() if column.is_unique and not column.hasnans]
    if not distinct:
        raise InputError(
            f"time is file, but no number tells {listing(stems, 3)} apart. Number them."
        )
    numbers = pd.to_numeric(distinct[-1], errors="coerce")
    return list(distinct[-1] if numbers.hasnans else numbers)


def _follow_in_time(table: Table) -> bool:
    frame = table.frame
    clocks = [frame.iloc[:, at] for at in time_columns(frame, table.options.time)]
    times = frame.index if isinstance(frame.index, pd.DatetimeIndex) else next(iter(clocks), None)
    if times is None:
        return False
    return (
        len(pd.MultiIndex.from_arrays([times, frame[FILE_AXIS]]).unique()) < 1.5 * times.nunique()
    )


def _read_parquet(path: Path) -> pd.DataFrame:
    with optional("pyarrow.parquet", "parquet", path).ParquetFile(path) as file:
        about = file.metadata
        check_size(path.name, (about.num_rows, about.num_columns), 8, MOST_BYTES)
        groups = (about.row_group(at).total_byte_size for at in range(about.num_row_groups))
        check_size(path.name, [sum(groups)], 1, MOST_BYTES)
        table = file.read().to_pandas(date_as_object=False)
    if not isinstance(table.index, pd.DatetimeIndex):
        table = table.reset_index(drop=not any(table.index.names))
    return table.dropna(how="all")


def _read_workbook(path: Path, options: TableOptions) -> Table:
    """Sheets pass through the CSV reader, which knows about titles, units and spellings."""
    optional("defusedxml", "excel", path)  # with it, openpyxl refuses XML entities
    openpyxl = optional("openpyxl", "excel", path)
    sheet = options.sheet
    check_archive(path, MOST_WORKBOOK_BYTES)
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which do not matter here
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        texts = {
            page.title: _as_text(page, path)
            for page in book.worksheets
            if page.title.casefold() == sheet.casefold()
            or (not sheet and page.sheet_state == "visible")
            or len(book.worksheets) == 1
        }
    if not texts:
        raise InputError(f"{path} has no sheet '{sheet}'. It has: {', '.join(book.sheetnames)}.")
    longest = max(texts, key=lambda title: texts[title].count("\n"))
    tables = {}
    for title, text in texts.items():
        try:
            tables[title] = cells_in(text, f"sheet {title} of {path}", options, "\t")
        except InputError:
            # A sheet of notes is passed over, but not one that may be the data with a fault in it.
            if title == longest:
                raise
    if len(tables) > 1:
        raise InputError(
            f"{path} has tables on the sheets {', '.join(tables)}. Choose with --set sheet=NAME."
        )
    return tables[longest]


def _as_text(page: Any, path: Path) -> str:
    page.reset_dimensions()  # the declared ones are often wrong
    rows = []
    cells = 0
    for row in page.iter_rows(values_only=True):
        cells += max(1, len(row))
        check_count(f"or more cells in {path.name}", cells, MOST_WORKBOOK_CELLS)
        if any(cell is not None for cell in row):
            rows.append(["" if cell is None else " ".join(str(cell).split()) for cell in row])
    width = max(2, *map(len, rows)) if rows else 0
    check_count(f"cells in {path.name}", width * len(rows), MOST_WORKBOOK_CELLS)
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writerows(row + [""] * (width - len(row)) for row in rows)
    return text.getvalue()

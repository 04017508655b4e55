"""CSV, Excel and Parquet tables. Each is indexed by its timestamps in UTC, if it has any."""

import csv
import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uq_core.errors import InputError
from uq_core.io import MOST_BYTES, check_file
from uq_files.axes.vocabulary import FILE_AXIS, listing
from uq_files.formats.guards import check_archive, check_count, check_size, optional, reading
from uq_readers import TIME_NAME, index_by_time, named_like, parse_table, read_table

MOST_WORKBOOK_BYTES = 2**28
MOST_WORKBOOK_CELLS = 10_000_000


def read_any_table(path: Path, sheet: str = "") -> pd.DataFrame:
    check_file(path)
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods"):
        raise InputError(f"{path} is in a format that is not read. Save it as .xlsx or CSV.")
    with reading(path):
        if suffix in (".xlsx", ".xlsm"):
            return _read_workbook(path, sheet)
        return _read_parquet(path) if suffix == ".parquet" else read_table(path)


def read_tables(paths: Sequence[Path], sheet: str) -> pd.DataFrame:
    """One table below the other. A column `file` tells them apart, unless their times do."""
    if len(paths) == 1:
        return read_any_table(paths[0], sheet)
    size = sum(path.stat().st_size for path in paths)
    check_size(f"{paths[0].name} with the like files", [size], 1, MOST_BYTES)
    tables = [read_any_table(path, sheet) for path in paths]
    dated = tables[0].index.dtype.kind == "M"
    for path, table in zip(paths, tables, strict=True):
        alike = set(table.columns) == set(tables[0].columns) and table.columns.is_unique
        if not alike or dated != (table.index.dtype.kind == "M"):
            raise InputError(
                f"{path.name} has the columns {listing(table.columns)}, but {paths[0].name} has "
                f"{listing(tables[0].columns)}. Give them the same, each once, and the same kind "
                "of times."
            )
    whole = pd.concat(tables, ignore_index=not dated)
    files = np.repeat([path.stem for path in paths], list(map(len, tables)))
    clock = named_like(whole, TIME_NAME)
    times = whole.index if dated else whole.iloc[:, clock[0]] if clock else np.zeros(len(whole))
    apart = len(set(zip(times, files, strict=True))) < 1.5 * len(set(times))
    if apart or FILE_AXIS in whole:
        return whole
    return pd.concat([whole, pd.Series(files, whole.index, name=FILE_AXIS)], axis=1)


def _read_parquet(path: Path) -> pd.DataFrame:
    with optional("pyarrow.parquet", "parquet", path).ParquetFile(path) as file:
        about = file.metadata
        check_size(path.name, (about.num_rows, about.num_columns), 8, MOST_BYTES)
        groups = (about.row_group(at).total_byte_size for at in range(about.num_row_groups))
        check_size(path.name, [sum(groups)], 1, MOST_BYTES)
        table = file.read().to_pandas(date_as_object=False)
    if not isinstance(table.index, pd.DatetimeIndex):
        table = table.reset_index(drop=not any(table.index.names))
    return index_by_time(table.dropna(how="all"), str(path))


def _read_workbook(path: Path, sheet: str) -> pd.DataFrame:
    """Sheets pass through the CSV reader, which knows about titles, units and spellings."""
    optional("defusedxml", "excel", path)  # with it, openpyxl refuses XML entities
    openpyxl = optional("openpyxl", "excel", path)
    check_archive(path, MOST_WORKBOOK_BYTES)
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which do not matter here
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        texts = {
            page.title: _as_text(page, path)
            for page in book.worksheets
            if page.title.casefold() == sheet.casefold()
            or (not sheet and page.sheet_state == "visible")
        }
    if not texts:
        raise InputError(f"{path} has no sheet '{sheet}'. It has: {', '.join(book.sheetnames)}.")
    longest = max(texts, key=lambda title: texts[title].count("\n"))
    tables = {}
    for title, text in texts.items():
        try:
            tables[title] = parse_table(text, f"sheet {title} of {path}", "\t")
        except InputError:
            # A sheet of notes is passed over, but not one that may be the data with a fault in it.
            if title == longest:
                raise
    if len(tables) > 1:
        raise InputError(
            f"{path} has tables on the sheets {', '.join(tables)}. Choose with --set sheet=NAME, "
            "or for `uq predict`, save that sheet alone."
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

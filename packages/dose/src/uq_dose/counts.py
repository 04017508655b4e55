"""Reading neutron counts: NMDB NEST exports, the Oulu station's own files, and CSV tables."""

import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from uq_core.data.layout import Layout
from uq_core.data.table_options import UNSTATED, TableOptions
from uq_core.errors import InputError
from uq_readers import cells_in, interpreted, preview, read_text, widened

_NEST_ROW = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d;")
_CODE = re.compile(r"[A-Za-z][A-Za-z0-9]{3,4}")
_OULU_COLUMN = "correctedcountrate"


def new_counts(path: Path) -> Callable[[Layout], pd.DataFrame]:
    """What reads the file for a run."""
    return lambda layout: read_counts(path, layout.inputs.tables).tz_localize("UTC")


def read_counts(path: Path, options: TableOptions = UNSTATED) -> pd.DataFrame:
    """Return a table with a column for each station. Units, where declared, stay in the names."""
    text = read_text(path)
    lines = preview(text)
    first = next((at for at, line in enumerate(lines) if _NEST_ROW.match(line)), None)
    above = [line for line in lines[:first] if line.strip()]
    if first is not None and not (above and ";" in above[-1]):
        names = _nest_columns(above, lines[first].rstrip("; ").count(";"), path)
        body = text.split("\n", first)[-1]
        text = "\n" * max(0, first - 1) + ";".join(["time", *names]) + "\n" + body
    read = interpreted(cells_in(text, str(path), options))
    table = widened(read)
    read.warn()
    if not isinstance(table.index, pd.DatetimeIndex):
        raise InputError(
            f"{path} has no column of dates. Add one, with dates such as 2024-01-31; a "
            "spreadsheet's serial numbers are not read as dates."
        )
    # Only Oulu's own service writes this column, and it does not name the station.
    return table.rename(columns=lambda name: re.sub(f"(?i)^{_OULU_COLUMN}", "OULU", name))


def _entry(header: list[str], key: str) -> str:
    found = (re.match(rf"[#\s]*{key}:(.*)", line, re.IGNORECASE) for line in header)
    return next((match[1].strip() for match in found if match), "")


def _nest_columns(header: list[str], count: int, path: Path) -> list[str]:
    kind = _entry(header, "DATA TYPE")
    if kind and "corr_for" not in kind.lower():
        raise InputError(
            f"{path} holds data of type '{kind}', but the weather must be corrected for. Export "
            "corr_for_efficiency."
        )
    last = header[-1].lstrip("# ") if header else ""
    declared = re.search(r"(?i)\b(counts|cts)/\w+", last)
    words = [word for word in last.split() if word != "start_date_time"]
    stations = _entry(header, "STATION").replace(",", " ").split()
    if len(words) == count and all(map(_CODE.fullmatch, words)):
        return words
    if len(stations) == count:
        return [f"{code} [{declared[0]}]" if declared else code for code in stations]
    corrected = [word for word in words if re.search("CORR?_E", word)]
    if len(stations) == 1 and len(words) == count and len(corrected) == 1:
        return [stations[0] if word in corrected else word for word in words]
    raise InputError(
        f"{path} has {count} columns of counts, but no line names as many stations. Add a line of "
        "their codes, such as `OULU JUNG`, directly above the first row."
    )

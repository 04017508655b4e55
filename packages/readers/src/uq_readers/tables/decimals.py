"""Numbers with decimal commas or marks between thousands, with no silent guess between the two."""

import re

import numpy as np
import pandas as pd
from pandas.api.extensions import take

from uq_core.errors import InputError
from uq_readers.runs import factorized
from uq_readers.tables.columns import first_cell
from uq_readers.times.dates import DATE

GAPS: tuple[str, ...] = ("", "-", "--", "---", "?", "null", "NULL", "Null")
GAPS += ("nan", "NaN", "NAN", "na", "NA", "n/a", "N/A", "#N/A")
PADDED = re.compile(r"0\d+")
NUMBER = re.compile("[-+\u2212]?(\\d[\\d.,' \u00a0\u202f]*|[.,]\\d+)([eE][-+]?\\d+)?")
COMMA = re.compile("[-+]?[0-9]*,[0-9]+([eE][-+]?[0-9]+)?")
_GROUPED = "[-+]?[1-9][0-9]{{0,2}}([{}][0-9]{{3}})+"
_SPACES = "' \u00a0\u202f"


def with_numbers(table: pd.DataFrame, commas: bool, separator: str, origin: str) -> pd.DataFrame:
    """Turn text columns of numbers and gaps into numbers. `commas`: whether any has a comma."""
    for at, (name, column) in enumerate(list(table.items())):
        if column.dtype.kind != "O" or DATE.match(first_cell(column)):
            continue
        codes, distinct = factorized(column)
        text = pd.Series(distinct, dtype="string").str.strip().str.replace("\u2212", "-")
        text = text.mask(text.isin(GAPS))
        if text.str.isdigit().all() and text.str.fullmatch(PADDED.pattern).any():
            numbers = np.empty(0)  # names, as 00003 is
        else:
            text = _with_points(text, commas, separator, f"column {name} of {origin}")
            numbers = pd.to_numeric(text.to_numpy(object, na_value=None), errors="coerce")
        if pd.notna(numbers).sum() == text.count():
            table.isetitem(at, take(numbers, codes, allow_fill=True))
        else:
            labels = pd.Categorical(text, text.dropna().unique())
            if len(labels.categories) < len(distinct):
                codes = np.append(labels.codes, np.int8(-1))[codes]  # a gap's code picks the last
            table.isetitem(at, pd.Categorical.from_codes(codes, dtype=labels.dtype, validate=False))
    return table


def _with_points(text: pd.Series, commas: bool, separator: str, where: str) -> pd.Series:
    def like(pattern: str) -> pd.Series:
        return text.str.fullmatch(pattern).fillna(False)

    spaced = like(_GROUPED.format(_SPACES) + "([.,][0-9]+)?")
    text = text.mask(spaced, text.str.replace(f"[{_SPACES}]", "", regex=True))
    for decimal, other in (".,", ",."):
        if like(f"{_GROUPED.format(other)}[{decimal}][0-9]+").any():  # this shows which is which
            whole = like(f"{_GROUPED.format(other)}([{decimal}][0-9]+)?")
            text = text.mask(whole, text.str.replace(other, ""))
            return text.str.replace(",", ".") if decimal == "," else text
    own = like(COMMA.pattern)
    dotted = like(".*[.].*")
    three = like(_GROUPED.format(".,"))
    if (three & dotted).any() and (own.any() or (commas and three[dotted].all())):
        raise InputError(
            f"In {where}, '{text[three & dotted].iloc[0]}' stands among numbers with commas, so a "
            "point or a comma may group thousands. Save the numbers without such marks."
        )
    if own.any() and separator != ";" and three[own].all():
        raise InputError(
            f"In {where}, the comma in '{text[own].iloc[0]}' may be a decimal mark or group "
            "thousands. Use decimal points, or separate the columns by semicolons."
        )
    return text.mask(own, text.str.replace(",", "."))

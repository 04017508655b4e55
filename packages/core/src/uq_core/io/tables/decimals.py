"""Numbers with decimal commas or marks between thousands, with no silent guess between the two."""

import re

import pandas as pd

from uq_core.errors import InputError

GAPS = ("", "-", "null", "NULL", "Null", "nan", "NaN", "NAN", "na", "NA", "n/a", "N/A", "#N/A")
NUMBER = re.compile("[-+\u2212]?(\\d[\\d.,' \u00a0\u202f]*|[.,]\\d+)([eE][-+]?\\d+)?")
_IN_THOUSANDS = "[-+]?[1-9][0-9]{{0,2}}([{}' \u00a0\u202f][0-9]{{3}})+"


def with_numbers(table: pd.DataFrame, separator: str, origin: str) -> pd.DataFrame:
    """Turn the columns of text that hold only numbers and gaps into numbers."""
    for at, (name, kind) in enumerate(table.dtypes.items()):
        if kind.kind == "O":
            text = table.iloc[:, at].astype("string").str.strip().str.replace("\u2212", "-")
            text = text.mask(text.isin(GAPS))
            if any(map(NUMBER.fullmatch, text.dropna().head(100))):
                text = _with_points(text, separator, f"column {name} of {origin}")
                numbers = pd.to_numeric(text, errors="coerce").astype(float)
                text = numbers if numbers.count() == text.count() else text
            table.isetitem(at, text)
    return table


def _with_points(text: pd.Series, separator: str, where: str) -> pd.Series:
    def like(pattern: str) -> pd.Series:
        return text.str.fullmatch(pattern).fillna(False)

    for decimal, other in (".,", ",."):
        grouped = _IN_THOUSANDS.format(other)
        if like(f"{grouped}[{decimal}][0-9]+").any():  # this shows which mark is which
            whole = like(f"{grouped}([{decimal}][0-9]+)?")
            text = text.mask(whole, text.str.replace(f"[^-0-9{decimal}]", "", regex=True))
            return text.str.replace(",", ".") if decimal == "," else text
    commas, three = (
        like("[-+]?[0-9]*,[0-9]+([eE][-+]?[0-9]+)?"),
        like("[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}"),
    )
    if commas.any() and (three & ~commas).any():
        raise InputError(
            f"In {where}, '{text[three & ~commas].iloc[0]}' stands among numbers with commas, so a "
            "point or a comma may group thousands. Save the numbers without such marks."
        )
    if commas.any() and separator != ";" and three[commas].all():
        raise InputError(
            f"In {where}, the comma in '{text[commas].iloc[0]}' may be a decimal mark or group "
            "thousands. Use decimal points, or separate the columns by semicolons."
        )
    return text.mask(commas, text.str.replace(",", "."))

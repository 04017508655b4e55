"""The numbers in attributes of packing and missing values, however a writer spelt them."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_readers.names import text_of

_MARKS = ("_FillValue", "missing_value")
_LIMITS = ("valid_range", "valid_min", "valid_max")
NUMERIC = (*_MARKS, *_LIMITS, "scale_factor", "add_offset")
_MISSPELT = re.compile(
    r"(?i)_*((fill|f?miss(ing)?|no.?data|bad).?(val(ue)?s?|data)|missing|no.?data)"
)
# CDL ends a number with the letter of its type, and Fortran writes its exponent with a D.
_NUMBER = re.compile(
    r"([-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?|nan|inf(?:inity)?))u?(?:[fdsb]|ll?)?"
)


def stray_marks(attributes: Mapping[Any, Any], own: bool = True) -> dict[str, Any]:
    """Marks of missing values that CF overlooks: misspelt ones, or those of a whole file."""
    return {
        name if own else f"global {name}": value
        for name, value in attributes.items()
        if _MISSPELT.fullmatch(str(name))
        and not (own and name in _MARKS)
        and re.search(r"\d", text_of(value))  # the rest is prose, or NaN
    }


def packing_of(
    attributes: Mapping[Any, Any], stray: Mapping[str, Any], dtype: np.dtype
) -> dict[str, Array]:
    """A variable's attributes as numbers. The `stray` marks join `missing_value`."""
    about = {name: _numbers(name, attributes[name]) for name in NUMERIC if name in attributes}
    about = {name: numbers for name, numbers in about.items() if numbers.size}
    known = {float(mark) for name in _MARKS for mark in about.get(name, ())}
    for name, value in stray.items():
        # A sentence such as "gaps are -999" may only repeat the variable's own mark.
        if not set(map(float, re.findall(r"-?\d+\.?\d*", _text(value)))) <= known:
            about["missing_value"] = np.append(
                about.get("missing_value", []), _numbers(name, value)
            )
    packed = np.any(about.get("scale_factor", 1) != 1) or np.any(about.get("add_offset", 0))
    for name in (name for name in _LIMITS if packed and name in about):
        # Only the type of a limit tells whether it is packed, and text has none.
        if _is_text(attributes[name]) and (dtype.kind == "f" or not (about[name] % 1).any()):
            raise InputError(
                f"{name} = '{_text(attributes[name])}', a text that may limit the packed values "
                "or the unpacked ones. Store it as numbers of the packed type, or remove it"
            )
    return about


def _is_text(value: Any) -> bool:
    return np.ravel(value).dtype.kind not in "biuf"


def _text(value: Any) -> str:
    return " ".join(map(text_of, np.ravel(value)))


def _numbers(name: str, value: Any) -> Array:
    if not _is_text(value):
        return np.ravel(value)
    text = _text(value).lower().replace("\N{MINUS SIGN}", "-").strip("[]()'\"\0 ")
    if text in ("", "none", "na", "n/a"):
        return np.empty(0)
    words = [_NUMBER.fullmatch(word) for word in re.split(r"[\s,;]+", text)]
    numbers = np.array([float(word[1].replace("d", "e")) for word in words if word])
    count = 2 if name == "valid_range" else 1
    if name in NUMERIC and name not in _MARKS:
        fits = len(words) == count and (name in _LIMITS or np.isfinite(numbers).all())
    else:
        fits = not re.search(r"\d,\d", text)  # -999,9 may be one mark or two
    if len(numbers) < len(words) or not fits:
        wanted = "two numbers" if count == 2 else "a number"
        raise InputError(
            f"{name} = '{_text(value)[:80]}', which is not {wanted}. Store it as {wanted}, or "
            "remove it"
        )
    return numbers

"""Names as people write them: in another letter case, or with units beside them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from uq_core.errors import InputError

_DECLARED = re.compile(r"(.*?)\s*(?:\[([^\[]*)\]|\(([^(]*)\))")
_SHORT_NAMES = {"latitude": "lat", "longitude": "lon"}


def match_names(
    wanted: Iterable[str], given: Iterable[object], plain: Callable[[str], str] = str.casefold
) -> dict[str, int]:
    """Where each wanted name stands among the given ones. Those that are absent are left out.

    An exact name wins, and no given name serves two wanted ones: beside `P`, an absent `p` is
    absent. Pass all the names that are looked for in one call.

    Args:
        plain: the form in which two spellings of one name are equal.
    """
    names = dict.fromkeys(wanted)
    labels = list(map(str, given))
    places = defaultdict(list)  # by whether a label is exact, and its spelling
    for at, label in enumerate(labels):
        places[(True, label) if label in names else (False, plain(label))].append(at)
    owners: dict[int, str] = {}
    for name in names:
        found = places[True, name] or places[False, plain(name)]
        if len(found) > 1:
            spelt = ", ".join(labels[at] for at in found)
            raise InputError(f"{len(found)} columns or labels are named {name}: {spelt}. Keep one.")
        if found and (other := owners.setdefault(found[0], name)) != name:
            raise InputError(
                f"{labels[found[0]]} may be {other} or {name}. Write it exactly as one of them."
            )
    return {name: at for at, name in owners.items()}


def text_of(value: object) -> str:
    """A label as text. HDF5 and NetCDF may hold it as bytes."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def plain_axis(name: str) -> str:
    """For `match_names`: `Latitude` is `lat`."""
    return _SHORT_NAMES.get(name.casefold(), name.casefold())


def split_units(label: object) -> tuple[str, str]:
    """Split `OULU [counts/min]` or `OULU (counts/min)` into a name and units."""
    text = str(label).strip()
    match = _DECLARED.fullmatch(text) if len(text) < 200 else None
    return (match[1], (match[2] or match[3] or "").strip()) if match and match[1] else (text, "")

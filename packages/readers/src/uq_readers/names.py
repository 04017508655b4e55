"""Names as people write them: in another letter case, or with units beside them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache

from uq_core.errors import InputError

_DECLARED = re.compile(r"(.*?)\s*(?:\[([^\[]*)\]|\(([^(]*)\))")
_AFTER_COMMA = re.compile(
    r"(.+?), ((?:°|deg)\s?[CF]|%|[^\s(]+/[^\s(]+|[hk]?Pa|m?bar|m?[AVm]|K|lux)(?: \(.*\))?"
)
_AXES = {"latitude": "lat", "longitude": "lon", "long": "lon", "lng": "lon", "easting": "x"}
_AXES |= {"northing": "y", "points0": "x", "points1": "y", "points2": "z"}
_AXES |= {name: name for name in _AXES.values()}
# Words that stand beside the name of an axis, and add nothing to it.
_FILLERS = re.compile(
    r"site|station|geo(graphic)?|gps|node|location|position|coord(inate)?s?|grid|dec(imal)?|dd"
    r"|deg(rees?)?|wgs84|(?<=[\W_])va$|[\W_]"
)
# In a grid's order of axes, the last runs across a map, and the one before it upward.
_RANKS = {"xx?|r?lon(gitude)?s?": 2, "yy?|r?lat(itude)?s?": 1, "zz?|depth|height|lev(el)?": 0}


def listing(names: Iterable[object], most: int = 20) -> str:
    """The first of some names, for a message."""
    words = list(map(str, names))
    more = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more if words else "none"


def plain_name(name: str) -> str:
    """For `match_names`: in any letter case, and without the zeros that a spreadsheet drops."""
    return name.lstrip("0") or "0" if name.isdigit() else name.casefold()


def match_names(
    wanted: Iterable[str], given: Iterable[object], plain: Callable[[str], str] = plain_name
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


@lru_cache(2**14)
def plain_axis(name: str) -> str:
    """For `match_names`: `Latitude` and `SITE_LAT` are `lat`, and `X Location` is `x`."""
    return _AXES.get(_FILLERS.sub("", name.casefold()), plain_name(name))


def space_rank(name: str) -> int | None:
    """2 for a name of the axis x, 1 for y and 0 for z. None for any other name."""
    plain = plain_axis(name)
    return next((rank for words, rank in _RANKS.items() if re.fullmatch(words, plain)), None)


def spellings(label: object) -> list[tuple[str, str]]:
    """Each way to part a label into a name and units, the likeliest first."""
    text = str(label).strip()
    found = (form.fullmatch(text) for form in (_AFTER_COMMA, _DECLARED) if len(text) < 200)
    parted = [(own[1], (own[own.lastindex or 0] or "").strip()) for own in found if own and own[1]]
    return [*parted, (text, "")]


def split_units(label: object) -> tuple[str, str]:
    """Split `OULU [counts/min]`, `OULU (counts/min)` or `air, °C` into a name and units."""
    return spellings(label)[0]

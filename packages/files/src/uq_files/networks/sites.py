"""What a table or a file says of some places, before anything is asked of it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.geometry import Grid, Quantity
from uq_core.io import convert
from uq_readers import match_names, plain_axis

HEIGHT = re.compile(
    r"(?i)(station.?|site.?|surface.?)?(alt(itude)?|elev(ation)?|height|orog(raphy)?|dem|z)(_m)?"
)


@dataclass(eq=False)
class Sites:
    """Each variable is read on demand, as (steps or 1, places) with NaN at gaps."""

    origin: str
    count: int
    times: pd.Index | None = None  # ascending dates or numbers
    names: tuple[str, ...] | None = None
    axes: list[Quantity] = field(default_factory=list)  # the variables that are coordinates
    variables: dict[Quantity, Callable[[], Array]] = field(default_factory=dict)
    readings: Quantity | None = None  # the variable that is the field
    describing: list[Quantity] = field(default_factory=list)  # covariates by default
    grid: Grid | None = None
    crs: str = ""
    snapshots: bool = False

    def named(self, name: str) -> Quantity | None:
        """The variable of that name, in any usual spelling. Any name of a height is any other's."""
        own = list(self.variables)
        if found := match_names([name], (quantity.name for quantity in own), plain_axis):
            return own[found[name]]
        heights = [quantity for quantity in own if HEIGHT.fullmatch(quantity.name)]
        return heights[0] if HEIGHT.fullmatch(name) and len(heights) == 1 else None

    def values(self, wanted: Quantity) -> Array | None:
        """Those of a variable, in the wanted units, if there is one."""
        if (own := self.named(wanted.name)) is None:
            return None
        return convert(self.variables[own](), own.standard_units, wanted.standard_units, own.name)


def standing(values: Array) -> Array:
    """(1, places) if no place has two different values, and else the values as they are."""
    low = np.fmin.reduce(values, keepdims=True)
    high = np.fmax.reduce(values, keepdims=True)
    return low if np.allclose(low, high, rtol=1e-12, atol=0, equal_nan=True) else values


def stacked(layers: list[Array], count: int) -> Array:
    """(steps or 1, places, layers)"""
    return np.stack(np.broadcast_arrays(*layers), axis=2) if layers else np.empty((1, count, 0))

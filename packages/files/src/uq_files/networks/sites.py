"""What a table or a file says of some places, before anything is asked of it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.geometry import Grid, Quantity
from uq_core.io import convert
from uq_readers import match_names, plain_axis

_TERRAIN = (
    r"(station.?|site.?|surface.?|terrain.?)?"
    r"(alt(itude)?|elev(ation)?|orog(raphy)?|topo(graphy)?|hgt|hsurf|d[et]m)(_m)?"
)
TERRAIN = re.compile(_TERRAIN, re.IGNORECASE)
HEIGHT = re.compile(f"{_TERRAIN}|height|z|depth", re.IGNORECASE)
# As GDAL, R and xarray call a layer that was given no name.
_UNNAMED = re.compile(r"(?i)(band|layer).?(1|data)?|field|__xarray_dataarray_variable__")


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
    terrain: list[Quantity] = field(default_factory=list)  # altitudes, by their attributes
    own_clocks: bool = False  # its rows were put together in common steps
    unfinished: bool = False  # and they end well before their last step does

    def named(self, name: str) -> Quantity | None:
        """The variable of that name, in any usual spelling."""
        own = list(self.variables)
        found = match_names([name], (quantity.name for quantity in own), plain_axis)
        return own[found[name]] if found else None

    def rename_for(self, wanted: Sequence[Quantity]) -> None:
        """A run's only height may go by another name, and a lone layer of a grid by none."""
        heights = [own for own in wanted if HEIGHT.fullmatch(own.name)]
        lone = wanted if len(wanted) == 1 else heights
        if len(lone) != 1 or self.named(lone[0].name):
            return
        free = [own for own in self.variables if own not in (*self.axes, self.readings)]
        kinds = [[own for own in free if self.grid and _UNNAMED.fullmatch(own.name)]]
        if heights and lone[0].name.casefold() != "depth":
            kinds.insert(0, self.terrain or [own for own in free if TERRAIN.fullmatch(own.name)])
            kinds.append([own for own in free if own.name.casefold() in ("height", "z")])
        if len(found := next(filter(None, kinds), [])) == 1:
            self.variables[replace(found[0], name=lone[0].name)] = self.variables.pop(found[0])

    def average(self, steps: pd.DatetimeIndex) -> None:
        """Put its times together in these steps, one for each time."""

        def mean(read: Callable[[], Array]) -> Array:
            values = read()
            return (
                values
                if len(values) == 1
                else pd.DataFrame(values).groupby(steps).mean().to_numpy()
            )

        self.variables = {name: partial(mean, read) for name, read in self.variables.items()}
        self.times = steps.unique()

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

"""Station networks: readings at places that need not be the places that are wanted."""

from dataclasses import dataclass, replace

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Source
from uq_core.data.geometry import EAST, NORTH, Grid, Mesh, Quantity
from uq_core.data.layout import Histories, Layout

_NEARBY = 16
_CELLS = 120


@dataclass(frozen=True)
class Covariates:
    """What a network's model is told of each place."""

    axes: tuple[Quantity, ...]  # its coordinates
    static: tuple[Quantity, ...] = ()  # such as the altitude
    varying: tuple[Quantity, ...] = ()  # such as a weather model's output
    crs: str = ""  # the projection of the coordinates, where it is known
    moving: tuple[int, ...] = ()  # the stations whose every reading needs its own position
    own_clocks: bool = False  # a step is the mean of whatever rows fell in it


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkLayout(Layout):
    """Its sensors are the stations. So are its points, unless it was given a map."""

    covariates: Covariates
    columns: Array  # (stations, coordinates and then static covariates), as first seen

    @classmethod
    def of(
        cls, kind: Histories, stations: Mesh, field: Quantity, covariates: Covariates, static: Array
    ) -> "NetworkLayout":
        """For named stations, whose (stations, covariates) are `static`."""
        sensors = tuple(Quantity(name, field.units) for name in stations.names or ())
        positions = tuple(map(tuple, stations.coordinates.tolist()))
        return cls(
            replace(kind, channels=sensors, positions=positions),
            stations,
            (field,),
            covariates=covariates,
            columns=np.hstack([stations.coordinates, static]),
        )

    @property
    def fixed(self) -> tuple[Quantity, ...]:
        """What the columns are."""
        return (*self.covariates.axes, *self.covariates.static)

    def beyond_bounds(self, values: Array) -> Array:
        """Which readings pass a bound that was stated."""
        low = -np.inf if self.lower_bound is None else self.lower_bound
        high = np.inf if self.upper_bound is None else self.upper_bound
        # A file in single precision holds 0.1 as a slightly different number.
        return (values < low - 1e-6 * abs(low)) | (values > high + 1e-6 * abs(high))

    def around(self, within: bool = False) -> tuple[Grid, "Places"]:
        """A grid that spans the stations. Any other column is that of the stations nearby.

        With `within`, the cells outside the stations' convex hull have NaN columns.
        """
        from scipy.spatial import Delaunay, KDTree

        axes = self.covariates.axes[:2]
        positions = self.columns[:, : len(axes)].copy()
        for at, axis in enumerate(axes):
            if axis.standard_units == EAST:  # a network may lie across the date line
                turned = np.sort(positions[:, at] % 360)
                west = turned[(np.diff(turned, append=turned[0] + 360).argmax() + 1) % len(turned)]
                positions[:, at] = (positions[:, at] - west) % 360 + (west + 180) % 360 - 180
        ticks = []
        for axis, own in zip(axes, positions.T, strict=True):
            ends = np.array([own.min(), own.max()]) + np.array([-0.1, 0.1]) * (np.ptp(own) or 1)
            ends = ends.clip(-90, 90) if axis.standard_units == NORTH else ends
            ticks.append(np.linspace(ends[0], ends[1], _CELLS))
        grid = Grid(axes[::-1], tuple(ticks[::-1]))
        points = grid.coordinates[:, ::-1]
        distances, nearest = KDTree(positions).query(
            points, list(range(1, min(_NEARBY, len(positions)) + 1))
        )
        weights = 1 / np.maximum(distances, 1e-9) ** 3
        others = np.einsum("pn,pnc->pc", weights, self.columns[nearest, len(axes) :])
        columns = np.hstack([points, others / weights.sum(axis=1)[:, None]])
        if axes[0].standard_units == EAST:  # as the stations write theirs
            least = 0 if self.columns[:, 0].max() > 180 else -180
            columns[:, 0] = (columns[:, 0] - least) % 360 + least
        if within and len(axes) == 1:
            columns[(points[:, 0] < positions.min()) | (points[:, 0] > positions.max())] = np.nan
        elif within and np.linalg.matrix_rank(positions - positions[0]) == 2:
            columns[Delaunay(positions).find_simplex(points) < 0] = np.nan
        return grid, Places.standing(columns)


@dataclass(frozen=True, eq=False)
class Places:
    """Stations or wanted places. An axis of steps has length 1 where nothing changes along it."""

    columns: Array  # (steps, places, coordinates and then static covariates)
    varying: Array  # (steps, places, varying covariates)
    # (places,): the run's own station that each one is, or -1.
    numbers: Array
    names: tuple[str, ...] | None = None

    @classmethod
    def standing(cls, columns: Array, names: tuple[str, ...] | None = None) -> "Places":
        """New places with (places, columns), and no varying covariate."""
        count = len(columns)
        return cls(columns[None], np.empty((1, count, 0)), np.full(count, -1), names)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def moving(self) -> bool:
        """Whether any has other coordinates at another step."""
        return len(self.columns) > 1

    def at_steps(self, steps: slice | Array) -> "Places":
        """Select steps."""
        arrays = (own[steps] if len(own) > 1 else own for own in (self.columns, self.varying))
        return Places(next(arrays), next(arrays), self.numbers, self.names)

    def only(self, places: slice | Array) -> "Places":
        """Select places, which lose their names."""
        return Places(self.columns[:, places], self.varying[:, places], self.numbers[places])

    def described(self) -> Array:
        """(steps, places): where no coordinate or covariate is lacking."""
        return ~np.isnan(self.columns.sum(axis=2) + self.varying.sum(axis=2))

    def movers(self) -> Array:
        """The numbers of those whose columns change."""
        changes = np.fmin.reduce(self.columns) < np.fmax.reduce(self.columns)
        return np.flatnonzero(changes.any(axis=1))

    def first_columns(self) -> Array:
        """(places, columns), at the first step at which each has any."""
        first = np.argmax(~np.isnan(self.columns[..., 0]), axis=0)
        return self.columns[first, np.arange(len(self))]


@dataclass(frozen=True, eq=False)
class Reports:
    """What some stations read at each step."""

    values: Array  # (steps, stations), with NaN at gaps
    stations: Places

    def __len__(self) -> int:
        return len(self.values)

    @property
    def reporting(self) -> Array:
        """(stations,): whether each has any reading."""
        return np.asarray(~np.isnan(self.values).all(axis=0))

    def at_steps(self, steps: slice | Array) -> "Reports":
        """Select steps."""
        return Reports(self.values[steps], self.stations.at_steps(steps))

    def only(self, stations: slice | Array) -> "Reports":
        """Select stations."""
        return Reports(self.values[:, stations], self.stations.only(stations))

    def without(self, hidden: Array) -> "Reports":
        """With gaps at the marked stations, or at the marked (steps, stations)."""
        return replace(self, values=np.where(hidden, np.nan, self.values))


@dataclass(frozen=True, eq=False)
class Network:
    """What a case returns where every station is a sensor."""

    layout: NetworkLayout
    reports: Reports
    times: Array | None  # ascending datetime64 or numbers, unless it is one survey
    source: Source

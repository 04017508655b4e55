"""A network's run in use."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from uq_core.arrays import Array, row_blocks
from uq_core.conformal.band import Band
from uq_core.conformal.reasons import Cause, Reason
from uq_core.data.geometry import Geometry, Grid
from uq_core.data.network import NetworkLayout, Places
from uq_core.data.task import Observations
from uq_core.errors import InputError
from uq_core.inputs.checking import Finding
from uq_core.io.reader import NetworkReader
from uq_core.models.kriging.conditioning import MOST_EXACT
from uq_core.plugins.registry import discover, implementation
from uq_core.sensor.base import Sensor
from uq_core.sensor.network.network_run import NetworkRun
from uq_core.sensor.network.next_station import Advice, advice
from uq_core.sensor.network.review import RECENT_STEPS, Review, reports_of
from uq_core.sensor.network.ruling import rule
from uq_core.sensor.promise.banding import ruled_band
from uq_core.sensor.promise.verification import Verification
from uq_core.sensor.truths.ledger import DriftState
from uq_core.sensor.truths.updating import Update

_BATCH_VALUES = 2**23
_CACHED_VALUES = 2**16
_LARGE_MAP = 2**18  # values, from which single precision saves time that can be felt
_OFTEN = 0.1  # a share of a station's readings
_NO_LOG = Observations(np.empty(0))
_NO_TRUTHS = (
    "A network takes no truths, since every measurement is a station. Add it to the readings, "
    "with its coordinates."
)


@dataclass(frozen=True, eq=False)
class AtPlaces:
    """The places that are wanted, and their geometry."""

    layout: NetworkLayout
    places: Places

    @cached_property
    def inside(self) -> Array:
        """(places,): false where a grid has no covariate, as over the sea."""
        return ~np.isnan(self.places.columns[0].sum(axis=1))


class NetworkSensor(Sensor):
    """A band at any place, from whichever stations report. `sensors=all` makes one."""

    layout: NetworkLayout

    def __init__(self, path: Path, run: NetworkRun, places: Places | None = None) -> None:
        self.path = path
        self.run = run
        self.layout = run.layout
        self.source = run.record.source
        self._map = places

    def on_map(self, at: Any = None) -> "NetworkSensor":
        """The same sensor, whose whole field is these places.

        Without any, it is a grid over the stations, or the stations if it has covariates.
        """
        covariates = self.layout.covariates
        if covariates.varying:
            raise InputError(
                f"This run needs {covariates.varying[0].name} at every place and time, so it has "
                "no standing map. Use `uq predict --at`."
            )
        if at is not None:
            geometry, places = self._reader.places(at, self.layout, _NO_LOG)
        elif self.layout.columns.shape[1] > 2:
            return self
        else:
            geometry, places = self.layout.around()
        sensor = NetworkSensor(self.path, self.run, places)
        kind = self.layout.inputs
        if isinstance(geometry, Grid):
            kind = replace(kind, positions=self._on_grid(geometry, places))  # type: ignore[arg-type]
        sensor.layout = replace(self.layout, inputs=kind, geometry=geometry)
        return sensor

    def next_stations(self, at: Any = None, count: int = 1) -> Advice:
        """Where further stations would help most, among these places or else among the stations."""
        if at is None:
            return advice(self.run, *self.layout.around(within=True), count)
        # A covariate's own values do not bear on the variance.
        layout = replace(self.layout, covariates=replace(self.layout.covariates, varying=()))
        return advice(self.run, *self._reader.places(at, layout, _NO_LOG), count)

    @property
    def guarantee(self) -> str:
        """What a band promises for sound readings, at places like the stations."""
        return str(self.run.guarantee)

    @property
    def target(self) -> float:
        """The coverage that the band promises, such as 0.95."""
        return 1 - self.run.alpha

    @property
    def doubts(self) -> list[Reason]:
        """None, since all its evidence is in the readings."""
        return []

    @property
    def revision(self) -> str:
        """It never changes."""
        return ""

    @property
    def drift(self) -> DriftState:
        """It tracks no truths."""
        return DriftState(0.0)

    @property
    def mean_field(self) -> Array:
        """(points, 1): the median reading everywhere, and NaN outside the domain."""
        columns = self.layout.columns if self._map is None else self._map.columns[0]
        return np.median(self.median_readings) + 0 * columns.sum(axis=1, keepdims=True)

    @property
    def median_readings(self) -> Array:
        """(sensors,): the median of each one's training readings."""
        medians = self.run.usual.medians
        return np.where(np.isnan(medians), np.nanmedian(medians), medians)

    @property
    def span(self) -> Array:
        """The two values between which nearly all training readings lay."""
        return self.run.usual.span

    def query(self, readings: Any, units: str = "") -> Observations:
        """Read a table or a file of stations. Those that are new must come with coordinates."""
        if isinstance(readings, Observations):
            return self._placed(readings)
        return self._reader.observations(readings, self.layout, units)

    def select(
        self, observed: Observations, at: Any = None, quantities: Sequence[str] = ()
    ) -> AtPlaces:
        """Check a choice of places, for `bands`. With none, they are the run's own."""
        if quantities:
            raise InputError(
                "A network's band is calibrated place by place, so it has none for a peak or a "
                "mean. Ask for places instead."
            )
        geometry: Geometry = self.layout.geometry
        if at is not None:
            geometry, places = self._reader.places(at, self.layout, observed)
        elif self._map is not None:
            places = self._map
        else:
            own = reports_of(self._placed(observed)).stations.only(slice(len(self.layout.columns)))
            places = replace(own, columns=self.layout.columns[None])
        return AtPlaces(replace(self.layout, geometry=geometry), places)

    def bands(
        self, observed: Observations, selection: AtPlaces, by_outage: bool = False
    ) -> Iterator[Band]:
        """Yield the bands batch by batch, so that a long record needs little memory."""
        for steps, review, reasons in self._reviews(self._placed(observed), len(selection.places)):
            places = selection.places.at_steps(steps)
            fields = self._fields(review, places, selection.inside)
            rulings = list(rule(review, reasons, places, selection.inside))
            shape = selection.layout.field_shape
            fields = fields.reshape(3, len(rulings), *shape)
            yield replace(
                ruled_band(fields, rulings, review.findings(), review.names),
                times=review.observed.times,
                multipliers=(1.0,) * len(rulings),
                has_band=review.counts > 0,
                masked=None if selection.inside.all() else ~selection.inside.reshape(shape),
                p_value=tuple(review.p_values().tolist()),
            )

    def checked(self, observed: Observations) -> tuple[Array, list[Finding]]:
        """Make gaps of the readings that are not believed, and say what was found."""
        review = Review(self.run, self._placed(observed))
        return np.where(review.aside[:, None], np.nan, observed.inputs), review.findings()

    def verify(self, readings: Any, units: str = "", *, truth: Any = None) -> Verification:
        """Test from a log alone whether the band holds, by leaving each station out of it."""
        if truth is not None:
            raise InputError("A network takes no --truth. Add the probes to the log as stations.")
        observed = self.query(readings, units)
        missed, aside, counts = np.zeros((3, observed.inputs.shape[2]))
        against: dict[Cause, Reason] = {}
        for _, review, reasons in self._reviews(observed, 1):
            missed += (review.misses() | review.aside).sum(axis=0)
            aside += review.aside.sum(axis=0)
            counts += (~np.isnan(review.given.values)).sum(axis=0)
            against |= {reason.cause: reason for own in reasons for reason in own}
        seen = np.flatnonzero(counts)
        inside = {review.names[at]: float(1 - missed[at] / counts[at]) for at in seen}
        faulty = tuple(review.names[at] for at in np.flatnonzero(aside > 1 + _OFTEN * counts))
        grave = (Cause.FROZEN, Cause.LOW_COVERAGE, Cause.UNUSUAL_INPUT)
        reasons_against = tuple(str(against[cause]) for cause in grave if cause in against)
        return Verification(
            inside, faulty, len(observed), against=reasons_against, level=self.target
        )

    def update(self, readings: Any, truth: Any, units: str = "") -> Update:
        """Refuse, since a measurement belongs among the readings."""
        raise InputError(_NO_TRUTHS)

    def forget(self, start: Any = None, end: Any = None) -> int:
        """Refuse likewise."""
        raise InputError(_NO_TRUTHS)

    @property
    def _usual(self) -> Array:
        """At the stations, each one's own median says more than the common one."""
        return self.run.usual.medians[:, None] if self._map is None else self.mean_field

    @cached_property
    def _reader(self) -> NetworkReader:
        name = discover().case(self.run.history.settings["case"]).network_reader
        assert name is not None
        return implementation(name)()

    def _on_grid(self, grid: Grid, places: Places) -> tuple[tuple[float, ...], ...]:
        """Each station's cell, on the grid's own axes. NaN for one that is off the grid."""
        from scipy.spatial import KDTree

        frame = self.run.model.scales.frame
        cells = KDTree(frame.positions(places.columns[0]))
        distances, nearest = cells.query(frame.positions(self.layout.columns))
        on_grid = distances <= cells.query(cells.data[nearest], [min(3, grid.points)])[0][:, 0]
        return tuple(map(tuple, np.where(on_grid[:, None], grid.coordinates[nearest], np.nan)))

    def _placed(self, observed: Observations) -> Observations:
        """Windows that were not cut by `query` are of the run's own stations."""
        if observed.stations is not None:
            return observed
        return replace(observed, stations=self.query(observed.inputs).stations)

    def _reviews(
        self, observed: Observations, places: int
    ) -> Iterator[tuple[slice, Review, list[list[Reason]]]]:
        recent: deque[tuple[int, int]] = deque(maxlen=RECENT_STEPS)
        if observed.before is not None and len(observed.before):
            log = self._placed(observed.before.take(slice(-RECENT_STEPS, None)))
            deque(Review(self.run, log).of_steps(recent), maxlen=0)
        stations = observed.inputs.shape[2]
        size = max(places, 8 * stations, min(stations, MOST_EXACT) ** 2 // 4)
        for steps in row_blocks(len(observed), size, _BATCH_VALUES):
            review = Review(self.run, observed.take(steps))
            reasons = list(review.of_steps(recent))
            if observed.silent and steps.stop == len(observed):
                reasons[-1].append(Reason(Cause.SILENT))
            yield steps, review, reasons

    def _fields(self, review: Review, places: Places, inside: Array) -> Array:
        """(3, steps, places). At one of the stations, the mean is its reading."""
        run = self.run
        values = review.given.without(review.aside).values
        negative = np.fmin.reduce(values, axis=1, keepdims=True) < 0
        wanted = places.only(inside)
        found = np.empty((3, len(values), len(wanted)), run.record.dtype)
        single = found[0].size >= _LARGE_MAP and run.model.resolved_in_single(values)
        pieces = review.posterior.pieces(wanted, np.float32 if single else found.dtype)
        for steps, part, centre, deviation in pieces:
            written = found[:, steps, part]
            for rows in row_blocks(len(centre), centre.shape[1], _CACHED_VALUES):
                pair = centre[rows], deviation[rows]
                run.interval(*pair, run.threshold, negative[steps][rows], written[:, rows])
        found[:, review.counts == 0] = np.nan
        own = np.flatnonzero(wanted.numbers >= 0)
        stations = review.given.stations.columns[:, wanted.numbers[own]]
        there = np.isclose(stations, wanted.columns[:, own], rtol=1e-7).all(axis=2)
        read = np.where(there, values[:, wanted.numbers[own]], np.nan)
        mean, lower, upper = found[:, :, own]
        mean = np.where(np.isnan(read), mean, read)
        found[:, :, own] = mean, np.minimum(lower, mean), np.maximum(upper, mean)
        if inside.all():
            return found
        whole = np.full((3, len(values), len(places)), np.nan, found.dtype)
        whole[:, :, inside] = found
        return whole

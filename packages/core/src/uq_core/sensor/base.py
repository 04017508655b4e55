"""What every kind of run offers."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from uq_core.arrays import Array
from uq_core.conformal.band import Band, Problems, joined
from uq_core.conformal.reasons import Reason
from uq_core.data.dataset import Source
from uq_core.data.layout import Layout
from uq_core.data.task import Observations
from uq_core.errors import NoBandWarning
from uq_core.inputs.checking import Finding
from uq_core.runtime.facts import as_html
from uq_core.sensor.promise.verification import Verification
from uq_core.sensor.showing import LaidOut, sensor_dataset, sensor_facts
from uq_core.sensor.storage.manifest import MANIFEST, METRICS, WEIGHTS, read_json
from uq_core.sensor.truths.ledger import DriftState
from uq_core.sensor.truths.updating import Update


class TrainedRun(ABC):
    """A trained, calibrated model in use. `uq.run` and `uq.load` return one.

    It is a `DesignSensor` for a design study, and else a `Sensor`.

    Attributes:
        path: its run folder.
        layout: the sensors, the geometry and the channels.
        source: where its training data came from.
    """

    path: Path
    layout: Layout
    source: Source

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.path)!r})"

    def _repr_html_(self) -> str:
        facts = sensor_facts(self.layout, self.source, self.metrics)
        return as_html(repr(self), facts | {"guarantee": self.guarantee})

    @property
    def weights_hash(self) -> str:
        """The SHA-256 of the model's weights, which calibrating again does not change."""
        return read_json(self.path, MANIFEST)["files"][WEIGHTS]

    @property
    def sensors(self) -> tuple[str, ...]:
        """The order of the last axis, when readings are an array."""
        return tuple(channel.name for channel in self.layout.inputs.channels)

    @property
    def metrics(self) -> dict[str, Any]:
        """The contents of metrics.json."""
        return read_json(self.path, METRICS)

    @property
    @abstractmethod
    def guarantee(self) -> str:
        """What a band promises for sound readings."""

    @property
    @abstractmethod
    def target(self) -> float:
        """The coverage that the band promises, such as 0.95."""


class Sensor(TrainedRun):
    """A run that turns readings into fields.

    It is a `NetworkSensor` for a run with `sensors=all`, and else a `VirtualSensor`.
    """

    @property
    def unnoticed_errors(self) -> dict[str, float]:
        """For each sensor that the others predict, the lasting error that their test allows it."""
        return {}

    def predict(
        self, readings: Any, units: str = "", *, at: Any = None, quantities: Sequence[str] = ()
    ) -> Band:
        """Return a band and a status for each window of the readings.

        Args:
            readings: a table with dates and a named column for each sensor; an array of
                (samples, steps, sensors); or the path of a file that holds either.
            units: those of readings that declare none, such as "counts/min".
            at: (points, axes) coordinates, to get those points instead of the whole field. For a
                network, a table or a grid that also holds the covariates.
            quantities: such as "peak" or "mean:lat=30..60", to get those instead.
        """
        observed = self.query(readings, units)
        selection = self.select(observed, at, quantities)
        band = joined(self.bands(observed, selection), len(observed))
        if not band.has_band.all():
            warnings.warn(str(Problems().add(band)), NoBandWarning, stacklevel=2)
        return replace(band, form=LaidOut(self.layout_of(selection), self.source))

    def layout_of(self, selection: Any) -> Layout:
        """The geometry and the channels of the outputs that `select` chose."""
        return selection.layout

    def to_xarray(self) -> Any:
        """Return a Dataset of the `usual` field, and of each sensor's place and median reading."""
        dataset = sensor_dataset(self.layout, self.source, self._usual, self.median_readings)
        return dataset.assign_attrs(guarantee=self.guarantee)

    def plot(self, ax: Any = None, *, channel: int | str = 0) -> Any:
        """Draw the usual field with the sensors' places, and return matplotlib's axes."""
        from uq_core.evaluation.plotting.plots import plot_sensors
        from uq_core.evaluation.plotting.view import position

        layout = self.layout
        at = position(
            "channel", channel, len(layout.channels), [own.name for own in layout.channels]
        )
        return plot_sensors(
            layout.geometry, layout.inputs, self._usual[:, at], layout.channels[at], ax
        )

    @property
    def _usual(self) -> Array:
        return self.mean_field

    @property
    @abstractmethod
    def doubts(self) -> list[Reason]:
        """What the truths received so far say against the promise, whatever the readings."""

    @property
    @abstractmethod
    def revision(self) -> str:
        """A name that changes whenever the truths do, in any process."""

    @property
    @abstractmethod
    def drift(self) -> DriftState:
        """The tracker's state now."""

    @property
    @abstractmethod
    def mean_field(self) -> Array:
        """(points, channels): a usual field, and NaN outside the domain."""

    @property
    @abstractmethod
    def median_readings(self) -> Array:
        """(sensors,): the median of each one's training readings."""

    @abstractmethod
    def query(self, readings: Any, units: str = "") -> Observations:
        """Check readings and cut them into windows."""

    @abstractmethod
    def select(self, observed: Observations, at: Any = None, quantities: Sequence[str] = ()) -> Any:
        """Check a choice of points or quantities, for `bands`. Its `layout` is the outputs'."""

    @abstractmethod
    def bands(
        self, observed: Observations, selection: Any, by_outage: bool = False
    ) -> Iterator[Band]:
        """Yield the bands batch by batch, so that a long record needs little memory."""

    @abstractmethod
    def checked(self, observed: Observations) -> tuple[Array, list[Finding]]:
        """Replace the readings that are not believed, and say what was found."""

    @abstractmethod
    def verify(self, readings: Any, units: str = "", *, truth: Any = None) -> Verification:
        """Test from a log, and from any truth, whether it behaves like the training data."""

    @abstractmethod
    def update(self, readings: Any, truth: Any, units: str = "") -> Update:
        """Feed in the truth for windows of the readings."""

    @abstractmethod
    def forget(self, start: Any = None, end: Any = None) -> int:
        """Take back the truths of the windows from `start` to `end`, and return their number."""

"""A task: what was observed, and what is wanted. It is all that a predictor is told."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.network import Places
from uq_core.data.series import repeats_within


@dataclass(frozen=True, eq=False)
class Observations:
    """Readings that were cut into windows. One that was not made, or is not believed, is NaN."""

    inputs: Array  # (samples, ..., channels) in the model's units
    times: Array | None = None  # of each window's last step
    repeats: Array | None = None  # (samples, sensors), where the windows were cut from one record
    # (samples, steps, sensors): the means that rest on only a part of their step, if any do.
    partial: Array | None = None
    in_order: bool = False  # the windows follow each other in one record
    before: "Observations | None" = None  # earlier windows of the plant, which are not asked for
    silent: bool = False  # the readings are the newest, and their successors are overdue
    believed: bool = False  # no reading is to be set aside as faulty
    stations: Places | None = None  # in a network, where each sensor is
    ticks: Array | None = None  # each window's time, where that is a plain number

    @classmethod
    def of(cls, samples: Samples) -> "Observations":
        """The readings of these samples."""
        in_order = samples.times is not None and samples.groups is None
        # Virtual sensors read the field itself, so in the data they are never faulty.
        believed = samples.layout.inputs.virtual
        return cls(
            samples.inputs, samples.times, samples.repeats, in_order=in_order, believed=believed
        )

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, samples: slice | Array) -> "Observations":
        """Select windows."""
        names = ("inputs", "times", "repeats", "partial", "ticks")
        parts = {name: getattr(self, name) for name in names}
        taken: dict[str, Any] = {name: a[samples] for name, a in parts.items() if a is not None}
        stations = None if self.stations is None else self.stations.at_steps(samples)
        return replace(self, **taken, stations=stations)

    def at(self, window: int) -> "Observations":
        """One window of a record, with those before it as its log."""
        window %= len(self)
        return replace(self.take(slice(window, window + 1)), before=self.take(slice(window)))

    def after(self, log: "Observations") -> "Observations":
        """These windows as the next ones of a record, whose repeats they may continue."""
        if not len(log) or log.repeats is None:
            return replace(self, before=log)
        last = log.inputs[-1]
        unchanged = np.all(self.inputs == last[-1], axis=1) & np.all(last == last[-1], axis=0)
        going_on = np.cumprod(unchanged, axis=0)
        continued = going_on * (log.repeats[-1] + going_on.cumsum(axis=0))
        own = repeats_within(self.inputs) if self.repeats is None else self.repeats
        return replace(self, before=log, repeats=np.maximum(own, continued))

    def newest(self) -> "Observations":
        """The last window, or the one before it while a dated record's last step is unfinished."""
        return self.at(-2 if self.times is not None and len(self) > 1 and self.unfinished else -1)

    @property
    def unfinished(self) -> bool:
        """Whether the last step is empty, or only partly logged for most sensors."""
        lacking = np.isnan(self.inputs[-1, -1])
        if self.partial is None or not self.partial[-1, -1].any():
            return bool(lacking.all())
        return bool(np.mean(lacking | self.partial[-1, -1]) >= 0.5)

    def keys(self) -> list[str]:
        """Name each window by its time, or else by its readings."""
        if self.times is not None:
            return [str(time) for time in self.times.astype("datetime64[us]")]
        plain = (np.nan_to_num(window).astype(np.float32) for window in self.inputs)
        return [hashlib.sha256(window.tobytes()).hexdigest()[:32] for window in plain]


@dataclass(frozen=True, eq=False)
class Wanted:
    """The places and the times to predict. By default, a run's own points in the present."""

    places: Array | None = None  # (places, axes) coordinates
    quantities: tuple[str, ...] = ()  # numbers derived from the field, such as "peak"
    times: Array | None = None  # (windows, leads), for a forecast that has dates


@dataclass(frozen=True, eq=False)
class Task:
    """One question for each of some windows."""

    observed: Observations
    wanted: Wanted = Wanted()
    # What else is known of each window, as (windows, ...). No transform changes these.
    covariates: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, samples: Samples) -> "Task":
        """Ask for the fields of these samples."""
        return cls(Observations.of(samples))

    def __len__(self) -> int:
        return len(self.observed)

    @property
    def readings(self) -> Array:
        """(windows, *the shape of the layout's inputs)"""
        return self.observed.inputs

    def with_readings(self, readings: Array, **covariates: Array) -> "Task":
        """The same questions with other readings, and with any further covariates."""
        observed = replace(self.observed, inputs=readings)
        return Task(observed, self.wanted, {**self.covariates, **covariates})

    def take(self, windows: slice | Array) -> "Task":
        """Select windows."""
        times = self.wanted.times
        wanted = replace(self.wanted, times=None if times is None else times[windows])
        covariates = {name: values[windows] for name, values in self.covariates.items()}
        return Task(self.observed.take(windows), wanted, covariates)

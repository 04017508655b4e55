"""What a case gives to the pipeline, and the part of it that a backend sees."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.data.fields import Fields
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Layout
from uq_core.data.splits import FOLDS, Fold, Split, folds_in_order, hold_out

MOST_PARAMETERS = 20


@dataclass(frozen=True)
class Source:
    """Where the data came from, in words that the report and every output file repeat."""

    description: str
    simulated: bool
    # Set where the labels stand in for the real quantity. It completes "The band covers ...".
    covers: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Parameters:
    """What set simulations apart, such as a conductivity, that the model is not told."""

    quantities: tuple[Quantity, ...]
    values: Array  # (samples, parameters)

    def take(self, samples: Array) -> "Parameters":
        """Select samples by their numbers."""
        return Parameters(self.quantities, self.values[samples])


@dataclass(frozen=True, eq=False)
class Samples:
    """Inputs and their true fields, in physical units."""

    layout: Layout
    inputs: Array  # (samples, *layout.inputs.shape)
    targets: Fields
    # Ascending datetime64 or numbers, for samples that are ordered in time.
    times: Array | None = None
    # Integers, where several samples come from one simulation. A group lies in one split.
    groups: Array | None = None
    repeats: Array | None = None  # (samples, sensors), as `series.repeats` counts them in a record
    present: Fields | None = None  # for a forecast: the fields at the windows' own last steps
    parameters: Parameters | None = None  # which `uq adapt` estimates for a plant

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, samples: Array) -> "Samples":
        """Select samples by their numbers, without reading their fields."""
        labels = (self.times, self.groups, self.repeats)
        times, groups, repeats = (None if values is None else values[samples] for values in labels)
        return Samples(
            self.layout,
            self.inputs[samples],
            self.targets.take(samples),
            times,
            groups,
            repeats,
            None if self.present is None else self.present.take(samples),
            None if self.parameters is None else self.parameters.take(samples),
        )

    def hold_out(self, share: float) -> tuple[Array, Array]:
        """Return the sample numbers to fit on and those to validate on, which do not overlap."""
        if self.groups is not None:
            names, group = np.unique(self.groups, return_inverse=True)
            held = np.isin(group, hold_out(len(names), share, None)[1])
            return np.flatnonzero(~held), np.flatnonzero(held)
        return hold_out(len(self), share, self.times, self.layout.inputs.overlap)

    def folds(self, parts: int = FOLDS, seed: int = 0) -> list[Fold]:
        """Divide the samples in consecutive blocks of time, or else at random.

        No group is cut, and no fold is fitted on a window that shares a reading or a field with it.
        """
        count = len(self)
        grouped = self.groups is not None and np.ptp(self.groups) > 0
        if not grouped and (self.times is not None or self.groups is not None):
            kind = self.layout.inputs
            gap = 0 if kind.step is None else min(kind.overlap, count // parts)
            return folds_in_order(count, parts, self.times, gap)
        if self.times is not None:
            return folds_in_order(count, parts, self.groups)
        groups = np.arange(count) if self.groups is None else self.groups
        names, units = np.unique(groups, return_inverse=True)
        numbers = np.random.default_rng(seed).permutation(len(names))[units] % parts
        return [Fold(numbers == at, numbers != at) for at in np.unique(numbers)]


@dataclass(frozen=True, eq=False)
class Dataset:
    """What a case returns: all samples, their split into three parts, and their origin."""

    samples: Samples
    split: Split
    source: Source


def time_label(time: np.generic) -> str:
    """A date, with its time of day unless that is midnight, or a plain number."""
    if isinstance(time, np.datetime64):
        return str(time.astype("datetime64[s]")).removesuffix("T00:00:00")
    return f"{time:g}"

"""Dividing samples so that nothing leaks from one part into another."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_core.options import Listed

Shares = Annotated[Listed[Annotated[float, Field(gt=0)]], Field(min_length=3, max_length=3)]
"""An option for the sizes of the training, calibration and test parts, in any common unit."""

FOLDS = 5


@dataclass(frozen=True, eq=False)
class Split:
    """Disjoint sample numbers. A backtest trains on the first two parts, and scores both."""

    train: Array
    calibration: Array
    test: Array
    crossed: ClassVar[bool] = False


@dataclass(frozen=True, eq=False)
class CrossedSplit(Split):
    """Of samples that are too few to set some aside, so the first two parts are cross-validated."""

    crossed: ClassVar[bool] = True


def split_in_order(count: int, shares: Sequence[float]) -> Split:
    """Cut `range(count)` into three consecutive parts in proportion to `shares`."""
    ends = np.rint(count * np.cumsum(shares) / sum(shares)).astype(int)
    return Split(*np.split(np.arange(count), ends[:2]))


@dataclass(frozen=True, eq=False)
class Fold:
    """Marks the (samples,) that are scored, and those that a model for them may learn from."""

    held: Array
    fitted: Array

    def take(self, samples: Array) -> "Fold":
        """The fold among some of the samples."""
        return Fold(self.held[samples], self.fitted[samples])


def folds_in_order(
    count: int, parts: int = FOLDS, units: Array | None = None, gap: int = 0
) -> list[Fold]:
    """Cut `range(count)` into consecutive blocks, and never between samples of equal `units`.

    A block's model does without the `gap` samples on each side of it.
    """
    rows = np.arange(count)
    return [
        Fold((first <= rows) & (rows < end), (rows < first - gap) | (rows >= end + gap))
        for first, end in pairwise([0, *block_starts(count, parts, units), count])
    ]


def folds_in_turn(groups: Array | None) -> list[Fold]:
    """For groups that are numbered in a random order, so that a number alone tells its fold."""
    assert groups is not None
    return [Fold(groups % FOLDS == at, groups % FOLDS != at) for at in range(FOLDS)]


def block_starts(count: int, blocks: int, groups: Array | None) -> Array:
    """The first sample of the second and later of consecutive blocks. A group is never cut."""
    starts = np.arange(1, blocks) * count // blocks
    if groups is not None:
        starts = np.array([np.argmax(groups == groups[start]) for start in starts])
    return np.unique(starts[starts > 0])


def hold_out(count: int, share: float, times: Array | None, gap: int = 0) -> tuple[Array, Array]:
    """Return the sample numbers to fit on and those to validate on.

    Samples in time order are held out in a few blocks, the last at the end of the record, with
    `gap` samples dropped on each side so that no window overlaps one that is fitted.
    """
    if count < 4:
        raise InputError(f"There are {count} training samples, and at least 4 are needed.")
    held = min(max(1, round(share * count)), count - 2)
    validation = np.zeros(count, dtype=bool)
    dropped = np.zeros(count, dtype=bool)
    pieces = 1 if times is None else min(FOLDS, max(1, held // max(1, 4 * gap)))
    gap = 0 if times is None else min(gap, (count - held) // 2)
    for end in np.linspace(0, count, pieces + 1).astype(int)[1:]:
        start = end - held // pieces
        validation[start:end] = True
        dropped[max(0, start - gap) : end + gap] = True
    return np.flatnonzero(~dropped), np.flatnonzero(validation)

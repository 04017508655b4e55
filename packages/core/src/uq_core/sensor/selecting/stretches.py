"""Taking consecutive windows together, so that a long record costs few calls."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from uq_core.arrays import Array, row_blocks
from uq_core.predictors.base import Estimate
from uq_core.sensor.calibrating.outcome import Outcome
from uq_core.sensor.truths.evidence import Standing

_VALUES = 2**15  # which stay in the processor's cache


class Stretch(NamedTuple):
    """Windows with a band, whose limits follow from their predictions by the same arithmetic."""

    rows: slice
    outcome: Outcome  # its prediction and its readings have an axis for the windows
    standing: Standing


def stretches(outcomes: Sequence[Outcome], standings: Sequence[Standing]) -> Iterator[Stretch]:
    """Yield all the windows that have a band."""

    def kind(at: int) -> tuple[int, bool, Standing]:
        return id(outcomes[at].thresholds), outcomes[at].beyond_bound, standings[at]

    for _, numbers in groupby(range(len(outcomes)), kind):
        first, *others = numbers
        if (thresholds := outcomes[first].thresholds) is not None:
            for block in row_blocks(1 + len(others), thresholds.size, _VALUES):
                rows = slice(first + block.start, first + block.stop)
                yield Stretch(rows, _joined(outcomes[rows]), standings[first])


def _joined(outcomes: Sequence[Outcome]) -> Outcome:
    estimates = [outcome.predicted for outcome in outcomes if outcome.predicted is not None]
    mean = _stacked([own.mean for own in estimates])
    scale = _stacked([own.scale for own in estimates])
    skewed = any(own.scale_above is not None for own in estimates)
    above = _stacked([own.above for own in estimates]) if skewed else None
    read = [outcome.own_readings for outcome in outcomes if outcome.own_readings is not None]
    readings = _stacked(read) if read else None
    return replace(outcomes[0], predicted=Estimate(mean, scale, above), own_readings=readings)


def _stacked(arrays: list[Array]) -> Array:
    """A large field comes alone, and is then not copied."""
    return arrays[0][None] if len(arrays) == 1 else np.array(arrays)

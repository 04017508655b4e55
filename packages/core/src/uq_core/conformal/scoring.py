"""From predictions and their truths to the scores that a rule takes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from uq_core.arrays import BLOCK_VALUES, Array, row_blocks
from uq_core.conformal.score import PredictiveDistribution, Score
from uq_core.conformal.score_arrays import Scores
from uq_core.runtime.disk_arrays import scratch

_CACHED_VALUES = 2**16  # so many at a time stay in the processor's cache


class Scored(NamedTuple):
    score: Score
    values: Scores
    gaps: bool  # whether some are NaN, since their truth was not observed


def score_batches(
    score: Score,
    batches: Iterable[tuple[Array, PredictiveDistribution]],
    shape: tuple[int, ...],
    slack: Array | None = None,
) -> Scored:
    """Score batches of truths and their predictions, which make up (fields, points, channels)."""
    scores = scratch(shape, np.float64)
    start = 0
    gaps = False
    for truths, predicted in batches:
        gaps = gaps or bool(np.isnan(truths.max(axis=0))[score.present].any())
        if len(truths) == shape[0] and truths.size > BLOCK_VALUES and slack is None:
            if score.relative_floor:
                predicted = replace(predicted, scale=score.floored(predicted.scale))
            return Scored(score, _ComputedScores(score, truths, predicted), gaps)
        for rows in row_blocks(len(truths), prod(shape[1:]), _CACHED_VALUES):
            values = score.of(truths[rows], predicted[rows], slack)
            scores[start + rows.start : start + rows.stop] = values
        start += len(truths)
    return Scored(score, scores, gaps)


@dataclass(frozen=True, eq=False)
class _ComputedScores:
    """Of large arrays that are already in memory. Storing them would take longer than this."""

    score: Score
    truth: Array
    predicted: PredictiveDistribution

    @property
    def shape(self) -> tuple[int, ...]:
        return self.truth.shape

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, key: Any) -> Array:
        points = key[1] if isinstance(key, tuple) else slice(None)
        return self.score.at(points).of(self.truth[key], self.predicted[key])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

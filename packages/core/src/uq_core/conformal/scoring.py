"""The scores that a rule takes, which may be in memory, on disk or computed as they are read."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from uq_core.arrays import BLOCK_VALUES, Array, blocks, row_blocks
from uq_core.conformal.score import PredictiveDistribution, Score
from uq_core.runtime.disk_arrays import scratch

_CACHED_VALUES = 2**16  # so many at a time stay in the processor's cache
Result = TypeVar("Result")

_VALUES_READ = 2**18
# Narrower reads would make the number of reads from disk grow as the square of the fields.
_LEAST_POINTS_READ = 256
_MOST_THREADS = 8


class Scores(Protocol):
    """(fields, points, channels). Read `[fields]` or `[:, points]`, or all with `np.asarray`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, key: Any, /) -> Any: ...

    def __array__(self) -> Array: ...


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


def map_points(work: Callable[[Array], Result], scores: Scores, values: int) -> list[Result]:
    """Apply `work` to all fields at successive points, about `values` numbers at a time."""
    from joblib import cpu_count

    fields, points, channels = scores.shape

    def one_read(block: slice) -> list[Result]:
        slab = scores[:, block]
        return [work(slab[:, at]) for at in row_blocks(slab.shape[1], fields * channels, values)]

    reads = list(blocks(points, max(_LEAST_POINTS_READ, _VALUES_READ // (fields * channels))))
    if len(reads) == 1:  # starting threads would take longer than the work
        return one_read(reads[0])
    with ThreadPoolExecutor(min(cpu_count(), _MOST_THREADS)) as pool:
        return [result for results in pool.map(one_read, reads) for result in results]

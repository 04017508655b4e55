"""Calibration scores, which may be in memory, on disk or computed as they are read."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from uq_core.arrays import Array, blocks, row_blocks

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


def map_points(work: Callable[[Array], Result], scores: Scores, values: int) -> list[Result]:
    """Apply `work` to all fields at successive points, about `values` numbers at a time."""
    from joblib import cpu_count

    fields, points, channels = scores.shape

    def one_read(block: slice) -> list[Result]:
        slab = scores[:, block]
        return [work(slab[:, at]) for at in row_blocks(slab.shape[1], fields * channels, values)]

    reads = blocks(points, max(_LEAST_POINTS_READ, _VALUES_READ // (fields * channels)))
    with ThreadPoolExecutor(min(cpu_count(), _MOST_THREADS)) as pool:
        return [result for results in pool.map(one_read, reads) for result in results]

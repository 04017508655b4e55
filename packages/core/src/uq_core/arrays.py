"""Array types, and iteration by blocks and by patterns of gaps."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

BLOCK_VALUES = 2**22
_EXACT_SIZE = 200
Found = TypeVar("Found")


def blocks(count: int, size: int) -> Iterator[slice]:
    """Cut `range(count)` into slices of at most `size`."""
    for start in range(0, count, size):
        yield slice(start, min(start + size, count))


def row_blocks(rows: int, values_per_row: int, values: int = BLOCK_VALUES) -> Iterator[slice]:
    """Cut rows into slices that hold about `values` numbers, to bound temporary arrays."""
    return blocks(rows, max(1, values // max(1, values_per_row)))


def evenly(count: int, most: int) -> Array:
    """Return at most `most` ascending numbers from `range(count)`, evenly spread."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def scattered(count: int, most: int) -> Array:
    """Like `evenly`, but at random, since a fixed stride could meet one time of day only."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def in_blocks(
    work: Callable[[slice], Sequence[Array]], rows: Iterable[slice], count: int
) -> Sequence[Array]:
    """Join the arrays that `work` gives for consecutive slices of `range(count)`.

    A single slice's are returned as they are, which lets an export follow the arithmetic.
    """
    joined: list[Array] = []
    for block in rows:
        parts = work(block)
        if len(parts[0]) == count:
            return parts
        joined = joined or [np.empty((count, *part.shape[1:]), part.dtype) for part in parts]
        for whole, part in zip(joined, parts, strict=True):
            whole[block] = part
    return joined or work(slice(0))


def leading_directions(matrix: Array, rank: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the largest singular values and their right vectors, as (r,) and (r, columns).

    A large matrix is first cut to its range, as Halko, Martinsson and Tropp do, with one power
    iteration. Directions that hold only rounding noise are left out.
    """
    if min(matrix.shape) > max(rank + 10, _EXACT_SIZE):
        sketch = rng.standard_normal((matrix.shape[1], rank + 10)).astype(matrix.dtype)
        left = np.linalg.qr(matrix @ sketch)[0]
        right = np.linalg.qr((left.T @ matrix).T)[0]
        matrix = np.linalg.qr(matrix @ right)[0].T @ matrix
    elif len(matrix) > matrix.shape[1]:
        matrix = np.asarray(np.linalg.qr(matrix, mode="r"))
    columns = list(row_blocks(matrix.shape[1], len(matrix), 2**19))  # which stay in the cache
    doubled = (matrix[:, block].astype(np.float64) for block in columns)
    energies, mixtures = np.linalg.eigh(sum(part @ part.T for part in doubled))
    values = np.sqrt(np.maximum(energies[::-1], 0))
    kept = max(1, min(rank, int((values > 1e-6 * values[0]).sum())))
    mixtures = mixtures.T[::-1][:kept] / np.maximum(values[:kept, None], 1e-300)
    vectors = np.empty((kept, matrix.shape[1]), matrix.dtype)
    for block in columns:
        vectors[:, block] = mixtures @ matrix[:, block]
    return values[:kept], vectors


def by_pattern(present: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each row of (rows, sensors) that lacks some but not all, and where it occurs."""
    for pattern, rows in equal_rows(present):
        if pattern.any() and not pattern.all():
            yield pattern, rows


def equal_rows(marks: Array) -> Iterator[tuple[Array, Array]]:
    """Yield each distinct entry along the first axis of truth values, and where it occurs."""
    if len(marks) == 0:
        return
    packed = np.ascontiguousarray(np.packbits(marks.reshape(len(marks), -1), axis=1))
    keys = packed.view(f"S{packed.shape[1]}").ravel()
    order = np.argsort(keys, kind="stable")
    starts = 1 + np.flatnonzero(keys[order[1:]] != keys[order[:-1]])
    for rows in np.split(order, starts):
        yield marks[rows[0]], rows


def remembered(solve: Callable[[Any, Array], Found]) -> "cached_property[Callable[[Array], Found]]":
    """Make a method of the present sensors remember its result for the latest patterns."""

    def remembering(self: Any) -> Callable[[Array], Found]:
        known = lru_cache(64)(lambda pattern: solve(self, np.frombuffer(pattern, dtype=bool)))
        return lambda present: known(present.tobytes())

    return cached_property(remembering)

"""Array types and block iteration."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

BLOCK_VALUES = 2**22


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


def leading_directions(matrix: Array, rank: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the largest singular values and their right vectors, as (r,) and (r, columns).

    This is the randomised SVD of Halko, Martinsson and Tropp with one power iteration.
    Directions that hold only rounding noise are left out.
    """
    sketch = rng.standard_normal((matrix.shape[1], min(rank + 10, *matrix.shape)))
    left = np.linalg.qr(matrix @ sketch.astype(matrix.dtype))[0]
    right = np.linalg.qr((left.T @ matrix).T)[0]
    left = np.linalg.qr(matrix @ right)[0]
    _, values, vectors = np.linalg.svd(left.T @ matrix, full_matrices=False)
    kept = max(1, min(rank, int((values > 1e-6 * values[0]).sum())))
    return values[:kept], vectors[:kept]

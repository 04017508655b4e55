"""Proper orthogonal decomposition of fields that need not fit in memory."""

from collections.abc import Iterator

import numpy as np

from uq_core.arrays import BLOCK_VALUES, Array, blocks, leading_directions, row_blocks
from uq_core.data.fields import Fields
from uq_core.data.scaling import FieldScaling
from uq_core.runtime import serial_scipy

# Modes this much weaker than the first are float32 rounding, once the data has been squared.
_NOISE = 1e-5
_FEW = 3  # so many fields for each mode take about as much memory as finding their range would


def pod_modes(fields: Fields, scaling: FieldScaling, rank: int, seed: int) -> tuple[Array, Array]:
    """Return orthonormal modes of the scaled fields, and each field's coefficients.

    The shapes are (modes, points * channels) and (samples, modes), strongest first. Unless they
    are few or in compact form, the fields are read twice: once to find their range, and once to
    project on it.
    """
    size = fields.points * fields.channels
    width = min(rank + 16, size, len(fields))

    def batches() -> Iterator[Array]:
        # With fewer fields at once, the time goes into passing over the (size, width) matrices.
        for batch in blocks(len(fields), max(width // 2, BLOCK_VALUES // size, 1)):
            yield scaling.apply(fields.take(batch)).reshape(-1, size)

    if (factors := fields.factors) is None and len(fields) <= _FEW * width:
        scaled = scaling.apply(fields).reshape(-1, size)
        modes = _strongest(scaled, rank, seed)
        return modes, scaled @ modes.T
    if factors is None:
        basis = _range(batches(), size, width, seed)
        projected = np.concatenate([scaled @ basis for scaled in batches()])
    else:
        parts = np.concatenate([factors.modes, [factors.origin - scaling.centre]])
        parts = np.divide(parts, scaling.spread, out=np.zeros_like(parts), where=scaling.varying)
        basis, triangle = np.linalg.qr(parts.reshape(-1, size).T)
        projected = np.c_[factors.coefficients[fields.rows], np.ones(len(fields))] @ triangle.T
        basis = basis.astype(np.float32)
        projected = projected.astype(np.float32)
    rotation = _strongest(projected, rank, seed)
    return rotation @ basis.T, projected @ rotation.T


def _strongest(rows: Array, rank: int, seed: int) -> Array:
    strengths, directions = leading_directions(rows, rank, np.random.default_rng(seed))
    return directions[: np.count_nonzero(strengths >= _NOISE * strengths[0])]


@serial_scipy()
def _range(batches: Iterator[Array], size: int, width: int, seed: int) -> Array:
    """Return (size, width) orthonormal columns that span most of the rows of the batches."""
    from scipy.linalg import qr

    probe = np.random.default_rng(seed).standard_normal((size, width), dtype=np.float32)
    span = np.zeros((width, size), dtype=np.float32)
    for scaled in batches:
        mixtures = (scaled @ probe).T
        for block in row_blocks(size, width, values=2**20):
            span[:, block] += mixtures @ scaled[:, block]
    # NumPy's QR would make three copies in float64.
    return qr(span.T, overwrite_a=True, mode="economic", check_finite=False)[0]

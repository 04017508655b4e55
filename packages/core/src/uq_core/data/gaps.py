"""Filling the gaps in training fields, so that every backend can learn from them.

Filled values only train. Calibration and metrics use the values that were observed.
"""

import numpy as np

from uq_core.arrays import Array, leading_directions
from uq_core.data.fields import Fields
from uq_core.data.scaling import FieldScaling
from uq_core.errors import InputError

MOST_VALUES = 2**29
_MOST_MODES = 24
_ROUNDS = 30


def filled(fields: Fields, scaling: FieldScaling, readings: Array) -> Fields:
    """Estimate each gap from the rest of its field and from its (samples, sensors) readings.

    This is the regularised iterative PCA of Josse and Husson (2012): fill, fit a few modes, shrink
    them by the variance that they leave over, and fill again.
    """
    if np.prod(fields.shape) > MOST_VALUES:
        raise InputError(
            f"The training fields have gaps and {np.prod(fields.shape):,} values, but at most "
            f"{MOST_VALUES:,} can be filled. Use fewer points or samples, or mask the gaps."
        )
    size = fields.points * fields.channels
    rng = np.random.default_rng(0)
    table = np.hstack([scaling.apply(fields).reshape(-1, size), readings], dtype=np.float32)
    gaps = np.isnan(table)
    table[gaps] = 0
    rank = max(1, min(_MOST_MODES, min(table.shape) // 3))
    for _ in range(_ROUNDS):
        centre = table.mean(axis=0)
        table -= centre
        strengths, modes = leading_directions(table, rank, rng)
        left = np.einsum("ij,ij->i", table, table).sum(dtype=np.float64) - (strengths**2).sum()
        noise = max(left, 0) / max(1, min(table.shape) - len(modes)) / (1 - gaps.mean())
        shrunk = np.maximum(1 - noise / (strengths**2 + 1e-30), 0).astype(np.float32)
        np.copyto(table, (table @ modes.T * shrunk) @ modes, where=gaps)
        table += centre
    values = fields.read().copy()
    for batch in fields.batches():
        guesses = scaling.restore(table[batch, :size].reshape(values[batch].shape))
        np.copyto(values[batch], guesses, where=np.isnan(values[batch]), casting="same_kind")
    return Fields.from_array(values)

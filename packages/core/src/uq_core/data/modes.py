"""Proper orthogonal decomposition of fields that need not fit in memory."""

import numpy as np

from uq_core.arrays import Array
from uq_core.data.fields import Fields
from uq_core.data.scaling import FieldScaling

# Modes this much weaker than the first are float32 rounding, once the data has been squared.
_NOISE = 1e-5


def pod_modes(fields: Fields, scaling: FieldScaling, rank: int, seed: int) -> tuple[Array, Array]:
    """Return orthonormal modes of the scaled fields, and each field's coefficients.

    The shapes are (modes, points * channels) and (samples, modes), strongest first. The fields
    are read twice: once to find their range, and once to project on it.
    """
    size = fields.points * fields.channels
    width = min(rank + 16, size, len(fields))
    probe = np.random.default_rng(seed).standard_normal((size, width), dtype=np.float32)
    span = np.zeros((width, size), dtype=np.float32)
    for batch in fields.batches():
        scaled = scaling.apply(fields.take(batch)).reshape(-1, size)
        span += (scaled @ probe).T @ scaled
    basis = np.linalg.qr(span.T)[0]
    projected = np.concatenate(
        [scaling.apply(fields.take(batch)).reshape(-1, size) @ basis for batch in fields.batches()]
    )
    _, strengths, rotation = np.linalg.svd(projected, full_matrices=False)
    rotation = rotation[: max(1, min(rank, int((strengths > _NOISE * strengths[0]).sum())))]
    return rotation @ basis.T, projected @ rotation.T

"""Random outages in training, so that a network does not lean on any one replaceable sensor."""

import numpy as np

from uq_core.arrays import Array
from uq_core.sensors.relations import Relations

# Dropping a sensor that the others cannot stand in for would only add noise to the training.
_LEAST_EXPLAINED = 0.9
_MOST_AT_ONCE = 3


def with_random_outages(inputs: Array, relations: Relations, share: float, seed: int) -> Array:
    """Drop one to three sensors from `share` of the windows, and fill them in as usual."""
    sensors = inputs.shape[-1]
    errors = relations.expected(np.zeros(sensors), np.ones(sensors, dtype=bool))[1]
    replaceable = np.flatnonzero(
        errors**2 <= (1 - _LEAST_EXPLAINED) * relations.covariance.diagonal()
    )
    most = min(_MOST_AT_ONCE, len(replaceable) // 2)
    if most == 0:
        return inputs
    rng = np.random.default_rng(seed)
    gapped = inputs.copy()
    for sample in np.flatnonzero(rng.random(len(inputs)) < share):
        gapped[sample, :, rng.choice(replaceable, rng.integers(1, most + 1), replace=False)] = (
            np.nan
        )
    return relations.fill(gapped)

"""Random outages, which make the training readings like those of service."""

import numpy as np

from uq_core.arrays import Array
from uq_core.inputs.checking import InputCheck

# Dropping a sensor that the others cannot stand in for would only add noise to the training.
_LEAST_EXPLAINED = 0.9
_MOST_AT_ONCE = 3


def with_random_outages(inputs: Array, check: InputCheck, share: float, seed: int) -> Array:
    """Drop one to three sensors from `share` of the windows, and fill them in as usual.

    A network then does not lean on any one sensor that the others can stand in for.
    """
    explained = check.relations.explained(np.ones(inputs.shape[-1], dtype=bool))
    replaceable = np.flatnonzero((explained >= _LEAST_EXPLAINED) & check.measured)
    most = min(_MOST_AT_ONCE, len(replaceable) // 2)
    if most == 0:
        return inputs
    rng = np.random.default_rng(seed)
    gapped = inputs.copy()
    for sample in np.flatnonzero(rng.random(len(inputs)) < share):
        lost = rng.choice(replaceable, rng.integers(1, most + 1), replace=False)
        gapped[sample, :, lost] = np.nan
    return check.fill(gapped)

"""Two-sided intervals for one number, which need not be centred on its prediction."""

from math import floor

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.ranks import exact, samples_needed
from uq_core.errors import InputError


def signed_bounds(errors: Array, alpha: float) -> tuple[Array, Array]:
    """Return bounds that hold a new signed error with probability 1 - alpha, along axis 0.

    Errors keep their sign because a smooth prediction understates a peak.
    """
    skipped = floor(exact(alpha) / 2 * (len(errors) + 1))
    if skipped == 0:
        raise InputError(
            f"There are {len(errors)} calibration samples, but an interval on a derived quantity "
            f"at alpha {alpha} needs at least {samples_needed(alpha / 2)}. Recalibrate with a "
            "larger alpha, or give more data."
        )
    ordered = np.sort(errors, axis=0)
    return ordered[skipped - 1], ordered[-skipped]

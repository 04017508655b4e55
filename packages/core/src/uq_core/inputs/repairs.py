"""Telling from a sensor's errors that it was off to one side, and has been put right."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from uq_core.arrays import Array
from uq_core.inputs.tolerances import MARGIN

_SMOOTHED = 11  # windows in a running median, which keeps a step as sharp as it is
_SETTLED = 1 / 3  # of the fault's size


def is_over(faulty: Array) -> bool:
    """Whether a fault has ended, and is not merely pausing as it did before."""
    pauses = np.diff(np.flatnonzero(faulty), append=len(faulty)) - 1
    return len(pauses) == 0 or pauses[-1] >= 3 * pauses[:-1].max(initial=0)


def since_repair(errors: Array) -> int:
    """How many of the newest errors follow a sudden return to normal, or 0 if there was none.

    The errors are in reaches of the sensor's band. One that fades is no repair: a wrong gain fades
    with the load, and comes back with it.
    """
    errors = errors[~np.isnan(errors)]
    if not len(missed := errors[np.abs(errors) > 1]):
        return 0
    size = np.median(np.abs(missed))
    errors = errors * np.sign(np.median(missed))
    padded = np.pad(errors, _SMOOTHED // 2, "reflect")
    level = np.median(sliding_window_view(padded, _SMOOTHED), axis=1)
    if not len(shifted := np.flatnonzero(level > size / 2)) or level[-1] > size / 2:
        return 0
    end = 1 + int(shifted[-1])
    before = np.median(errors[max(0, end - _SMOOTHED) : end])
    sudden = before - np.median(errors[end : end + _SMOOTHED]) > max(1, size / 2)
    settled = min(_SETTLED * size, 1 / MARGIN)  # a sound record wanders as far as that
    # Only a stretch that looked sound was a pause of the fault.
    faulty = level > settled
    faulty[: shifted[0]] = faulty[end:] = False
    sound = abs(np.median(errors[end:])) < settled
    return len(errors) - end if sudden and sound and is_over(faulty) else 0

"""What may tell of a filled value's error in a record. Each clue is a vector over the wanted gaps.

`values` has NaN at the gaps, and `whole` has the guesses there.
"""

from collections.abc import Iterator

import numpy as np

from uq_core.arrays import Array
from uq_files.filling.series import (
    bridged,
    mean_of_readings,
    nearest_readings,
    running_mean,
    steps_from_reading,
)

_PEERS = 3
_WIDTHS = (7, 25, 169)


def reach_in_time(known: Array, wanted: Array) -> Iterator[Array]:
    """The steps to the point's own nearest reading, and to any point's."""
    yield steps_from_reading(known)[wanted]
    anyone = known.max(axis=1, keepdims=True)
    yield steps_from_reading(anyone)[np.nonzero(wanted)[0], 0]


def clues_in_time(values: Array, whole: Array, wanted: Array, terms: Array) -> Iterator[Array]:
    steps, points = np.nonzero(wanted)
    known = ~np.isnan(values)
    last = len(values) - 1
    guess = whole[wanted]
    for ends, outward in zip(nearest_readings(known), (-1, 1), strict=True):
        end = ends[wanted]
        yield np.abs(end - steps)
        edge = values[np.clip(end, 0, last), points]
        yield edge - guess
        yield whole[np.clip(end + outward, 0, last), points] - edge
        yield whole[np.clip(steps + outward, 0, last), points] - guess
    yield known.mean(axis=1)[steps]
    yield whole.mean(axis=0)[points]
    common = whole.mean(axis=1)
    yield common[steps] - guess
    yield np.gradient(common)[steps]
    changes = np.abs(np.diff(values, axis=0, prepend=np.nan))
    yield mean_of_readings(changes, axis=0)[0, points]
    yield running_mean(mean_of_readings(changes, axis=1), _WIDTHS[0])[steps, 0]
    for width in _WIDTHS[:2]:
        yield running_mean(changes, width)[wanted]
        yield running_mean(values, width)[wanted] - guess
    yield from terms[steps, 1:3].T


def clues_from_peers(
    values: Array, whole: Array, anomalies: Array, wanted: Array, covariance: Array
) -> Iterator[Array]:
    """What the other points say at the same step, and how wrong they were around the gap."""
    steps, points = np.nonzero(wanted)
    known = ~np.isnan(values)
    precision = np.linalg.inv(covariance)
    surprises = anomalies @ precision / np.diag(precision)
    own = surprises[wanted]
    yield own
    surprises[~known] = np.nan
    yield bridged(surprises)[wanted] - own
    for width in _WIDTHS:
        yield running_mean(surprises, width)[wanted] - own
    yield running_mean(np.abs(surprises), _WIDTHS[1])[wanted]
    yield mean_of_readings(np.abs(surprises), axis=1)[steps, 0]

    sizes = np.sqrt(np.diag(covariance))
    closest = np.argsort(-covariance / sizes, axis=1)[:, 1 : 1 + 2 * _PEERS]
    guess = whole[wanted]
    for peers in closest.T[:_PEERS]:
        theirs = whole[:, peers]
        yield theirs[wanted] - guess
        yield surprises[steps, peers[points]]
        yield theirs[wanted] + bridged(values - theirs)[wanted] - guess
    if closest.size:
        around = whole[steps[:, None], closest[points]] - guess[:, None]
        yield np.median(around, axis=1)
        yield around.std(axis=1)
        yield known[steps[:, None], closest[points]].mean(axis=1)

"""Histories of the grip's displacement, and the increments that a solve needs to follow one."""

import numpy as np
from scipy.interpolate import RBFInterpolator

from uq_core.arrays import Array
from uq_plasticity.specimen import LENGTH

STEPS = 101
MAX_DISPLACEMENT = 0.05 * LENGTH  # 5% nominal strain

_RBF_WIDTH = 1 / 6  # s; one second shared between six control points

# Increments in mm after each reversal. The stress turns while the specimen unloads and yields
# again, within about 0.5 mm. In the steady flow that follows, backward Euler is nearly exact.
_FIRST_INCREMENTS = (0.2, 0.15, 0.25, 0.4)
_STEADY_INCREMENT = 0.6

# A last stroke shorter than this can leave little but residual stress, a twentieth of the usual
# field, in which the same error in MPa weighs more. Such a history also stops at these distances
# from its end: 0.008 mm apart at first, and 0.14 mm apart at 9 mm, where little is remembered.
_SHORT_STROKE = 0.4
_FINE_STOPS = 0.5 * (1.015 ** np.arange(1, 200) - 1)


def random_history(rng: np.random.Generator) -> Array:
    """Draw (101,) displacements in mm, over one second and from rest.

    Gaussian radial basis functions join six control points. Between close points the curve can
    overshoot the strain limit; it is then drawn again, since clipping would leave flat tops.
    """
    while True:
        times = np.r_[0, np.sort(rng.uniform(0.1, 0.9, 4)), 1]
        values = np.r_[0, rng.uniform(-MAX_DISPLACEMENT, MAX_DISPLACEMENT, 5)]
        if np.diff(times).min() < 1e-4:  # all but singular, and certain to overshoot
            continue
        curve = RBFInterpolator(
            times[:, None], values, kernel="gaussian", epsilon=1 / _RBF_WIDTH, degree=-1
        )
        history = np.r_[0, curve(np.linspace(0, 1, STEPS)[1:, None])]
        if np.abs(history).max() < MAX_DISPLACEMENT:
            return history


def strokes(history: Array) -> Array:
    """The signed movements between reversals, from zero. Nothing else affects the material."""
    moves = np.diff(np.asarray(history, dtype=np.float64), prepend=0)
    moves = moves[moves != 0]
    return np.add.reduceat(moves, np.flatnonzero(np.diff(np.sign(moves), prepend=0)))


def increments(history: Array, substeps: int = 1) -> Array:
    """Signed increments in mm that pass through every reversal, each cut into `substeps`."""
    moves = strokes(history)
    ends_unloaded = moves.size > 0 and abs(moves[-1]) < _SHORT_STROKE
    fine_stops = _FINE_STOPS if ends_unloaded else np.empty(0)
    early = np.cumsum([0, *_FIRST_INCREMENTS])
    travel_left = np.cumsum(np.abs(moves)[::-1])[::-1]  # at the start of each stroke
    sizes: list[float] = []
    for move, left in zip(moves, travel_left, strict=True):
        length = abs(move)
        stops = np.r_[early, np.arange(early[-1], length, _STEADY_INCREMENT), left - fine_stops]
        stops = np.unique(stops[(stops >= 0) & (stops < length)])
        sizes.extend(np.sign(move) * np.diff(stops, append=length))
    return np.repeat(sizes, substeps) / substeps

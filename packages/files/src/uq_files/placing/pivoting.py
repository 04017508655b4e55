"""Choosing sensors by QR with column pivoting (Manohar, Brunton, Kutz and Brunton, 2018)."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from uq_core.arrays import Array
from uq_core.runtime import serial_scipy


@serial_scipy()
def pivots(modes: Array, kept: Sequence[int], count: int) -> list[int]:
    """Add pivots of (modes, points, channels) to the kept points, until there are `count`.

    What the kept points see of the modes is projected out first. Pivots beyond the number of
    modes mean nothing, so further sensors come from a new QR of the points that remain.
    """
    _, points, channels = modes.shape
    chosen = list(kept)
    unseen = modes
    if chosen:
        seen = modes[:, chosen].reshape(len(modes), -1)
        unseen = np.tensordot(np.linalg.svd(seen)[0][:, len(chosen) :].T, modes, 1)
    while len(chosen) < count:
        left = np.setdiff1d(np.arange(points), chosen)
        columns = unseen[:, left].reshape(len(unseen), len(left) * channels)
        if len(columns):
            order = scipy.linalg.qr(columns, mode="r", pivoting=True)[1][: len(columns)]
            chosen += dict.fromkeys(left[order // channels].tolist())
        unseen = modes
    return chosen[:count]

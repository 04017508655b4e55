"""Per-point conformal thresholds, at the size of the CMCO paper's dose calibration."""

from dataclasses import replace
from functools import cache
from math import ceil

import numpy as np
from measuring import in_turns, show

FIELDS, POINTS, ALPHA = 1601, 65_341, 0.05
SAMPLED = 1000  # the peers are timed on so many points, and their time is scaled up


@cache
def arrays():
    """Means, truths and scales."""
    rng = np.random.default_rng(0)
    mean, truth, scale = (rng.random((FIELDS, POINTS), dtype=np.float32) for _ in range(3))
    scale += 0.5
    return mean, truth, scale


def ours():
    import uq_core as uq

    given = arrays()
    return lambda: uq.calibrate(*given, alpha=ALPHA).thresholds[:SAMPLED]


def partition():
    mean, truth, scale = arrays()
    scores, index = np.abs(truth - mean) / scale, ceil((1 - ALPHA) * (FIELDS + 1)) - 1
    return lambda: np.partition(scores, index, axis=0)[index, :SAMPLED].copy()


def point_by_point(threshold):
    columns = [np.ascontiguousarray(array[:, :SAMPLED].T, dtype=float) for array in arrays()]
    return lambda: list(map(threshold, *columns))


def crepes():
    from crepes import ConformalRegressor

    def threshold(mean, truth, scale):
        fitted = ConformalRegressor().fit(truth - mean, sigmas=scale)
        return fitted.predict_int(np.zeros(1), sigmas=np.ones(1), confidence=1 - ALPHA)[0, 1]

    return point_by_point(threshold)


def mapie():
    from mapie.regression import SplitConformalRegressor
    from sklearn.base import BaseEstimator, RegressorMixin

    class Given(RegressorMixin, BaseEstimator):
        """The predictions are the first column."""

        def fit(self, features, truth):
            self.fitted_ = True
            return self

        def predict(self, features):
            return features[:, 0]

    model = Given().fit(None, None)

    def threshold(mean, truth, scale):
        fitted = SplitConformalRegressor(model, confidence_level=1 - ALPHA, prefit=True)
        fitted.conformalize((mean / scale)[:, None], truth / scale)
        return fitted.predict_interval(np.zeros((1, 1)))[1][0, 1, 0]

    return point_by_point(threshold)


def main(_):
    own, bare, *peers = in_turns((ours, partition, mapie, crepes), 15)
    peers = [replace(peer, seconds=peer.seconds * POINTS / SAMPLED) for peer in peers]
    for name, theirs in zip(
        ("MAPIE", "crepes", "bare `np.partition`"), (*peers, bare), strict=True
    ):
        np.testing.assert_allclose(theirs.answer, own.answer, rtol=1e-5)
        show(f"calibration, {FIELDS:,} x {POINTS:,}", name, theirs, own)

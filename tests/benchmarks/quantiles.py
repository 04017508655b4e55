"""Conformalized quantile regression at each of many points, here and in MAPIE."""

import logging
from functools import cache

import numpy as np
from measuring import in_turns, show

FIELDS, POINTS, ALPHA = 500, 10_000, 0.05


@cache
def arrays():
    """Lower and upper quantiles, and truths."""
    rng = np.random.default_rng(0)
    centre, error = rng.standard_normal((2, FIELDS, POINTS))
    half = rng.uniform(1, 3, POINTS) * rng.uniform(0.8, 1.2, centre.shape)
    return centre - half, centre + half, centre + error


@cache
def _columns():
    """Three models whose predictions are the columns of their features."""
    from sklearn.base import BaseEstimator, RegressorMixin

    class Column(RegressorMixin, BaseEstimator):
        def __init__(self, at):
            self.at = at

        def fit(self, features, truth):
            self.fitted_ = True
            return self

        def predict(self, features):
            return features[:, self.at]

    return [Column(at).fit(None, None) for at in range(3)]


def mapie_threshold(lower, upper, truth, alpha=ALPHA):
    from mapie.regression import ConformalizedQuantileRegressor

    fitted = ConformalizedQuantileRegressor(_columns(), confidence_level=1 - alpha, prefit=True)
    fitted.conformalize(np.column_stack([lower, upper, (lower + upper) / 2]), truth)
    limits = fitted.predict_interval(np.array([[-9.0, 9, 0]]), symmetric_correction=True)[1]
    return limits[0, 1, 0] - 9


def ours():
    import uq_core as uq

    lower, upper, truth = arrays()
    return lambda: uq.calibrate(truth=truth, lower=lower, upper=upper, alpha=ALPHA).thresholds


def mapie():
    logging.disable(logging.INFO)
    columns = [np.ascontiguousarray(array.T) for array in arrays()]
    return lambda: np.array(list(map(mapie_threshold, *columns)))


def main(_):
    own, peer = in_turns((ours, mapie), 3)
    lower, upper, truth = arrays()
    scores = np.maximum(lower - truth, truth - upper)
    ranks = [(scores <= found.answer + 1e-9).sum(axis=0) for found in (own, peer)]
    assert np.abs(ranks[0] - ranks[1]).max() <= 1
    show(f"quantile calibration, {FIELDS} x {POINTS:,}", "MAPIE", peer, own)

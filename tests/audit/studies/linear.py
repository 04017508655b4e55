"""A quick and poor model of shapes. A band must keep its promise around any model."""

from unittest import mock

import numpy as np

from uq_core.data.ridge import Ridge
from uq_core.protocols import ModelState, PredictiveDistribution

_FEATURES = 40


def _inputs(design, features):
    own = np.c_[features[:, :_FEATURES], np.ones(len(features))].astype(np.float64)
    return np.hstack([own * factor for factor in (1, *design.parameters[-1:])])


class LinearModel:
    def __init__(self, weights, intercept):
        self.weights = weights
        self.intercept = intercept
        self.parameters = weights.size

    def predict(self, design, features):
        mean = _inputs(design, features) @ self.weights + self.intercept
        return PredictiveDistribution(mean, np.ones_like(mean))

    def state(self):
        return ModelState({}, {"weights": self.weights, "intercept": self.intercept})


class LinearDesigns:
    def fit(self, designs, options, context):
        inputs = np.concatenate([_inputs(own, own.features) for own in designs])
        values = np.concatenate([own.values for own in designs])
        return LinearModel(*Ridge.fit(inputs, values).solve(1e-4))

    def restore(self, state, device):
        return LinearModel(**state.arrays)


def linear_auto():
    """Within this, `auto` learns a study with the linear model, and so without torch."""
    return mock.patch("uq_core.models.auto.designs.AutoDesigns", LinearDesigns)

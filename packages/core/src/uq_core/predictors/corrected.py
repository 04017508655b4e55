"""What a plant's data has taught about a model: a shift of its mean, and a wider scale."""

from dataclasses import dataclass, replace

import numpy as np

from uq_core.arrays import Array
from uq_core.data.task import Task
from uq_core.predictors.base import Estimate, Wrapper


@dataclass(frozen=True, eq=False)
class StateFeatures:
    """A few numbers from a window's readings and its prediction. The first is 1."""

    places: Array  # of the flattened field, which stand for it
    last: Array  # of the flattened window: the readings that are used
    centre: Array  # (places + readings,)
    weights: Array  # (places + readings, linear features)
    knots: Array  # (knots, linear features): states of the plant's log
    bends: Array  # (knots, further features): from the nearness to each, for what is not linear
    relative: bool  # to the load, for a field that spans decades

    def features(self, readings: Array, mean: Array) -> tuple[Array, Array]:
        """(windows, features), and the (windows, 1) loads."""
        values = mean.reshape(len(mean), -1)[:, self.places].astype(np.float64)
        loads = loads_of(values, self.relative)
        if len(self.last):
            values = np.concatenate([values, readings.reshape(len(mean), -1)[:, self.last]], axis=1)
        return self.of_inputs(values / loads), loads

    def of_inputs(self, inputs: Array) -> Array:
        """From (windows, places + readings), as divided by their loads."""
        linear = (inputs - self.centre) @ self.weights
        bent = nearness(linear, self.knots) @ self.bends
        return np.concatenate([0 * linear[:, :1] + 1, linear, bent], axis=1)


def nearness(states: Array, knots: Array) -> Array:
    """(states, knots): an exponential kernel, with a blunt tip that no rounding can upset."""
    squares = np.square(states[:, None] - knots).sum(axis=2)
    return np.exp(0.1 - np.sqrt(squares + 0.01))


def growth(features: Array, roots: Array) -> Array:
    """(windows, roots): the factor on each variance, which is never under that of a usual state."""
    forms = [np.square(features @ root).sum(axis=1) for root in roots]
    return np.maximum(np.stack(forms, axis=1), 1)


def loads_of(values: Array, relative: bool) -> Array:
    """(windows, 1): the size of each field from some of its values, or else 1."""
    sizes = np.sqrt(np.square(values).mean(axis=1, keepdims=True)) + 1e-150
    return sizes if relative else sizes / sizes  # which an export can follow


def refilled(readings: Array, refill: Array | None) -> Array:
    """Complete (..., sensors) readings through a (1 + sensors, sensors) affine map, if any."""
    return (
        readings if refill is None else (refill[0] + readings @ refill[1:]).astype(readings.dtype)
    )


@dataclass(frozen=True, eq=False)
class Corrected(StateFeatures, Wrapper):
    """Adds the plant's difference from the model, as a linear function of the features.

    What is still unknown of it has two parts: at places that nothing measured, and in states that
    no truth showed. Each has a map, and a size that is a quadratic form of the features.
    """

    modes: Array  # (features, points * channels)
    deviations: Array  # (points, channels): the model's error, in units of its scale
    roots: Array  # (2, features, features), of the quadratic forms
    unknown: Array  # (2, points * channels) variances
    # What was learnt without a sensor would count twice with it, so the others always stand in.
    refill: Array | None = None

    def predict(self, task: Task) -> Estimate:
        task = task.with_readings(refilled(task.readings, self.refill))
        own = self.inner.predict(task)
        features, loads = self.features(task.readings, own.mean)
        shape = (len(task), *self.deviations.shape)
        shift = ((features * loads).astype(self.modes.dtype) @ self.modes).reshape(shape)
        variance = ((loads**2 * growth(features, self.roots)) @ self.unknown).reshape(shape)

        def wider(scale: Array) -> Array:
            return np.sqrt(np.square(scale * self.deviations) + variance)

        return replace(
            own,
            mean=own.mean + shift,
            scale=wider(own.scale),
            scale_above=None if own.scale_above is None else wider(own.scale_above),
            unclipped=None if own.unclipped is None else own.unclipped + shift,
            members=(),  # the plant's band is around the corrected mean alone
        )

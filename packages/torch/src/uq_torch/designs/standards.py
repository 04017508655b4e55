"""Bringing features and values to a size near 1, as the training designs had them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array, leading_directions
from uq_core.data.designs import Encoded
from uq_core.data.ridge import Ridge

_MOST_COMPONENTS = 24
_DESIGNS_A_COMPONENT = 5
_EXPLAINED = 0.9999
_FURTHEST = 0.5  # beyond the training range, as a share of it


@dataclass(frozen=True, eq=False)
class Standards:
    """A point's inputs are its own features, and then its design's parameters and components."""

    components: Array  # (components, probes): the main ways in which the outlines differ
    centre: Array  # (inputs,)
    spread: Array
    ends: Array  # (2, inputs), to which new inputs are held
    # From a design's parameters to its mean value, and to the logarithm of its values' spread.
    trend: Array  # (2, 2 * parameters + 1, channels)
    parameter_ends: Array  # (2, parameters)

    @classmethod
    def fit(cls, designs: Sequence[Encoded]) -> "Standards":
        components = _components(np.array([design.outline for design in designs]))
        wholes = np.array([_whole(design, components) for design in designs])
        summaries = np.array([_summary(design.features) for design in designs], dtype=np.float64)
        alike = np.stack([wholes, 0 * wholes, wholes, wholes], axis=1)
        means, variances, least, most = np.concatenate([summaries, alike], axis=2).swapaxes(0, 1)
        spread = np.sqrt(variances.mean(axis=0) + means.var(axis=0))
        ends = np.array([least.min(axis=0), most.max(axis=0)])
        varies = np.ptp(ends, axis=0) > 1e-6 * np.abs(ends).max(axis=0) + 1e-30
        ends += _FURTHEST * np.outer([-1, 1], np.ptp(ends, axis=0))
        parameters = np.array([design.parameters for design in designs], dtype=np.float64)
        parameter_ends = np.array([parameters.min(axis=0), parameters.max(axis=0)])
        trend = _trend(_terms(parameters, parameter_ends), designs)
        spread = np.where(varies, spread, np.inf)
        return cls(components, means.mean(axis=0), spread, ends, trend, parameter_ends)

    def inputs(self, design: Encoded, features: Array) -> Array:
        """(points, inputs), for some points of this design."""
        whole = np.tile(_whole(design, self.components).astype(np.float32), (len(features), 1))
        inputs = np.hstack([features, whole])
        np.clip(inputs, *self.ends.astype(np.float32), out=inputs)
        inputs -= self.centre.astype(np.float32)
        inputs /= self.spread.astype(np.float32)
        return inputs

    def level_and_size(self, design: Encoded) -> tuple[Array, Array]:
        """(channels,) each: what is taken from this design's values, and what divides them."""
        level, size = _terms(design.parameters[None], self.parameter_ends)[0] @ self.trend
        return level, np.exp(size)


def _summary(features: Array) -> list[Array]:
    exact = features.astype(np.float64)
    return [exact.mean(axis=0), exact.var(axis=0), exact.min(axis=0), exact.max(axis=0)]


def _whole(design: Encoded, components: Array) -> Array:
    return np.concatenate([design.parameters, components @ design.outline])


def _components(outlines: Array) -> Array:
    centred = outlines - outlines.mean(axis=0)
    most = min(_MOST_COMPONENTS, len(outlines) // _DESIGNS_A_COMPONENT)
    strengths, directions = leading_directions(centred, most, np.random.default_rng(0))
    before = np.cumsum(strengths**2) - strengths**2
    return directions[before < _EXPLAINED * np.square(centred).sum()]


def _terms(parameters: Array, ends: Array) -> Array:
    """Each parameter, its logarithm if it is positive, and 1. A field may grow as a power."""
    span = np.ptp(ends, axis=0)
    held = np.clip(parameters, ends[0] - _FURTHEST * span, ends[1] + _FURTHEST * span)
    logarithms = np.log(np.where(ends[0] > 0, np.maximum(held, ends[0] / 2), 1))
    return np.c_[held, logarithms, np.ones(len(held))]


def _trend(terms: Array, designs: Sequence[Encoded]) -> Array:
    values = [design.values.astype(np.float64) for design in designs if design.values is not None]
    levels = np.array([own.mean(axis=0) for own in values])
    sizes = np.array([own.std(axis=0) for own in values])
    least = 1e-3 * np.maximum(sizes.mean(axis=0), 1e-2 * levels.std(axis=0))
    least = np.where(least > 0, least, 1e-9 * np.maximum(np.abs(levels[0]), 1))
    targets = np.hstack([levels, np.log(np.maximum(sizes, least))])
    spread = terms.std(axis=0)
    spread = np.where(spread > 1e-9 * np.abs(terms).max(axis=0), spread, np.inf)
    weights, intercept = Ridge.fit(terms / spread, targets).solve(terms.shape[1] / len(terms) / 10)
    weights /= spread[:, None]
    weights[-1] = intercept
    return np.stack(np.split(weights, 2, axis=1))

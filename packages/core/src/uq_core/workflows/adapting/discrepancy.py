"""The plant's difference from the model at all places, from clues at a few.

Each hypothesis says that the plant's errors are the usual ones plus a Gaussian difference. They are
weighed by the likelihood of the clues. See "Adapting" in docs/methods.md.
"""

from collections.abc import Iterable

import numpy as np
from numpy.random import Generator

from uq_core.arrays import Array
from uq_core.workflows.adapting.causes import Source
from uq_core.workflows.adapting.hypotheses import Hypotheses, Shape, scaled
from uq_core.workflows.adapting.setting import Setting

# Even a plant that is like the simulations works in other conditions than theirs.
LEAST_MAGNIFICATION = 1.2
# The variance of a lasting difference that cannot be told from none: between sensors, at a site.
_SLIGHTEST = (0.02, 0.1)
# A log shows one plant, however long it is. Its mean is about one draw, and its changes another.
_DRAWS = 0.9
# Each of these, over the number of probes, is the variance of a local difference that they miss.
_MISSED_UNTESTED = 12  # times that of the usual errors, in a field that no sensor tests
_MISSED_MOVING = 1.5  # times that of the changing part, which may move about between them
_MOST_DIRECTIONS = 8  # of the changing clues, by which a clue that is left out is judged
_TRUST_IN_HIDDEN_OFFSETS = 0.01  # they explain almost any clues, so they mostly just widen the band
_NEGLIGIBLE = 1e-6

Causes = dict[Source, Array]  # (rows, causes) of each


class Discrepancy:
    """The posterior, given (windows, clues) of one plant.

    Clues come in two parts, the steady and the changing. Each shape has axes along which its clues
    are independent, and those of a like plant have unit variance. Its amounts only stretch them.
    """

    def __init__(self, setting: Setting, clues: Array) -> None:
        self._setting = setting
        self._prior = prior = Hypotheses.of(setting)
        self._like = scaled(prior.like, LEAST_MAGNIFICATION)
        slightest = np.repeat(_SLIGHTEST, [len(setting.response), len(setting.site_places)])
        usual = _covariance(self._like) + np.diag(slightest)
        self._whitening = white = np.linalg.inv(np.linalg.cholesky(usual)).T
        variances, axes = np.linalg.eigh([white.T @ _covariance(s) @ white for s in prior.shapes])
        self._axes = white @ axes  # (shapes, clues, axes)
        stretches = prior.variances[..., None] * variances.clip(min=0)[:, None, None]
        self._precisions = 1 / (1 + stretches)  # (shapes, amounts, 2, axes)

        self._steady = clues.mean(axis=0)
        _, sizes, directions = np.linalg.svd(clues - self._steady, full_matrices=False)
        changing = sizes[:, None] * directions / np.sqrt(len(clues))
        # A few rows that have the second moments of each part, with the largest first.
        self._rows = np.stack([np.eye(len(sizes), 1) * self._steady, changing])
        squares = np.square(self._rows @ self._axes[:, None]).sum(axis=2)[:, None]
        self._deviances = (self._precisions * squares - np.log(self._precisions)).sum(axis=(2, 3))
        self._weights = self._weighed(self._deviances)

    def expected(self, clues: Array, constants: Array) -> Array:
        """(rows, values): the model's error. It is linear in (rows, clues) and their constant."""
        parts = self._parts(clues, constants)
        return self._errors(self._expected_causes(parts, self._cautious(self._weights)), clues)

    def draws(self, clues: Array, rng: Generator) -> Array:
        """For each row of clues, a plausible error beyond the usual one at its least magnification.

        Each row is of another plausible plant. A draw from the prior is conditioned on the clues,
        by Matheron's rule.
        """
        prior = self._prior
        parts = self._parts(clues, np.ones((len(clues), 1)))
        quantiles = (rng.permutation(len(clues)) + 0.5) / len(clues)
        chosen = np.searchsorted(self._weights.cumsum(), quantiles)
        shapes, amounts = np.divmod(chosen, len(prior.variances))
        variances = prior.variances[amounts].T[..., None]
        found = []
        for at in np.unique(shapes):
            rows = np.flatnonzero(shapes == at)
            drawn = [_drawn(prior.shapes[at], np.sqrt(own), rng) for own in variances[:, rows]]
            left = (parts[:, rows] - [_clues(own) for own in drawn]) @ self._axes[at]
            left -= rng.standard_normal(left.shape)
            left *= variances[:, rows] * self._precisions[at, amounts[rows]].swapaxes(0, 1)
            implied = _implied(prior.shapes[at], left.sum(axis=0) @ self._axes[at].T)
            found += [(rows, own) for own in (*drawn, implied)]
        errors = self._errors(_total(found, len(clues)), clues)
        if sites := len(self._setting.site_places):
            missed = _MISSED_UNTESTED * (sites == clues.shape[1]) + _MISSED_MOVING * variances[1]
            errors += self._fields(_drawn(prior.rough, np.sqrt(missed / sites), rng), len(clues))
        return errors

    def offsets(self) -> dict[int, float]:
        """How much too high a sensor reads, if that is likelier than all other explanations."""
        offsets = self._prior.offsets
        first = len(self._weights) - len(offsets)
        for at, (sensor, source) in enumerate(offsets.items(), start=first):
            if (chance := self._weights[at].sum()) > 0.5:
                alone = np.zeros_like(self._weights)
                alone[at] = self._weights[at] / chance
                parts = self._parts(self._steady[None], np.ones((1, 1)))
                return {sensor: self._expected_causes(parts, alone)[source].item()}
        return {}

    def left_out(self) -> Array:
        """The root mean square error at each sensor and then each site, given only the others."""
        setting = self._setting
        sites = np.eye(len(self._steady))[len(setting.response) :]
        leading = (self._rows[:, :_MOST_DIRECTIONS] @ self._axes[:, None]).swapaxes(2, 3)
        squares = []
        for effect in [*setting.shifts.T, *sites]:
            # Leaving a value out lets it take whatever shift suits the others best.
            along = (effect @ self._axes)[:, None, None]
            weighted = self._precisions * along
            precision = (weighted * along).sum(axis=3) + 1e-300
            explained = np.square(weighted.swapaxes(1, 2) @ leading).sum(axis=3).swapaxes(1, 2)
            deviances = self._deviances + (np.log(precision) - explained / precision).sum(axis=2)
            weights = self._cautious(self._weighed(deviances))[..., None] / precision
            shifts = (np.einsum("sap,sapx->spx", weights, weighted) @ self._axes.mT).sum(axis=0)
            squares.append(np.square(self._rows @ shifts[..., None]).sum())
        return np.sqrt(squares)

    def _weighed(self, deviances: Array) -> Array:
        """(shapes, amounts)"""
        deviances = np.where(self._prior.priors > 0, deviances, np.inf)
        weights = self._prior.priors * np.exp(-_DRAWS / 2 * (deviances - deviances.min()))
        return weights / weights.sum()

    def _cautious(self, weights: Array) -> Array:
        """For the mean, which a slight chance of a vast difference must not move far."""
        weights = weights / np.sqrt(2 * LEAST_MAGNIFICATION**2 + self._prior.variances.sum(axis=1))
        weights[self._prior.hidden] *= _TRUST_IN_HIDDEN_OFFSETS
        return weights / weights.sum()

    def _parts(self, clues: Array, constants: Array) -> Array:
        """(2, rows, clues)"""
        return np.stack([constants * self._steady, clues - constants * self._steady])

    def _expected_causes(self, parts: Array, weights: Array) -> Causes:
        gains = np.einsum("sa,ap,sapx->spx", weights, self._prior.variances, self._precisions)
        found = []
        for at in np.flatnonzero(weights.sum(axis=1) > _NEGLIGIBLE):
            weighted = (parts @ self._axes[at] * gains[at, :, None]).sum(axis=0) @ self._axes[at].T
            found.append((slice(None), _implied(self._prior.shapes[at], weighted)))
        return _total(found, parts.shape[1])

    def _errors(self, causes: Causes, clues: Array) -> Array:
        """Those of the causes, and the usual ones that best explain the rest of the clues."""
        left = (clues - _clues(causes)) @ self._whitening @ self._whitening.T
        both = [(slice(None), own) for own in (causes, _implied(self._like, left))]
        return self._fields(_total(both, len(clues)), len(clues))

    def _fields(self, causes: Causes, count: int) -> Array:
        places = np.arange(len(self._setting.spread))
        total = np.zeros((count, len(places)))
        for source, own in causes.items():
            if len(rows := np.flatnonzero(own.any(axis=1))):
                total[rows] += source.errors(own[rows], places)
        return total


def _covariance(shape: Shape) -> Array:
    """Of its clues."""
    clues = np.vstack([deviation * source.clues for source, deviation in shape.items()])
    return clues.T @ clues


def _clues(causes: Causes) -> Array:
    return np.sum([own @ source.clues for source, own in causes.items()], axis=0)


def _drawn(shape: Shape, sizes: Array, rng: Generator) -> Causes:
    """From the prior, at (rows, 1) sizes."""
    return {
        source: deviation * sizes * rng.standard_normal((len(sizes), len(source.clues)))
        for source, deviation in shape.items()
    }


def _implied(shape: Shape, weighted: Array) -> Causes:
    """The causes that are expected of clues, given those times their precision."""
    return {source: own**2 * weighted @ source.clues.T for source, own in shape.items()}


def _total(terms: Iterable[tuple[Array | slice, Causes]], count: int) -> Causes:
    """Add up causes at their rows, since working out a source's fields is the costly step."""
    total: Causes = {}
    for rows, causes in terms:
        for source, own in causes.items():
            total.setdefault(source, np.zeros((count, len(source.clues))))[rows] += own
    return total

"""The plant's difference from the model at all places, from clues at a few.

Each hypothesis says that the plant's field is one of the training data's plus a Gaussian process,
and that the model's usual errors are magnified. They are weighed by the likelihood of the clues.
See "Adapting" in docs/methods.md.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from uq_core.arrays import Array
from uq_core.workflows.adapting.setting import Setting, Smooth

# Each has a length, as a share of the field's diagonal, and is even over the field or not.
_PROCESSES = tuple(product((0.2, 0.4, 0.8, 1.6), (False, True)))
_EVEN_SHARE = 0.2
_SIZES = 12  # from a fifth of the model's error to twice the field's spread
# Even a plant that is like the simulations works in other conditions than theirs.
LEAST_MAGNIFICATION = 1.2
_MAGNIFICATIONS = (LEAST_MAGNIFICATION, 2.0, 3.2, 5.0, 8.0)
# A log is one draw of the difference, however long it is. Its changing load shows a little more.
_DRAWS_IN_A_LOG = 1.5


class _Hypothesis(NamedTuple):
    prior: float
    process: int  # its number in `_PROCESSES`
    size: float  # of the smooth process, as a share of the field's spread
    magnification: float  # of the usual errors


class Discrepancy:
    """The posterior, given (windows, clues) of one plant."""

    def __init__(self, setting: Setting, clues: Array) -> None:
        self._setting = setting
        self._smooth = [Smooth(setting, *process) for process in _PROCESSES]
        self._usual_clues = setting.at_sites(setting.usual).T
        self._hypotheses = _hypotheses(setting)
        self._moments = clues.T @ clues / len(clues)
        count = len(setting.response)
        usual = np.zeros_like(self._moments)
        usual[:count, :count] = setting.lasting
        usual[count:, count:] = self._usual_clues @ self._usual_clues.T
        smooth = [own.clues @ own.clues.T for own in self._smooth]
        covariances = np.array(
            [
                own.size**2 * smooth[own.process]
                + own.magnification**2 * usual
                + setting.noise * np.eye(len(usual))
                for own in self._hypotheses
            ]
        )
        self._precisions = np.linalg.inv(covariances)
        misfits = np.einsum("hij,ij->h", self._precisions, self._moments)
        self._deviances = np.linalg.slogdet(covariances)[1] + misfits
        self._weights = self._weighed(self._deviances)

    def left_out(self) -> Array:
        """The root mean square error at each sensor and then each site, given only the others."""
        setting = self._setting
        sites = np.eye(len(self._moments))[len(setting.response) :]
        squares = []
        for effect in [*setting.shifts.T, *sites]:
            # Leaving a value out lets it take whatever shift suits the others best.
            weighted = self._precisions @ effect
            precision = weighted @ effect + 1e-300
            shifts = weighted / precision[:, None]
            explained = precision * (shifts @ self._moments * shifts).sum(axis=1)
            shift = self._weighed(self._deviances + np.log(precision) - explained) @ shifts
            squares.append(shift @ self._moments @ shift)
        return np.sqrt(np.maximum(squares, 0))

    def gain(self) -> Array:
        """(clues, values): from the clues to the model's expected error."""
        total = _Causes(self, len(self._moments))
        for at, weight in enumerate(self._weights):
            total.add(slice(None), at, weight * self._precisions[at])
        return total.errors()

    def draws(self, clues: Array, rng: np.random.Generator) -> Array:
        """For each row of clues, a plausible error beyond the usual one at its least magnification.

        Each row is of another plausible plant. A draw from the prior is conditioned on the clues,
        by Matheron's rule.
        """
        setting = self._setting
        total = _Causes(self, len(clues))
        quantiles = (rng.permutation(len(clues)) + 0.5) / len(clues)
        chosen = np.searchsorted(self._weights.cumsum(), quantiles)
        variances, axes = np.linalg.eigh(setting.lasting)
        lasting = axes * np.sqrt(np.maximum(variances, 0))
        for at in np.unique(chosen):
            rows = np.flatnonzero(chosen == at)
            own = self._hypotheses[at]
            smooth = self._smooth[own.process]
            excess = np.sqrt(own.magnification**2 - LEAST_MAGNIFICATION**2)
            causes = own.size * rng.standard_normal((len(rows), smooth.clues.shape[1]))
            usual = excess * rng.standard_normal((len(rows), len(setting.usual)))
            disagreeing = own.magnification * rng.standard_normal((len(rows), len(lasting)))
            drawn = np.hstack([disagreeing @ lasting.T, usual @ self._usual_clues.T])
            drawn += causes @ smooth.clues.T
            if own.size:
                drawn += np.sqrt(setting.noise) * rng.standard_normal(drawn.shape)
            total.smooth[own.process][rows] = causes
            total.usual[rows] = usual
            total.add(rows, at, (clues[rows] - drawn) @ self._precisions[at])
        return total.errors()

    def _weighed(self, deviances: Array) -> Array:
        priors = np.array([own.prior for own in self._hypotheses])
        weights = priors * np.exp(-_DRAWS_IN_A_LOG / 2 * (deviances - deviances.min()))
        return weights / weights.sum()


class _Causes:
    """Rows of errors, kept as their causes, since working out a field is the costly step."""

    def __init__(self, model: Discrepancy, rows: int) -> None:
        self._model = model
        self.smooth = [np.zeros((rows, own.clues.shape[1])) for own in model._smooth]
        self.usual = np.zeros((rows, len(model._setting.usual)))

    def add(self, rows: Array | slice, hypothesis: int, weighted: Array) -> None:
        """Add the causes that are expected of clues, given those times their precision."""
        model = self._model
        own = model._hypotheses[hypothesis]
        self.smooth[own.process][rows] += own.size**2 * weighted @ model._smooth[own.process].clues
        at_sites = weighted[:, len(model._setting.response) :]
        self.usual[rows] += own.magnification**2 * at_sites @ model._usual_clues

    def errors(self) -> Array:
        model = self._model
        total = self.usual @ model._setting.usual
        for smooth, causes in zip(model._smooth, self.smooth, strict=True):
            if len(rows := np.flatnonzero(causes.any(axis=1))):
                total[rows] += smooth.errors(causes[rows])
        return total


def _hypotheses(setting: Setting) -> list[_Hypothesis]:
    """The first is that the plant is like the training data."""
    error = np.sqrt(np.square(setting.usual).sum() / np.square(setting.spread).sum())
    sizes = np.geomspace(np.clip(error / 5, 1e-7, 0.1), 2, _SIZES)
    like, *magnified = _MAGNIFICATIONS
    found = [_Hypothesis(0.5, 0, 0.0, like)]
    found += [_Hypothesis(0.25 / len(magnified), 0, 0.0, own) for own in magnified]
    cases = list(product(enumerate(_PROCESSES), sizes, _MAGNIFICATIONS[::2]))
    for (process, (_, even)), size, magnification in cases:
        prior = 0.25 * 2 / len(cases) * (_EVEN_SHARE if even else 1 - _EVEN_SHARE)
        found.append(_Hypothesis(prior, process, size, magnification))
    return found

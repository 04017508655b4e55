"""Choosing and weighting candidates by their errors on samples that they were not fitted on."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.data.ridge import Ridge, sums_of
from uq_core.data.splits import Fold
from uq_core.models.auto.candidates import Candidate, Design
from uq_core.models.auto.model import combine

PENALTIES = np.logspace(-9, 2, 23)  # for each sample, on features of about unit length
_MOST_MEMBERS = 4
_LEAST_SHARE = 0.03
# Pulls the shares towards equal ones, since a few folds tell close candidates apart poorly.
_PULL = 0.1
_CHANCE = 10  # a squared error that is higher by this over the number of samples may be chance


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate with its penalty, and its (samples, modes) errors out of fold."""

    candidate: Candidate
    design: Design
    penalty: float
    errors: Array


@dataclass(frozen=True, eq=False)
class Mixture:
    """The members of a blend, largest share first."""

    trials: tuple[Trial, ...]
    shares: Array  # (members,)

    @property
    def candidates(self) -> tuple[Candidate, ...]:
        """What the members are."""
        return tuple(trial.candidate for trial in self.trials)

    def errors(self) -> tuple[Array, Array]:
        """Return the blend's (samples, modes) errors and the members' (samples,) disagreement."""
        return combine(np.stack([trial.errors for trial in self.trials], axis=1), self.shares)

    @property
    def loss(self) -> float:
        """The blend's mean squared error, summed over the modes."""
        return float((self.errors()[0] ** 2).sum(axis=1).mean())

    def __str__(self) -> str:
        total: dict[str, float] = {}
        for candidate, share in zip(self.candidates, self.shares, strict=True):
            total[str(candidate)] = total.get(str(candidate), 0) + share
        return ", ".join(f"{name} ({share:.0%})" for name, share in total.items())


def cross_validate(features: Array, targets: Array, folds: list[Fold]) -> tuple[float, Array]:
    """Return the best penalty, and each sample's prediction by a fit that left it out."""
    total = sums_of(features, targets)
    fits = [
        (fold.held, Ridge.from_sums(total - sums_of(features[~fold.fitted], targets[~fold.fitted])))
        for fold in folds
    ]
    errors = np.sum([fit.errors(features[at], targets[at], PENALTIES) for at, fit in fits], axis=0)
    penalty = float(PENALTIES[errors.argmin()])
    predicted = np.empty(targets.shape)
    for held, fit in fits:
        weights, intercept = fit.solve(penalty)
        predicted[held] = features[held] @ weights + intercept
    return penalty, predicted


def select(trials: list[Trial]) -> Mixture:
    """Blend the trials, dropping the one of least share until only a few useful ones are left."""
    errors = np.stack([trial.errors.ravel() for trial in trials])
    products = errors @ errors.T
    kept = np.arange(len(trials))
    while True:
        shares = _shares(products[np.ix_(kept, kept)])
        order = np.argsort(-shares, kind="stable")
        if len(kept) <= _MOST_MEMBERS and shares.min() >= _LEAST_SHARE:
            return Mixture(tuple(trials[at] for at in kept[order]), shares[order])
        kept = kept[order[:-1]]


def towards(mixture: Mixture, baseline: Trial) -> Mixture:
    """Shift up to half of the blend to the baseline, as far as the samples cannot tell it worse.

    With a few hundred samples, that gives up little and makes it rare to do worse than `pod`.
    """
    errors = mixture.errors()[0]
    tolerated = 1 + _CHANCE / len(baseline.errors)
    for share in (0.5, 0.4, 0.3, 0.2, 0.1):
        mixed = (1 - share) * errors + share * baseline.errors
        if (mixed**2).sum() <= tolerated * (errors**2).sum():
            shares = dict(zip(mixture.trials, (1 - share) * mixture.shares, strict=True))
            shares[baseline] = shares.get(baseline, 0) + share
            trials = sorted(shares, key=lambda trial: -shares[trial])
            return Mixture(tuple(trials), np.array([shares[trial] for trial in trials]))
    return mixture


def _shares(products: Array) -> Array:
    """Minimise w' (products + pull) w over w >= 0 that add up to 1."""
    from scipy.optimize import nnls

    least = max(np.diag(products).min(), 1e-12 * products.max(), np.finfo(float).tiny)
    root = np.linalg.cholesky(products / least + _PULL * np.eye(len(products)))
    # The minimiser of w' A w - 2 sum(w) is a multiple of the constrained one.
    shares = nnls(root.T, np.linalg.solve(root, np.ones(len(root))))[0]
    return shares / shares.sum()


def widening(errors: Array, disagreement: Array) -> Array:
    """Return (a, b) such that sqrt(a + b * disagreement) best follows the (samples,) errors.

    The measure is the likelihood under a Laplace law, which a few wild samples do not rule.
    """
    mean = disagreement.mean()
    if mean <= 1e-9 * (errors**2).mean() or not errors.any():
        return np.array([1.0, 0.0])

    def cost(share: float) -> float:
        factors = np.sqrt(1 - share + share * disagreement / mean)
        return np.log(factors).mean() + np.log((errors / factors).mean())

    share = min(np.linspace(0, 0.8, 9), key=cost)
    return np.array([1 - share, share / mean])

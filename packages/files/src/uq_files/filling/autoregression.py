"""A record of few points, as a vector autoregression about each point's cycles."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.linalg import solve_triangular, toeplitz

from uq_core.arrays import Array
from uq_files.filling.clues import clues_from_peers, clues_in_time, reach_in_time
from uq_files.filling.guess import Guess, columns
from uq_files.filling.series import (
    bridged,
    cycles_of,
    levels_and_swing,
    mean_of_readings,
    steps_from_reading,
)
from uq_files.filling.smoothing import Smoother

ORDER = 2
_ROUNDS = 4
_SHRINKAGES = (1e-4, 1e-3, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1.0)
_STRETCHES = 8
_FIRST_MEMORY = 10  # steps


@dataclass(eq=False)
class Linked:
    """Fits each record that it is shown, with the shrinkages that it chose for the first.

    A fit with others would err in other ways, to which the trials' lessons would not apply.
    """

    terms: Array
    learning: Array  # (steps,) booleans
    shrinkages: tuple[float, ...] = ()

    def __call__(self, values: Array, wanted: Array) -> Guess:
        """Stochastic EM. The gaps are drawn, since their means would make the record too calm."""
        lessons = np.where(self.learning[:, None], values, np.nan)
        rng = np.random.default_rng(0)
        informative = np.asarray(~np.isnan(lessons).all(axis=1))
        fits: list[Autoregression] = []
        for shrinkage in self.shrinkages or [None] * _ROUNDS:
            whole = fits[-1].drawn(lessons, rng) if fits else _roughly_filled(lessons, rng)
            fits.append(Autoregression.fit(whole, self.terms, informative, shrinkage))
        self.shrinkages = tuple(fit.shrinkage for fit in fits)
        return fits[-1](values, wanted)


@dataclass(frozen=True, eq=False)
class Autoregression:
    terms: Array  # (steps, terms) of the calendar
    cycles: Array  # (terms, points)
    taps: Array  # as `Smoother` takes them
    covariance: Array  # (points, points) of the anomalies
    shrinkage: float

    @classmethod
    def fit(
        cls, values: Array, terms: Array, informative: Array, shrinkage: float | None
    ) -> "Autoregression":
        """To a record with no gaps. It chooses the shrinkage unless that is given."""
        cycles = cycles_of(values, terms, informative)
        anomalies = values - terms @ cycles
        steps = np.arange(ORDER, len(values))
        if informative[ORDER:].sum() >= _STRETCHES:
            steps = steps[informative[ORDER:]]
        windows = np.hstack([anomalies[steps - lag] for lag in range(ORDER, -1, -1)])
        shrinkage = shrinkage or _best_shrinkage(windows)
        covariance = _shrunk(windows.T @ windows / len(windows), shrinkage)
        points = values.shape[1]
        taps = np.array(np.split(_whitening(covariance)[-points:], ORDER + 1, axis=1)[::-1])
        return cls(terms, cycles, taps, covariance[-points:, -points:], shrinkage)

    def drawn(self, values: Array, rng: np.random.Generator) -> Array:
        """The record with plausible values in its gaps."""
        usual = self.terms @ self.cycles
        anomalies = values - usual
        anomalies[np.isnan(values)] = Smoother(self.taps, anomalies).draw(rng)
        return usual + anomalies

    def __call__(self, values: Array, wanted: Array) -> Guess:
        gaps = np.isnan(values)
        usual = self.terms @ self.cycles
        anomalies = values - usual
        smoother = Smoother(self.taps, anomalies)
        anomalies[gaps] = smoother.mean()
        whole = usual + anomalies
        straight = bridged(values) - whole
        clues = chain(
            clues_in_time(values, whole, wanted, self.terms),
            clues_from_peers(values, whole, anomalies, wanted, self.covariance),
        )
        return Guess(
            mean=whole[wanted],
            spread=smoother.deviations()[wanted[gaps]] / self._lone_deviation(),
            rivals=columns([straight[wanted], -anomalies[wanted]]),
            clues=columns(clues),
            reach=columns(reach_in_time(~gaps, wanted)),
        )

    def _lone_deviation(self) -> float:
        """The typical deviation of a gap that has all other readings about it.

        A fit to more readings is surer of itself, often by more than it has earned. In this unit,
        the spreads of the real gaps can be compared with those of the trials' fits.
        """
        precisions = (self.taps**2).sum(axis=(0, 1))
        return float(np.median(precisions) ** -0.5)


def _roughly_filled(values: Array, rng: np.random.Generator) -> Array:
    """A start: the common swing, each point's level, and its fading departure from those."""
    levels, common = levels_and_swing(values)
    rest = values - common - levels
    memory = np.exp(-steps_from_reading(~np.isnan(values)) / _FIRST_MEMORY)
    noise = np.nan_to_num(mean_of_readings(np.diff(rest, axis=0).reshape(-1, 1) ** 2, axis=0))
    guessed = common + levels + memory * bridged(rest)
    guessed += np.sqrt(noise) / 2 * rng.standard_normal(values.shape)
    return np.where(np.isnan(values), guessed, values)


def _best_shrinkage(windows: Array) -> float:
    """That which makes each half of the record likeliest, given the other."""
    halves = np.arange(len(windows)) * min(_STRETCHES, len(windows)) // len(windows) % 2 == 0
    first, second = (part.T @ part / len(part) for part in (windows[halves], windows[~halves]))
    points = windows.shape[1] // (ORDER + 1)

    def misfit(own: Array, other: Array, shrinkage: float) -> float:
        white = _whitening(_shrunk(own, shrinkage))[-points:]
        return np.vdot(white @ other, white) - 2 * np.log(np.diag(white[:, -points:])).sum()

    best = min(_SHRINKAGES, key=lambda s: misfit(first, second, s) + misfit(second, first, s))
    # Twice the data needs half the shrinkage.
    return best / (2 - best)


def _shrunk(covariance: Array, shrinkage: float) -> Array:
    """Towards a network in which all points share one memory and one correlation."""
    points = len(covariance) // (ORDER + 1)
    blocks = covariance.reshape(ORDER + 1, points, ORDER + 1, points)
    in_time = np.einsum("apbp->ab", blocks) + 1e-8 * np.eye(ORDER + 1)
    variances = np.einsum("apap->p", blocks) + 1e-8
    sizes = np.sqrt(np.outer(variances, variances))
    common = np.clip(np.mean(np.einsum("apaq->pq", blocks) / sizes), 0, 0.99)
    in_space = sizes * toeplitz([1] + [common] * (points - 1))
    target = np.kron(in_time / np.trace(in_time), in_space)
    return (1 - shrinkage) * covariance + shrinkage * target + 1e-8 * np.eye(len(covariance))


def _whitening(covariance: Array) -> Array:
    return solve_triangular(np.linalg.cholesky(covariance), np.eye(len(covariance)), lower=True)

"""A record of many points, such as a grid with time: kriging of what time leaves unexplained."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from uq_core.arrays import Array, leading_directions
from uq_files.filling.clues import clues_in_time, reach_in_time
from uq_files.filling.guess import Guess, columns
from uq_files.filling.kriging import Kriging, Places
from uq_files.filling.series import bridged, cycles_of, levels_and_swing, mean_of_readings

_NEIGHBOURS = 8
_AROUND = 4
_SWEEPS = 2
_MOST_MODES = 40
_MODE_FOLDS = 4
_LOADINGS = 4
_STRONGEST_MEMORY = 0.995


@dataclass(frozen=True, eq=False)
class Movie:
    places: Places | None  # without any, points are near if they vary together
    terms: Array  # (steps, terms) of the calendar
    learning: Array  # (steps,) booleans

    def __call__(self, values: Array, wanted: Array) -> Guess:
        values = values.astype(np.float32)
        known = ~np.isnan(values)
        learning = self.learning & known.any(axis=1)
        levels, swing = levels_and_swing(values, learning)
        rest = values - levels - swing
        size = float(np.nanstd(rest[learning])) or 1.0
        places = self.places or _by_likeness(np.nan_to_num(rest[learning]))
        kernel = places.kernel(rest[learning] / size)
        steps = {
            int(step): Kriging(kernel, places.features, known[step], _NEIGHBOURS)
            for step in np.flatnonzero(known.any(axis=1) & ~known.all(axis=1))
        }
        sweeper = _Sweeper(values, steps, learning)

        plain = sweeper.about(swing)[1]
        first = sweeper.about(levels + swing)[1]
        usual = self.terms @ cycles_of(first, self.terms, learning)
        usual = (usual + bridged(mean_of_readings(values - usual, axis=1))).astype(np.float32)
        at_once, whole = sweeper.about(usual)
        modal = sweeper.about(usual + _from_modes(whole - usual, known, learning))
        nearby = sum(whole[:, points] for points in places.around(_AROUND).T) / _AROUND
        others = [plain, at_once, *modal, usual, bridged(values), nearby + bridged(values - nearby)]

        deviations = np.ones(values.shape, np.float32)
        distances = np.zeros(values.shape, np.float32)
        for step, kriging in steps.items():
            deviations[step, ~known[step]] = kriging.deviations
            distances[step, ~known[step]] = kriging.distances
        own, anyone = reach_in_time(known, wanted)
        forgotten = 1 - _memory(rest[learning]) ** (2 * own)
        clues = chain([deviations[wanted]], clues_in_time(values, whole, wanted, self.terms))
        return Guess(
            mean=whole[wanted],
            spread=size * deviations[wanted] * np.sqrt(forgotten),
            rivals=columns(other[wanted] - whole[wanted] for other in others),
            clues=columns(clues),
            reach=columns([own, anyone, distances[wanted]]),
        )


@dataclass(frozen=True, eq=False)
class _Sweeper:
    values: Array
    steps: dict[int, Kriging]  # those with both readings and gaps
    learning: Array

    def about(self, background: Array) -> tuple[Array, Array]:
        """The filled record from each step's readings alone, and with the steps around it too.

        The second is Gauss-Seidel for departures that follow one autoregression at every point.
        """
        rest = self.values - background
        memory = _memory(rest[self.learning])
        for step, kriging in self.steps.items():
            kriging.fill(rest[step])
        empty = np.flatnonzero(np.isnan(rest[:, 0]))
        rest = bridged(rest) if len(empty) else rest
        at_once = background + rest
        order = sorted([*self.steps, *empty])
        for step in (order + order[::-1]) * _SWEEPS:
            beside = [rest[at] for at in (step - 1, step + 1) if 0 <= at < len(rest)]
            expected = memory / (1 + (len(beside) - 1) * memory**2) * np.sum(beside, axis=0)
            news = np.zeros_like(expected)
            if step in self.steps:
                news = rest[step] - expected
                self.steps[step].fill(news)
            rest[step] = expected + news
        return at_once, background + rest


def _memory(departures: Array) -> float:
    """The correlation of each step with the next."""
    products = departures[1:] * departures[:-1]
    squares = (departures[1:] ** 2 + departures[:-1] ** 2) / 2
    return float(np.clip(np.nansum(products) / (np.nansum(squares) + 1e-30), 0, _STRONGEST_MEMORY))


def _from_modes(whole: Array, known: Array, learning: Array) -> Array:
    """Each step's readings, fitted by the patterns of other stretches of the record."""
    rng = np.random.default_rng(0)
    folds = np.arange(len(whole)) * 3 * _MODE_FOLDS // len(whole) % _MODE_FOLDS
    fitted = np.full_like(whole, np.nan)
    for fold in np.unique(folds):
        others = whole[learning & (folds != fold)]
        if not others.any():
            continue
        sizes, modes = leading_directions(others, min(_MOST_MODES, len(others) // 2 + 1), rng)
        modes = modes * (sizes / np.sqrt(len(others))).astype(np.float32)[:, None]
        # What the modes leave is not white, so it counts for more than its variance.
        noise = 1e-3 * np.mean(others**2) + sizes[-1] ** 2 / len(others)
        for step in np.flatnonzero((folds == fold) & known.any(axis=1)):
            seen = modes[:, known[step]].astype(np.float64)
            normal = seen @ seen.T + noise * np.eye(len(modes))
            fitted[step] = np.linalg.solve(normal, seen @ whole[step, known[step]]) @ modes
    return bridged(fitted)


def _by_likeness(departures: Array) -> Places:
    sizes, modes = leading_directions(departures, _LOADINGS, np.random.default_rng(0))
    loadings = (modes.T * sizes).astype(np.float64)
    features = loadings / (np.sqrt(loadings.var(axis=0).sum()) or 1.0)
    return Places(features, axes=1, positions=np.tanh(features))

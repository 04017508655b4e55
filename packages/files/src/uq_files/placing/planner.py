"""The rule behind `sensors=N` and `uq place`: the better of two, on blocks of the training part."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uq_core.arrays import Array
from uq_core.data.fields import Fields
from uq_core.data.gaps import filled
from uq_core.data.modes import pod_modes
from uq_core.data.scaling import FieldScaling
from uq_core.data.splits import folds_in_order
from uq_core.errors import InputError
from uq_files.field.stored import at_points
from uq_files.formats.guards import check_size
from uq_files.placing.pivoting import pivots
from uq_files.placing.variance import Covariances, exchanged, greedy, surviving

# The search sees at most so many points and samples, and about so many readings in all.
_MOST_POINTS = 12_000
_MOST_SAMPLES = 4000
_MOST_VALUES = 2**22
# Moving sensors one by one costs the square of their number, and surviving a loss the cube.
MOST_MOVED = 40
_MOST_COMPARED_READINGS = 200
_LEAST_NOISE = 1e-4  # of a reading's spread, which keeps the covariances invertible


@dataclass(frozen=True, eq=False)
class TrainingFields:
    """Training fields without gaps, and their mean and spread at each point."""

    fields: Fields
    scaling: FieldScaling

    @classmethod
    def of(cls, fields: Fields) -> "TrainingFields":
        """Measure the fields, and estimate any gaps as the training will."""
        scaling = FieldScaling.fit(fields)
        none = np.empty((len(fields), 0))
        return cls(filled(fields, scaling, none) if scaling.gaps else fields, scaling)

    def decomposed(self, least_rank: int, seed: int) -> tuple[Array, Array]:
        """Return (modes, points, channels) and (samples, modes)."""
        _, points, channels = self.fields.shape
        rank = max(least_rank, int(np.clip(2**25 // (points * channels), 16, 64)))
        size = (min(rank + 16, len(self.fields)), points, channels)
        check_size("The basis that places the sensors", size, 4)
        modes, coefficients = pod_modes(self.fields, self.scaling.per_channel(), rank, seed)
        return modes.reshape(-1, points, channels), coefficients.astype(np.float64)


@dataclass(frozen=True, eq=False)
class SearchSpace:
    """What is to be predicted, what sensors read, and where they stand or may go."""

    predicted: TrainingFields
    read: TrainingFields  # the same object, where sensors read the field itself
    areas: Array | None  # (points,)
    allowed: Array  # the numbers of the points that may get a sensor
    kept: Array  # those of the points that have one
    noise: Array  # (points, channels): the size of a reading's error


class Planner:
    """Reads the training fields once, and then chooses the points of up to `most` sensors."""

    def __init__(self, space: SearchSpace, most: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        read = space.read
        modes, coefficients = own = read.decomposed(most, seed)
        if space.predicted is not read:
            own = space.predicted.decomposed(1, seed)
        rows = np.sort(rng.permutation(len(read.fields))[:_MOST_SAMPLES])
        self.field = _by_area(*own, space.areas)[rows]
        self.coefficients = coefficients[rows]

        room = min(_MOST_POINTS, _MOST_VALUES // (len(rows) * read.fields.channels))
        allowed = np.setdiff1d(space.allowed, space.kept, assume_unique=True)
        free = _shortlist(modes, allowed, max(room, 4 * most), rng)
        self.points = np.concatenate([space.kept, free])
        self.kept = list(range(len(space.kept)))
        self.modes = modes[:, self.points]
        check_size("The readings", (len(rows), *self.modes.shape[1:]))
        values = at_points(read.fields.take(rows), self.points)
        # Each reading is in units of its own spread, so that the channels' units do not matter.
        spread = read.scaling.spread[self.points]
        spread = np.where(spread > 0, spread, 1)
        self.readings = (values - read.scaling.centre[self.points]) / spread
        self.noise = np.maximum(space.noise[self.points] / spread, _LEAST_NOISE) ** 2

    def choose(self, count: int, survive_loss: bool) -> tuple[Array, str]:
        """Return `count` points, the kept ones first, and the name of the rule that chose them."""
        if count == len(self.kept):
            return self.points[:count], "given"
        small = count * self.noise.shape[1] <= _MOST_COMPARED_READINGS
        if survive_loss and count > 1:
            if count > MOST_MOVED or not small:
                raise InputError(
                    f"survive_loss takes at most {MOST_MOVED} sensors, with "
                    f"{_MOST_COMPARED_READINGS} readings a step, but there are {count} sensors of "
                    f"{self.noise.shape[1]} each. Ask for fewer, or leave survive_loss out."
                )
            chosen = surviving(self._whole, self._by_variance(self._whole, count), len(self.kept))
            return self.points[chosen], "the worst single loss"
        if small and self._variance_wins(count):
            return self.points[self._by_variance(self._whole, count)], "variance reduction"
        return self.points[self._by_qr(slice(None), count)], "pivoted QR"

    @cached_property
    def _whole(self) -> Covariances:
        return Covariances(self.readings, self.field, self.noise)

    @cached_property
    def _folds(self) -> list[tuple[Array, Covariances]]:
        """For each block of consecutive samples, its mask and the covariances of the others."""
        masks = [fold.held for fold in folds_in_order(len(self.field))]
        return [(at, Covariances(self.readings[~at], self.field[~at], self.noise)) for at in masks]

    def _variance_wins(self, count: int) -> bool:
        """Place by each rule without a block, and estimate that block from those sensors.

        QR fits the samples less closely and so is the safer rule: it must lose by a standard error.
        """
        ratios = []
        for held, prior in self._folds:
            choices = self._by_variance(prior, count), self._by_qr(~held, count)
            unseen = self.readings[held], self.field[held]
            ours, theirs = (prior.error(chosen, *unseen) + 1e-30 for chosen in choices)
            ratios.append(np.log(ours / theirs))
        return bool(np.mean(ratios) + np.std(ratios, ddof=1) / np.sqrt(len(ratios)) <= 0)

    def _by_variance(self, prior: Covariances, count: int) -> list[int]:
        chosen = greedy(prior, self.kept, count)
        return exchanged(prior, chosen, len(self.kept)) if count <= MOST_MOVED else chosen

    def _by_qr(self, rows: Array | slice, count: int) -> list[int]:
        coefficients = self.coefficients[rows] - self.coefficients[rows].mean(axis=0)
        rotation = np.linalg.eigh(coefficients.T @ coefficients)[1].T[::-1][:count]
        return pivots(np.tensordot(rotation, self.modes, 1), self.kept, count)


def _by_area(modes: Array, coefficients: Array, areas: Array | None) -> Array:
    """Return coefficients whose squares add up to the field's variance, weighted by area."""
    if areas is None:
        return coefficients
    weighted = modes * (areas / areas.mean()).astype(modes.dtype)[:, None]
    products = np.tensordot(weighted, modes, ((1, 2), (1, 2))).astype(np.float64)
    strengths, axes = np.linalg.eigh(products)
    return coefficients @ (axes * np.sqrt(np.maximum(strengths, 0)))


def _shortlist(modes: Array, allowed: Array, most: int, rng: np.random.Generator) -> Array:
    """Draw at most so many points, favouring those that hold much of some mode."""
    if len(allowed) <= most:
        return allowed
    leverage = np.einsum("rpc,rpc->p", modes, modes)[allowed]
    waits = rng.exponential(size=len(allowed)) / (leverage + leverage.mean() + 1e-30)
    return np.sort(allowed[np.argpartition(waits, most)[:most]])

"""The models that `auto` tries: what each sees of the inputs, and whether it has a kernel."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array, leading_directions, row_blocks
from uq_core.data.layout import Histories, InputFields
from uq_core.data.ridge import MOST_FEATURES, Ridge, sums_of
from uq_core.models.auto.model import Member, kernel

_MOST_KERNEL = 96  # more features are reduced to their leading principal components
_MOST_DIRECTION_VALUES = 2**26
_CENTRES = 300
_LENGTHS = (0, 0.5, 2)
# The linear features share the kernel's penalty, at this size.
_LINEAR_WEIGHT = 0.5


@dataclass(frozen=True)
class Candidate:
    """A view of the inputs, and a kernel's length in typical distances, or 0 for no kernel."""

    view: str  # "all", "latest" or "summary"
    length: float = 0
    calendar: bool = False  # whether it uses the calendar terms

    def __str__(self) -> str:
        view = {"all": "all inputs", "latest": "the last step", "summary": "window summaries"}
        return f"a {'kernel' if self.length else 'linear'} model of {view[self.view]}"


def candidates_for(inputs: Histories | InputFields) -> tuple[Candidate, ...]:
    """List what is worth trying."""
    steps = inputs.steps if isinstance(inputs, Histories) else 1
    views = ["all", "latest", "summary"][: min(steps, 3)]
    return tuple(Candidate(view, length) for length in _LENGTHS for view in views)


def _pooling(view: str, steps: int) -> Array:
    """(features, steps): the last reading, and for a summary the means over 2, 4, ... steps."""
    spans = [1] if view == "latest" else [1, 2, *(s for s in (4, 16, 64) if 2 * s <= steps), steps]
    return np.array([(np.arange(steps) >= steps - span) / span for span in spans])


class Design:
    """A candidate's features, fixed from a sample of the training values.

    The values are (samples, scaled inputs + calendar terms). The kernel's features are Nyström's:
    ridge regression on them is kernel regression, restricted to a few hundred centres.
    """

    def __init__(
        self, candidate: Candidate, shape: tuple[int, ...], values: Array, seed: int
    ) -> None:
        rng = np.random.default_rng(seed)
        self.shape, self.size = shape, int(np.prod(shape))
        self.pooling = None if candidate.view == "all" else _pooling(candidate.view, shape[0])
        pooled = self._pooled(values)
        self.mean = pooled.mean(axis=0, dtype=np.float64)
        pooled = pooled - self.mean.astype(pooled.dtype)
        most = _MOST_KERNEL if candidate.length else MOST_FEATURES
        most = min(most, len(values), max(16, _MOST_DIRECTION_VALUES // pooled.shape[1]))
        reduced = pooled.shape[1] > most
        self.axes = leading_directions(pooled, most, rng)[1].T if reduced else None
        self.spread = float(np.sqrt(pooled.var(axis=0, dtype=np.float64).sum())) or 1.0
        terms = values.shape[1] - self.size
        self.term_weight = candidate.calendar / np.sqrt(max(terms, 1))
        self.length = candidate.length or 1.0
        count = min(_CENTRES, len(values)) if candidate.length else 0
        chosen = np.sort(rng.choice(len(values), count, replace=False))
        self.centres = self._linear(values[chosen]) / self.length
        strengths, vectors = np.linalg.eigh(kernel(self.centres, self.centres))
        kept = strengths > 1e-9 * count
        self.whitening = vectors[:, kept] / np.sqrt(strengths[kept])

    def features(self, values: Array) -> Array:
        """Return (samples, features) in float64."""
        linear = self._linear(values)
        expansion = kernel(linear / self.length, self.centres) @ self.whitening
        return np.hstack([_LINEAR_WEIGHT * linear, expansion])

    def fit(self, values: Array, targets: Array, penalty: float) -> Member:
        """Solve for (samples, modes) targets, and fold the features into the member's arrays."""
        parts = row_blocks(len(values), values.shape[1] + len(self.centres))
        sums = sum(sums_of(self.features(values[rows]), targets[rows]) for rows in parts)
        weights, intercept = Ridge.from_sums(np.asarray(sums)).solve(penalty)
        width = self.centres.shape[1]
        used = width if len(self.centres) else 0
        return Member(
            self._unfolded(weights[:width]) * _LINEAR_WEIGHT,
            intercept,
            self._unfolded(np.eye(width, used) / self.length),
            self.centres[:, :used],
            self.whitening @ weights[width:],
        )

    def _pooled(self, values: Array) -> Array:
        inputs = values[:, : self.size]
        if self.pooling is None:
            return inputs
        pooled = self.pooling @ inputs.reshape(-1, *self.shape)
        return pooled.reshape(len(values), len(self.pooling) * self.shape[1])

    def _linear(self, values: Array) -> Array:
        pooled = self._pooled(values).astype(np.float64)
        pooled = pooled if self.axes is None else pooled @ self.axes
        return np.hstack([pooled / self.spread, values[:, self.size :] * self.term_weight])

    def _unfolded(self, weights: Array) -> Array:
        """Return the matrix that does to the values what `weights` do to `_linear(values)`."""
        width = len(self.mean) if self.axes is None else self.axes.shape[1]
        inputs = weights[:width] if self.axes is None else self.axes @ weights[:width]
        if self.pooling is not None:
            stacked = inputs.reshape(len(self.pooling), self.shape[1], weights.shape[1])
            inputs = np.tensordot(self.pooling.T, stacked, 1).reshape(self.size, weights.shape[1])
        return np.vstack([inputs / self.spread, weights[width:] * self.term_weight])

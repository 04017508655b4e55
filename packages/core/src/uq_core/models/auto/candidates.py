"""The models that `auto` tries: what each sees of the inputs, and whether it has a kernel."""

from dataclasses import dataclass
from math import prod

import numpy as np

from uq_core.arrays import Array, leading_directions, row_blocks
from uq_core.data.layout import Histories, Inputs
from uq_core.data.ridge import MOST_FEATURES, Ridge, sums_of
from uq_core.models.auto.model import Member, kernel

_MOST_KERNEL_FEATURES = 96  # more are reduced to their leading principal components
_MOST_DIRECTION_VALUES = 2**26
_CENTRES = 300
_LENGTH = 2  # of the kernel, in typical distances between samples
# The linear features share the kernel's penalty, at this size.
_LINEAR_WEIGHT = 0.5


@dataclass(frozen=True)
class Candidate:
    latest: bool = False  # it sees only the last step of a history
    curved: bool = False  # it has a kernel
    calendar: bool = False  # it uses the calendar terms

    def __str__(self) -> str:
        form = "kernel" if self.curved else "linear"
        return f"a {form} model of {'the last step' if self.latest else 'all inputs'}"


def candidates_for(inputs: Inputs) -> tuple[Candidate, ...]:
    """List what is worth trying."""
    views = (False, True) if isinstance(inputs, Histories) and inputs.steps > 1 else (False,)
    return tuple(Candidate(latest, curved) for curved in (False, True) for latest in views)


class Design:
    """A candidate's features, fixed from a sample of the training values.

    The values are (samples, scaled inputs + calendar terms). The kernel's features are Nyström's:
    ridge regression on them is kernel regression, restricted to a few hundred centres.
    """

    def __init__(
        self, candidate: Candidate, shape: tuple[int, ...], values: Array, seed: int
    ) -> None:
        rng = np.random.default_rng(seed)
        size = prod(shape)
        self.seen = slice(size - shape[-1] if candidate.latest else 0, size)
        centred = values[:, self.seen] - values[:, self.seen].mean(axis=0)
        most = _MOST_KERNEL_FEATURES if candidate.curved else MOST_FEATURES
        most = min(most, len(values), max(16, _MOST_DIRECTION_VALUES // centred.shape[1]))
        self.axes = leading_directions(centred, most, rng)[1].T if centred.shape[1] > most else None
        self.spread = float(np.sqrt(centred.var(axis=0, dtype=np.float64).sum())) or 1.0
        self.terms = values.shape[1] - size
        self.term_weight = 1 / np.sqrt(self.terms) if candidate.calendar else 0
        count = min(_CENTRES, len(values)) if candidate.curved else 0
        chosen = np.sort(rng.choice(len(values), count, replace=False))
        self.centres = self._linear(values[chosen]) / _LENGTH
        strengths, vectors = np.linalg.eigh(kernel(self.centres, self.centres))
        kept = strengths > 1e-9 * count
        self.whitening = vectors[:, kept] / np.sqrt(strengths[kept])

    def features(self, values: Array) -> Array:
        """Return (samples, features) in float64."""
        linear = self._linear(values)
        expansion = kernel(linear / _LENGTH, self.centres) @ self.whitening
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
            self._unfolded(np.eye(width, used) / _LENGTH),
            self.centres[:, :used],
            self.whitening @ weights[width:],
        )

    def _linear(self, values: Array) -> Array:
        inputs = values[:, self.seen].astype(np.float64)
        inputs = inputs if self.axes is None else inputs @ self.axes
        return np.hstack([inputs / self.spread, values[:, self.seen.stop :] * self.term_weight])

    def _unfolded(self, weights: Array) -> Array:
        """Return the matrix that does to the values what `weights` do to `_linear(values)`."""
        inputs, terms = np.split(weights, [len(weights) - self.terms])
        inputs = inputs if self.axes is None else self.axes @ inputs
        unseen = np.zeros((self.seen.start, weights.shape[1]))
        return np.vstack([unseen, inputs / self.spread, terms * self.term_weight])

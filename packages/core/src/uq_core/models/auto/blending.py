"""Fitting the blend: modes, trials of the candidates, and the chosen members on all samples."""

from dataclasses import dataclass, replace

import numpy as np

from uq_core.arrays import Array, row_blocks
from uq_core.data.dataset import Samples
from uq_core.data.modes import pod_modes
from uq_core.data.scaling import InputScaling
from uq_core.models.auto.calendar import calendar_terms, periods_of
from uq_core.models.auto.candidates import Candidate, Design
from uq_core.models.auto.model import AutoModel, Blend, DatedAutoModel
from uq_core.models.auto.ridge import cross_validate, folds_of
from uq_core.models.auto.selection import Selection, Trial, select, towards, useful_modes, widening
from uq_core.protocols import FitContext

# Candidates are compared on at most so many samples. The chosen ones learn from all.
_MOST_COMPARED = 6000
# The error at each point is measured on about so many values, and on at least so many fields.
_ERROR_VALUES, _ERROR_FIELDS = 2**23, 128


@dataclass(frozen=True)
class Choice:
    """The candidates without and with calendar terms, and the cycles of those terms."""

    plain: tuple[Candidate, ...]
    dated: tuple[Candidate, ...] = ()
    cycles: tuple[str, ...] = ()


class Blender:
    """Holds the training samples as scaled values and POD coefficients."""

    def __init__(
        self, training: Samples, cycles: tuple[str, ...], rank: int, context: FitContext
    ) -> None:
        self.training, self.seed, self.periods = training, context.seed, periods_of(cycles)
        self.inputs, self.fields = InputScaling.fit(training), context.scaling.per_channel()
        self.modes, self.coefficients = pod_modes(training.targets, self.fields, rank, self.seed)
        size = training.inputs[0].size
        self.values = np.empty((len(training), size + 2 * len(self.periods)), np.float32)
        for rows in row_blocks(len(training), size):
            self.values[rows, :size] = self.inputs.apply(training.inputs[rows]).reshape(-1, size)
        if cycles and training.times is not None:
            self.values[:, size:] = calendar_terms(training.times, self.periods)
        self.rows = _spread_over(len(training), _MOST_COMPARED)
        self.folds = folds_of(training, self.rows, self.seed)
        self._trials: dict[Candidate, Trial] = {}

    def select(self, candidates: tuple[Candidate, ...]) -> Selection:
        """Choose and weight the members of a blend."""
        best = select([self._trial(candidate) for candidate in dict.fromkeys(candidates)])
        baseline = Candidate("all", calendar=any(candidate.calendar for candidate in candidates))
        return towards(best, self._trial(baseline))

    def model(
        self, plain: Selection, dated: Selection | None = None, rows: Array | slice = slice(None)
    ) -> AutoModel:
        """Fit the chosen members on these training samples."""
        targets = self.coefficients[self.rows]
        count = max(useful_modes(targets, s.errors()[0]) for s in (plain, dated) if s is not None)
        modes = self.modes[:count] * self.fields.spread.ravel().astype(np.float32)
        blend, size = self._blend(plain, count, rows), self.training.inputs[0].size
        members = tuple(
            replace(member, linear=member.linear[:size], directions=member.directions[:size])
            for member in blend.members
        )
        parts = self.inputs, self.fields.centre, modes, replace(blend, members=members)
        if dated is None:
            return AutoModel(*parts)
        return DatedAutoModel(*parts, self._blend(dated, count, rows), self.periods)

    def _trial(self, candidate: Candidate) -> Trial:
        if candidate not in self._trials:
            values = self.values[self.rows]
            targets = self.coefficients[self.rows].astype(np.float64)
            design = Design(candidate, self.training.layout.inputs.shape, values, self.seed)
            penalty, predicted = cross_validate(design.features(values), targets, self.folds)
            self._trials[candidate] = Trial(candidate, design, penalty, predicted - targets)
        return self._trials[candidate]

    def _blend(self, selection: Selection, modes: int, rows: Array | slice) -> Blend:
        values, targets = self.values[rows], self.coefficients[rows, :modes]
        members = tuple(t.design.fit(values, targets, t.penalty) for t in selection.trials)
        errors, disagreement = selection.errors(modes)
        sizes = np.linalg.norm(selection.errors()[0], axis=1)
        point_error = self._point_error(self.coefficients[self.rows, :modes] + errors)
        return Blend(members, selection.shares, point_error, widening(sizes, disagreement))

    def _point_error(self, predicted: Array) -> Array:
        """Return the root mean square error of (compared samples, modes), at each point."""
        most = max(_ERROR_FIELDS, _ERROR_VALUES // self.modes.shape[1])
        chosen = _spread_over(len(self.rows), most)
        truths, squares = self.training.targets.take(self.rows[chosen]), 0.0
        for batch in truths.batches():
            scaled = self.fields.apply(truths.take(batch))
            guess = predicted[chosen[batch]].astype(np.float32) @ self.modes[: predicted.shape[1]]
            scaled -= guess.reshape(scaled.shape)
            squares += (scaled**2).sum(axis=0, dtype=np.float64)
        return (np.sqrt(squares / len(chosen)) * self.fields.spread).astype(np.float32)


def _spread_over(count: int, most: int) -> Array:
    """Return at most so many ascending numbers below `count`.

    They are drawn at random, since a fixed stride could meet one time of day only.
    """
    return np.sort(np.random.default_rng(0).permutation(count)[:most])

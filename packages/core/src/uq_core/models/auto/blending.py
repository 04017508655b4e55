"""Fitting the blend: modes, trials of the candidates, and the chosen members on all samples."""

from dataclasses import dataclass, replace

import numpy as np

from uq_core.arrays import Array, row_blocks, scattered
from uq_core.data.dataset import Samples
from uq_core.data.modes import pod_modes
from uq_core.data.scaling import InputScaling
from uq_core.models.auto.calendar import Calendar, calendar_terms, periods_of
from uq_core.models.auto.candidates import Candidate, Design
from uq_core.models.auto.model import AutoModel, Blend
from uq_core.models.auto.selection import (
    Selection,
    Trial,
    cross_validate,
    select,
    towards,
    useful_modes,
    widening,
)
from uq_core.protocols import FitContext

# Candidates are compared on at most so many samples. The chosen ones learn from all.
_MOST_COMPARED = 6000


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
        self.rows = scattered(len(training), _MOST_COMPARED)
        self.folds = [fold.take(self.rows) for fold in training.folds(seed=self.seed)]
        self._trials: dict[Candidate, Trial] = {}

    def select(self, candidates: tuple[Candidate, ...]) -> Selection:
        """Choose and weight the members of a blend."""
        best = select([self._trial(candidate) for candidate in dict.fromkeys(candidates)])
        baseline = Candidate("all", calendar=any(candidate.calendar for candidate in candidates))
        return towards(best, self._trial(baseline))

    def model(
        self, plain: Selection, dated: Selection | None = None, rows: Array | slice = slice(None)
    ) -> AutoModel | Calendar:
        """Fit the chosen members on these training samples."""
        targets = self.coefficients[self.rows]
        count = max(useful_modes(targets, s.errors()[0]) for s in (plain, dated) if s is not None)
        modes = self.modes[:count] * self.fields.spread.ravel().astype(np.float32)
        blend, size = self._blend(plain, count, rows), self.training.inputs[0].size
        members = tuple(
            replace(member, linear=member.linear[:size], directions=member.directions[:size])
            for member in blend.members
        )
        model = AutoModel(self.inputs, self.fields.centre, modes, replace(blend, members=members))
        if dated is None:
            return model
        return Calendar(model, self._blend(dated, count, rows), self.periods)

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

        def fields(rows: Array) -> Array:
            scaled = predicted[rows].astype(np.float32) @ self.modes[: predicted.shape[1]]
            return self.fields.restore(scaled.reshape(-1, *self.fields.spread.shape))

        truths = self.training.targets.take(self.rows)
        return self.fields.typical_error(truths, fields).astype(np.float32)

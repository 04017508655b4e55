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
    Mixture,
    Trial,
    cross_validate,
    select,
    towards,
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
        self.training = training
        self.seed = context.seed
        self.deployed = context.deployed
        self.periods = periods_of(cycles)
        self.inputs = InputScaling.fit(training)
        self.fields = context.scaling.per_channel()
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

    def select(self, candidates: tuple[Candidate, ...]) -> Mixture:
        """Choose and weight the members of a blend."""
        best = select([self._trial(candidate) for candidate in dict.fromkeys(candidates)])
        baseline = Candidate(calendar=any(candidate.calendar for candidate in candidates))
        return towards(best, self._trial(baseline))

    def model(
        self, plain: Mixture, dated: Mixture | None = None, rows: Array | slice = slice(None)
    ) -> AutoModel | Calendar:
        """Fit the chosen members on these training samples."""
        modes = self.modes * self.fields.spread.ravel().astype(np.float32)
        deployed = self.deployed.inner if isinstance(self.deployed, Calendar) else self.deployed
        blend = self._blend(plain, rows, deployed.blend if deployed else None)
        size = self.training.inputs[0].size
        members = tuple(
            replace(member, linear=member.linear[:size], directions=member.directions[:size])
            for member in blend.members
        )
        model = AutoModel(self.inputs, self.fields.centre, modes, replace(blend, members=members))
        if dated is None:
            return model
        with_dates = self._blend(dated, rows, self.deployed and self.deployed.dated)
        return Calendar(model, with_dates, self.periods)

    def _trial(self, candidate: Candidate) -> Trial:
        if candidate not in self._trials:
            values = self.values[self.rows]
            targets = self.coefficients[self.rows].astype(np.float64)
            design = Design(candidate, self.training.layout.inputs.shape, values, self.seed)
            penalty, predicted = cross_validate(design.features(values), targets, self.folds)
            self._trials[candidate] = Trial(candidate, design, penalty, predicted - targets)
        return self._trials[candidate]

    def _blend(self, mixture: Mixture, rows: Array | slice, deployed: Blend | None) -> Blend:
        members = tuple(
            trial.design.fit(self.values[rows], self.coefficients[rows], trial.penalty)
            for trial in mixture.trials
        )
        errors, disagreement = mixture.errors()
        growth = widening(np.linalg.norm(errors, axis=1), disagreement)
        typical = deployed.error if deployed else self._typical_error(errors)
        return Blend(members, mixture.shares, typical, growth)

    def _typical_error(self, errors: Array) -> Array:
        """(points, channels), from the (samples, modes) errors out of fold."""
        predicted = (self.coefficients[self.rows] + errors).astype(np.float32)

        def fields(chosen: Array) -> Array:
            scaled = predicted[chosen] @ self.modes
            return self.fields.restore(scaled.reshape(-1, *self.fields.spread.shape))

        typical = self.fields.typical_error(self.training.targets.take(self.rows), fields)
        return typical.astype(np.float32)

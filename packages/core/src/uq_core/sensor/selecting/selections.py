"""What the user asks to see of a band: the whole field, chosen points, or derived quantities."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.guarantee import Basis, Guarantee
from uq_core.conformal.reasons import Cause, Reason
from uq_core.data.geometry import Grid, Mesh
from uq_core.data.interpolation import Probes, resample
from uq_core.data.layout import Layout
from uq_core.data.task import Wanted
from uq_core.sensor.calibrating.outcome import Outcome
from uq_core.sensor.run import Run
from uq_core.sensor.selecting.stretches import stretches
from uq_core.sensor.truths.evidence import Evidence, Standing


class Selection(ABC):
    """A choice of outputs, which `VirtualSensor.select` makes."""

    layout: Layout  # the geometry and the channels of the outputs
    wanted = Wanted()
    takes_many = False  # whether `interval` also takes an outcome of several windows

    @abstractmethod
    def interval(self, outcome: Outcome, standing: Standing) -> Sequence[Array]:
        """Return the mean, the lower limit and the upper limit for a window that has a band."""

    def intervals(
        self, outcomes: Sequence[Outcome], standings: Sequence[Standing]
    ) -> Iterator[tuple[slice, Sequence[Array]]]:
        """Yield the rows of some windows and their `interval`, until all with a band are done."""
        if self.takes_many:
            for rows, outcome, standing in stretches(outcomes, standings):
                yield rows, self.interval(outcome, standing)
            return
        for at, (outcome, standing) in enumerate(zip(outcomes, standings, strict=True)):
            if outcome.predicted is not None:
                yield slice(at, at + 1), self.interval(outcome, standing)

    @abstractmethod
    def resting_on(self, points: Array) -> Array:
        """Which outputs rest on any of the field's marked (points, channels)."""

    def marks(self, points: Array) -> Array | None:
        """Which outputs share the mark of these (points, channels), as one field; None if none."""
        return shaped(self.resting_on(points), self.layout)

    def doubts(self, evidence: Evidence) -> list[Reason]:
        """Why some of the outputs are outside the promise in any window."""
        return []

    def qualified(self, guarantee: Guarantee) -> Guarantee:
        """The field's guarantee, as it holds for these outputs."""
        return guarantee


def shaped(marks: Array, layout: Layout) -> Array | None:
    return marks.reshape(layout.field_shape) if marks.any() else None


class WholeField(Selection):
    """Every point of the run's own geometry."""

    takes_many = True

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    def interval(self, outcome: Outcome, standing: Standing) -> Sequence[Array]:
        """Return the mean and the limits, each (points, channels)."""
        return outcome.interval(standing.multipliers, standing.contradicted)

    def resting_on(self, points: Array) -> Array:
        """Return the marks as they are."""
        return points


class OtherResolution(Selection):
    """The inputs are resampled too, and nothing has measured what that costs."""

    def __init__(self, layout: Layout, grid: Grid, shape: tuple[int, ...]) -> None:
        ticks = (resample(old[None], (n,))[0] for old, n in zip(grid.ticks, shape, strict=True))
        self.layout = replace(layout, geometry=Grid(grid.axes, tuple(ticks)))
        self._whole = WholeField(layout)

    def interval(self, outcome: Outcome, standing: Standing) -> Sequence[Array]:
        return list(self._resampled(np.stack(self._whole.interval(outcome, standing))))

    def resting_on(self, points: Array) -> Array:
        return self._resampled(points[None]).reshape(-1, points.shape[-1]) > 0

    def doubts(self, evidence: Evidence) -> list[Reason]:
        outputs = np.ones((self.layout.geometry.points, len(self.layout.channels)), dtype=bool)
        return [Reason(Cause.INTERPOLATED, (), {"count": outputs.size}, outputs)]

    def qualified(self, guarantee: Guarantee) -> Guarantee:
        return replace(guarantee, basis=Basis.NOTHING)

    def _resampled(self, fields: Array) -> Array:
        shape = (len(fields), *self._whole.layout.field_shape)
        return resample(fields.reshape(shape), self.layout.field_shape)


class AtPoints(Selection):
    """Chosen coordinates. Those between a fine grid's points get the error of interpolating."""

    takes_many = True

    def __init__(self, run: Run, wanted: Wanted) -> None:
        self._run = run
        self.wanted = wanted
        layout = run.trained.layout
        geometry = layout.geometry
        measured = run.safeguards.interpolation
        self.probes = probes = Probes.at(geometry, wanted.places)
        self.layout = replace(layout, geometry=Mesh(geometry.axes, probes.coordinates))
        between = (probes.weights.max(axis=1) < 1)[:, None].repeat(len(layout.channels), axis=1)
        allowances = np.where(between, np.nan, 0)
        if measured is not None and isinstance(geometry, Grid):
            allowances = measured.at(geometry, probes)
        self._unproven = np.isnan(allowances) & ~self.resting_on(~run.calibration.score.present)
        self._allowances = np.nan_to_num(allowances)

    def interval(self, outcome: Outcome, standing: Standing) -> Sequence[Array]:
        fields = outcome.interval(standing.multipliers, standing.contradicted)
        mean, lower, upper = map(self.probes.read, fields)
        if not self._allowances.any():
            return mean, lower, upper
        assert outcome.predicted is not None
        score = outcome.score.certain if standing.contradicted else outcome.score
        factors = np.broadcast_to(standing.multipliers, score.present.shape)
        allowances = self._allowances * np.maximum(self.probes.read(factors), 1)
        extra = self._run.safeguards.sizes(score, outcome.predicted)[..., None, :] * allowances
        below, above = (score.bounded(limit) for limit in (lower - extra, upper + extra))
        return mean, np.minimum(lower, below), np.maximum(upper, above)

    def resting_on(self, points: Array) -> Array:
        return self.probes.read(points) > 0

    def doubts(self, evidence: Evidence) -> list[Reason]:
        if self._run.trained.layout.geometry.morphed:
            return [Reason(Cause.MORPHED, outputs=np.ones_like(self._unproven))]
        count = self._unproven.sum()
        return [Reason(Cause.INTERPOLATED, (), {"count": count}, self._unproven)] if count else []

    def qualified(self, guarantee: Guarantee) -> Guarantee:
        if self._run.trained.layout.geometry.morphed or self._unproven.all():
            return replace(guarantee, basis=Basis.NOTHING)
        return replace(guarantee, interpolated=True) if self._allowances.any() else guarantee

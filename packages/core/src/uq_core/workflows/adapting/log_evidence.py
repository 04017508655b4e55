"""What a plant's log shows by itself: its states, and how its sensors disagree in them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from uq_core.arrays import Array, evenly, row_blocks
from uq_core.data.task import Observations, Task
from uq_core.inputs.cross_check import CrossCheck
from uq_core.predictors.base import Estimate
from uq_core.predictors.corrected import loads_of, refilled
from uq_core.sensor.run import Run
from uq_core.workflows.adapting.disagreement import Disagreement, Lasting
from uq_core.workflows.adapting.gaps import Gaps
from uq_core.workflows.adapting.states import States
from uq_core.workflows.adapting.straying import Straying
from uq_core.workflows.adapting.trends import Trends
from uq_core.workflows.adapting.usual_errors import UsualErrors

_SHIFTED_WINDOWS = 8
_SHIFT = 0.05  # of a sensor's spread


@dataclass(frozen=True, eq=False)
class LogEvidence:
    """Each part is worked out when it is first needed. Fields are flattened."""

    run: Run
    usual: UsualErrors
    observed: Observations  # the sound windows, complete
    gaps: Gaps

    def predicted(self, observed: Observations) -> Estimate:
        """By the model as it was, without the dead sensors."""
        task = Task(observed).with_readings(refilled(observed.inputs, self.gaps.refill))
        return self.run.trained.predictor.predict_complete(task)

    @cached_property
    def loads(self) -> Array:
        """(windows, 1): what the readings and the errors are divided by."""
        return loads_of(self._means, self.usual.relative)

    @cached_property
    def disagreement(self) -> Disagreement:
        kind = self.run.trained.layout.inputs
        noise = [] if self.usual.relative else [own.noise for own in kind.instruments]
        return Disagreement.of(self._cross_check, len(kind.channels), noise)

    @cached_property
    def states(self) -> States:
        of_readings = self.disagreement.weights
        unused = self._inputs.shape[1] - len(of_readings)
        oddities = np.hstack([np.pad(of_readings, ((unused, 0), (0, 0))), self._straying.weights])
        return States.fit(self.usual, self._inputs, oddities)

    @cached_property
    def return_to_sensors(self) -> Array:
        """(features, values): the shift that undoes the model's straying, if it strays."""
        if (found := self._straying.errors(self.usual, self._inputs)) is None:
            return np.zeros((self.states.of_log.shape[1], self.usual.size))
        strays, errors = found
        return self.states.expressing(strays) @ errors

    @cached_property
    def lasting(self) -> Lasting:
        errors = self.disagreement.of_windows(self._windows)
        return self.disagreement.lasting(self.states.clear, errors)

    @cached_property
    def at_sensors(self) -> dict[int, tuple[float, float]]:
        """The error of predicting each from the others, before and after, on windows left out."""
        cross = self._cross_check
        if cross is None or not len(self.disagreement):
            return {}
        tested = np.flatnonzero(~np.isnan(cross.reach))
        errors = (cross.errors(self._windows) * cross.reach)[:, tested]
        left = Trends.fit(self.states.clear, errors).left_out
        before, after = np.sqrt(np.square([errors * self.loads, left * self.loads]).mean(axis=1))
        return {int(at): (float(before[n]), float(after[n])) for n, at in enumerate(tested)}

    @cached_property
    def sensor_spread(self) -> Array:
        """(sensors,): in training, and 0 for an input that is not measured."""
        measured = self.run.trained.predictor.check.measured
        readings = self.usual.inputs.reshape(len(self.usual.inputs), -1, len(measured))
        return (readings / self.usual.loads[:, None]).std(axis=(0, 1)) * measured

    def sensitivity(self) -> Array:
        """(sensors, values): how the mean follows a shift of each sensor that is tested."""
        rows = evenly(len(self.observed), _SHIFTED_WINDOWS)
        some = self.observed.take(rows)
        before = self.predicted(some).mean
        spread = self.sensor_spread
        found = np.zeros((len(spread), self.usual.size))
        for sensor in np.flatnonzero(spread) if len(self.disagreement) else ():
            step = _SHIFT * spread[sensor] * self.loads[rows, None]
            inputs = some.inputs + step * (np.arange(len(spread)) == sensor)
            after = self.predicted(replace(some, inputs=inputs)).mean
            found[sensor] = np.nan_to_num((after - before) / step).mean(axis=0).ravel()
        return found

    @cached_property
    def _means(self) -> Array:
        """The predictions at the surveyed places."""
        batches = map(self.observed.take, row_blocks(len(self.observed), self.usual.size))
        means = (self.predicted(own).mean.reshape(len(own), -1) for own in batches)
        return np.vstack([own[:, self.usual.places] for own in means]).astype(np.float64)

    @cached_property
    def _inputs(self) -> Array:
        return self.usual.state_inputs(self.observed.inputs, self._means / self.loads, self.loads)

    @cached_property
    def _straying(self) -> Straying:
        return Straying.of(self.usual, self.run.safeguards.own)

    @cached_property
    def _windows(self) -> Array:
        return (self.observed.inputs.T / self.loads[:, 0]).T

    @cached_property
    def _cross_check(self) -> CrossCheck | None:
        """The run's own if it suits, or else one that is fitted on the stored windows."""
        cross = self.run.trained.cross_check
        if cross is None or not (
            cross.moments is None or self.usual.relative or self.gaps.dead.any()
        ):
            return cross
        windows = self.usual.inputs[:, -len(cross.weights) :] / self.usual.loads[:, None]
        measured = self.run.trained.predictor.check.measured
        return CrossCheck.fit(self.gaps.silenced(windows), measured, ordered=False)

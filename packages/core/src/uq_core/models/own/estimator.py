"""The backend of an object with scikit-learn's `fit` and `predict`.

A run holds no pickle. It holds what the estimator was fitted on, and fits a copy again when needed.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.layout import Layout
from uq_core.data.scaling import FieldScaling
from uq_core.errors import InputError
from uq_core.models.own.fitting import Lesson, Regression
from uq_core.models.own.kinds import unfitted
from uq_core.models.own.model import CHANGED, Completed, OwnModel
from uq_core.models.own.probes import Probes, probe_inputs
from uq_core.protocols import Fit, FitContext, ModelState
from uq_core.runtime.files import prefixed, restored

_VALIDATION = 0.15
_OTHER_FIT = (
    "Fitted again on the run's samples, the estimator gives other outputs than it did, so no band "
    "would hold. Pass it with the settings that it had. If its fit is random, give it a seed and "
    "run again."
)


@dataclass(frozen=True, eq=False)
class BlockModel(OwnModel):
    rows: Array  # marks the samples of the lesson that it was fitted on


@dataclass(frozen=True, eq=False)
class EstimatorModel(OwnModel):
    recipe: Any  # an unfitted copy, which the user cannot change
    lesson: Lesson
    seed: int
    as_passed: Array  # what the user's own object gave for the probes; empty if it was not fitted
    _blocks: dict[bytes, BlockModel] = field(default_factory=dict)

    def block(self, rows: Array) -> BlockModel:
        """A fresh copy that is fitted on the marked samples alone."""
        if (key := rows.tobytes()) not in self._blocks:
            regression = self.lesson.take(rows).taught(unfitted(self.recipe, self.seed))
            completed = replace(self.completed, function=regression)
            probes = Probes.take(
                completed.predict, self.probes.inputs, completed.fields, completed.error
            )
            self._blocks[key] = BlockModel(regression.estimator, completed, probes, rows)
        return self._blocks[key]

    def state(self) -> ModelState:
        arrays = {**super().state().arrays, **prefixed("lesson", self.lesson)}
        return ModelState({"seed": self.seed}, arrays | {"as_passed": self.as_passed})

    def block_state(self, block: BlockModel) -> ModelState:
        return ModelState({}, {"rows": block.rows} | prefixed("probes", block.probes))

    def restore_block(self, state: ModelState) -> BlockModel:
        probes = restored(Probes, "probes", state.arrays)
        block = replace(self.block(state.arrays["rows"]), probes=probes)
        if not block.is_unchanged():
            raise InputError(_OTHER_FIT)
        return block


@dataclass(frozen=True, eq=False)
class _Backtest:
    """The options of a block's fit."""

    deployed: EstimatorModel
    rows: Array  # of its fields in their source, by which a block's samples are known


class EstimatorBackend:
    """Fits copies of the estimator, and leaves the user's own object as it is."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def choose_device(self, request: str) -> str:
        return "cpu"

    def fit(self, training: Samples, options: Any, context: FitContext) -> Fit:
        """Take the scale from a copy that lacks the validation samples, and fit another on all."""
        if isinstance(options, _Backtest):
            rows = np.isin(options.rows, training.targets.rows)
            assert rows.sum() == len(training)
            return Fit(options.deployed.block(rows))
        fields, seed = context.scaling, context.seed
        recipe = unfitted(self.estimator, seed)
        lesson = Lesson.of(training, fields.varying)
        fitted, held = training.hold_out(_VALIDATION)
        trial = lesson.take(fitted).taught(unfitted(recipe, seed))
        validated = Completed.measured(trial, fields, training.take(held))
        regression = lesson.taught(unfitted(recipe, seed))
        completed = replace(validated, function=regression)
        inputs = probe_inputs(training.inputs, fields.spread.size)
        probes = Probes.take(completed.predict, inputs, fields, completed.error)
        as_passed = _outputs(self.estimator, inputs)
        model = EstimatorModel(
            regression.estimator, completed, probes, recipe, lesson, seed, as_passed
        )
        return Fit(
            model,
            validation=(held, validated),
            block_options=_Backtest(model, training.targets.rows),
            pretrained=_outputs(unfitted(recipe, seed), inputs).size > 0,
        )

    def restore(self, state: ModelState, layout: Layout, device: str) -> EstimatorModel:
        """Take the run's fitted estimator as it is. Fit a copy of the one that `fit` was given."""
        arrays, seed = state.arrays, state.config["seed"]
        lesson = restored(Lesson, "lesson", arrays)
        probes = restored(Probes, "probes", arrays)
        recipe = unfitted(self.estimator, seed)

        def around(regression: Regression) -> EstimatorModel:
            completed = Completed(regression, FieldScaling.from_arrays(arrays), arrays["error"])
            parts = (completed, probes, recipe, lesson, seed, arrays["as_passed"])
            return EstimatorModel(regression.estimator, *parts)

        if (model := around(Regression(self.estimator, lesson.varying))).is_unchanged():
            return model
        now, then = _outputs(self.estimator, probes.inputs), arrays["as_passed"]
        if now.size and not (now.shape == then.shape and np.allclose(now, then, equal_nan=True)):
            raise InputError(CHANGED)
        if not (model := around(lesson.taught(unfitted(recipe, seed)))).is_unchanged():
            raise InputError(_OTHER_FIT)
        return model


def _outputs(estimator: Any, inputs: Array) -> Array:
    """What it predicts as it stands, or nothing if it cannot."""
    try:
        return np.asarray(estimator.predict(inputs.reshape(len(inputs), -1).copy()), np.float64)
    except Exception:  # each library has its own for an estimator that is not fitted
        return np.empty(0)

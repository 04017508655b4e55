"""Windows and fields as the two tables that an estimator is fitted on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.errors import InputError
from uq_core.models.own.kinds import described
from uq_core.runtime.foreign import is_instance, numbers


@dataclass(frozen=True, eq=False)
class Regression:
    """A fitted estimator, from windows to (samples, points, channels)."""

    estimator: Any
    varying: Array  # (points, channels): the values that it predicts

    def __call__(self, inputs: Array) -> tuple[Array, None]:
        count = len(inputs)
        output = numbers(
            "The estimator's output", self.estimator.predict(inputs.reshape(count, -1))
        )
        if output.shape[:1] != (count,) or output.size != count * self.varying.sum():
            raise InputError(
                f"The estimator's predict() returns the shape {output.shape}, but must return "
                f"{(count, int(self.varying.sum()))}, like the y that it was fitted on."
            )
        fields = np.zeros((count, *self.varying.shape))
        fields[:, self.varying] = output.reshape(count, -1)
        return fields, None


@dataclass(frozen=True, eq=False)
class Lesson:
    """X has a window in each row, oldest step first. y has a column for each value that varies."""

    features: Array
    targets: Array
    varying: Array  # (points, channels)

    @classmethod
    def of(cls, samples: Samples, varying: Array) -> "Lesson":
        fields = samples.targets
        targets = np.concatenate([fields.read(batch)[:, varying] for batch in fields.batches()])
        return cls(samples.inputs.reshape(len(samples), -1), targets, varying)

    def take(self, rows: Array) -> "Lesson":
        return replace(self, features=self.features[rows], targets=self.targets[rows])

    def taught(self, estimator: Any) -> Regression:
        """Fit this estimator, on copies of the tables."""
        try:
            return Regression(self._fitted(estimator), self.varying)
        except (ValueError, TypeError) as error:
            raise InputError(
                f"{described(estimator)} cannot be fitted on X of shape {self.features.shape} and "
                f"y of shape {self.targets.shape}, which are real numbers: {error}"
            ) from error

    def _fitted(self, estimator: Any) -> Any:
        # The order in memory bears on rounding, and so on whether a later fit gives the same model.
        features, targets = (
            np.array(t, np.float64, order="C") for t in (self.features, self.targets)
        )
        if targets.shape[1] == 1 and is_instance(estimator, "sklearn.base", "BaseEstimator"):
            estimator.fit(features, targets[:, 0])
            return estimator
        try:
            estimator.fit(features, targets)
            return estimator
        except ValueError:
            if not is_instance(estimator, "sklearn.base", "BaseEstimator"):
                raise
        from sklearn.multioutput import MultiOutputRegressor  # for those that take one column

        return MultiOutputRegressor(estimator).fit(features, targets)

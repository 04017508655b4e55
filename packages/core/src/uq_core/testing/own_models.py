"""Those checks of a backend that apply to a user's own model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from uq_core.arrays import Array, evenly
from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.errors import InputError
from uq_core.options import Options
from uq_core.plugins.registry import discover
from uq_core.plugins.specs import ModelSpec
from uq_core.runtime.progress import Progress
from uq_core.testing import backends
from uq_core.testing.check import CannotCheck, Check
from uq_core.testing.toy_data import TEST
from uq_core.workflows.preparation import Prepared, prepare
from uq_core.workflows.settings import Plan, make_plan

_ON_ANY_DATA = (
    backends.predicts_a_finite_mean_and_scale,
    backends.leaves_its_data_unchanged,
    backends.batch_and_order_do_not_matter,
    backends.same_seed_gives_the_same_model,
    backends.state_survives_saving,
)
# An estimator gets physical units, so how it copes with their sizes is left to its own scaling.
_ON_TOY_DATA = (
    backends.beats_the_training_mean,
    backends.learns_every_declared_layout,
    backends.handles_constant_and_nan_points,
    backends.takes_float64,
)


@dataclass(eq=False)
class _UsersData:
    """Stands in for `ToyData`. The training part serves as the test too."""

    plan: Plan

    @cached_property
    def _training(self) -> Samples:
        try:
            data = prepare(self.plan, Progress())
        except InputError as error:
            raise CannotCheck(str(error)) from error
        assert isinstance(data, Prepared)  # a network refuses a model
        return data.train

    def draw(self) -> tuple[Samples, Array, Array]:
        kept = self._training
        fields = Fields.from_array(kept.targets.read().copy())
        training = replace(kept, inputs=kept.inputs.copy(), targets=fields)
        some = evenly(len(training), TEST)
        return training, training.inputs[some], fields.read(some)


class _UsersBench(backends.Bench):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan.backend, Options, plan.settings.backend)
        self._data = _UsersData(plan)

    def data(self, **changes: Any) -> Any:
        return self._data


def model_checks(model: Any, data: Any, options: Mapping[str, Any] | None) -> list[Check]:
    """On the user's data. An estimator that comes with none learns the toy problems instead."""
    spec = discover().backend_for(model)
    assert isinstance(spec, ModelSpec)
    bench: backends.Bench
    if data is not None:
        bench = _UsersBench(
            make_plan({"backend": model, "case": "files", "data": data, "options": options})
        )
    elif spec.trained:
        raise InputError(
            "A trained model is checked on data of its own kind. Add --data, with any --set that "
            "the case `files` needs."
        )
    else:
        bench = backends.Bench(spec, Options, model)
    functions = (*_ON_ANY_DATA, *(_ON_TOY_DATA if data is None else ()))
    return [Check(f"model {spec.name}", f.__name__, partial(f, bench)) for f in functions]

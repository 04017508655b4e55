"""The list of wrappers, and a run's predictor as fitted, saved and restored from that list."""

from collections.abc import Iterable
from dataclasses import replace
from typing import cast

from uq_core.data.layout import Layout
from uq_core.errors import InputError
from uq_core.models.committee import Committee
from uq_core.predictors.base import Learnt, Lessons, TaskPredictor, Wrapper
from uq_core.predictors.bounded import Bounded
from uq_core.predictors.corrected import Corrected
from uq_core.predictors.crossed import Crossed
from uq_core.predictors.filled import Filled
from uq_core.predictors.transforms import LoadTransform, LogTransform, Transform
from uq_core.predictors.widths import Widths
from uq_core.protocols import ModelState, Predictor

# Each list runs from the inside out. A transform comes between the two, and `Filled` after both.
ON_THE_MODELS_SCALE: list[type[Wrapper]] = [Widths]
IN_PHYSICAL_UNITS: list[type[Wrapper]] = [Bounded]
# These are fitted elsewhere: before the model is, with its folds, or by `uq adapt`.
_GIVEN: list[type[Wrapper]] = [LogTransform, LoadTransform, Filled, Corrected, Crossed]


def wrapped(model: Predictor, lessons: Lessons, transform: Transform | None) -> TaskPredictor:
    """Put each wrapper that this run has a use for around the model."""
    if transform is None:
        inner = _fitted(ON_THE_MODELS_SCALE, Learnt(model), lessons)
    else:
        inner = _fitted(ON_THE_MODELS_SCALE, Learnt(model), transform.lessons(lessons))
        inner = replace(transform, inner=inner)
    inner = _fitted(IN_PHYSICAL_UNITS, inner, lessons)
    return Crossed(inner=inner) if isinstance(model, Committee) else inner


def _fitted(kinds: list[type[Wrapper]], inner: TaskPredictor, lessons: Lessons) -> TaskPredictor:
    for kind in kinds:
        inner = kind.fit(inner, lessons) or inner
    return inner


def states_of(predictor: Filled) -> list[tuple[str, ModelState]]:
    """The name and the state of each wrapper, from the inside out."""
    wrappers = (layer for layer in predictor.layers() if isinstance(layer, Wrapper))
    return [(type(wrapper).__name__, wrapper.state()) for wrapper in wrappers]


def rebuilt(model: Predictor, states: Iterable[tuple[str, ModelState]], layout: Layout) -> Filled:
    """Undo `states_of`. A file names only a wrapper of the list, so it can run no other code."""
    kinds = {kind.__name__: kind for kind in ON_THE_MODELS_SCALE + IN_PHYSICAL_UNITS + _GIVEN}
    predictor: TaskPredictor = Learnt(model)
    for name, state in states:
        if name not in kinds:
            raise InputError(
                f"The run uses the wrapper `{name}`, which this release lacks. Open it with the "
                "release that wrote it, or a later one."
            )
        predictor = kinds[name].restore(state, predictor, layout)
    return cast(Filled, predictor)

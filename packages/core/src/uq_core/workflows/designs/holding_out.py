"""Which designs each model must not see, and what it then makes of them."""

from dataclasses import dataclass, replace

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.designs.trial import Trial
from uq_core.data.designs import Study
from uq_core.data.splits import folds_in_turn
from uq_core.models.shapes.encoder import Encoder
from uq_core.runtime.progress import Progress
from uq_core.sensor.designs.design_run import PARAMETERS
from uq_core.sensor.designs.surrogates import (
    Surrogate,
    only,
    volumes_of,
)
from uq_core.workflows.designs.evidence import Evidence, Example
from uq_core.workflows.sample_selection import one_of_each_group


@dataclass(frozen=True, eq=False)
class Parts:
    """Numbers of designs."""

    fitted: list[Array]  # for each model
    calibration: list[Array]  # likewise
    test: Array

    @classmethod
    def of(cls, study: Study) -> "Parts":
        """Suggested designs only ever train, and a group is scored by one of its designs."""
        split = study.split
        groups = study.groups
        if not split.crossed:
            calibration, test = (
                one_of_each_group(own, groups) for own in (split.calibration, split.test)
            )
            return cls([np.r_[split.train, study.suggested]], [calibration], test)
        everything = np.r_[split.train, split.calibration, split.test]
        folds = folds_in_turn(groups[everything])
        return cls(
            [np.r_[everything[fold.fitted], study.suggested] for fold in folds],
            [one_of_each_group(everything[fold.held], groups) for fold in folds],
            everything[:0],
        )


def tried(
    study: Study,
    parts: Parts,
    encoder: Encoder,
    surrogates: dict[str, Surrogate],
    progress: Progress,
) -> Evidence:
    """Predict each design that is held out, at all of its points."""
    held = [(fold, at) for fold, rows in enumerate(parts.calibration) for at in rows]
    calibrating = len(held)
    held += [(0, at) for at in parts.test]

    def example(name: str, fold: int, at: int) -> Example:
        view = encoder.view(study.designs[at]())
        mean, scale = only(surrogates[name], fold).predict(view)
        return Example.of(view.design, mean[0], scale[0])

    trials: dict[str, list[Trial]] = {name: [] for name in surrogates}
    with progress.task("Calibrating", len(held)) as advance:
        for fold, at in held:
            view = encoder.view(design := study.designs[at]())
            assert design.values is not None
            truth = design.values[design.inside]
            volumes = volumes_of(design.geometry, design.inside)
            for name, surrogate in surrogates.items():
                mean, scale = only(surrogate, fold).predict(view)
                assumed = volumes_of(study.layout.geometry) if name == PARAMETERS else volumes
                trials[name].append(Trial.of(fold, truth, mean[0], scale[0], volumes, assumed))
            advance(1)
    evidence = Evidence(trials, calibrating, [])
    tested = held[calibrating:] or held
    examples = [(at, example(evidence.best, *tested[at])) for at in evidence.shown()]
    return replace(evidence, examples=examples)

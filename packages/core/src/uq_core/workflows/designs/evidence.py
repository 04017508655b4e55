"""What a study's run keeps so that it can be calibrated again without its meshes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.designs.trial import Trial
from uq_core.data.designs import Design
from uq_core.data.geometry import Geometry, Quantity
from uq_core.errors import InputError
from uq_core.evaluation.design_test import relative_errors
from uq_core.runtime.files import prefixed, save_arrays, unprefixed
from uq_core.sensor.storage import stored_arrays as stored
from uq_core.sensor.storage.manifest import INPUTS, read_manifest


@dataclass(frozen=True, eq=False)
class Example:
    """A design that the report draws."""

    name: str
    geometry: Geometry
    fields: Array  # (3, points, channels): the truth, the mean and the scale; NaN outside

    @classmethod
    def of(cls, design: Design, mean: Array, scale: Array) -> "Example":
        assert design.values is not None
        fields = np.full((3, *design.values.shape), np.nan)
        fields[:, design.inside] = design.values[design.inside], mean, scale
        return cls(design.name, design.geometry, fields)


@dataclass(frozen=True, eq=False)
class Evidence:
    trials: dict[str, list[Trial]]  # of each surrogate: those that calibrate, then any that test
    calibrating: int
    examples: list[tuple[int, Example]]  # each after its number among the designs that are tested

    def parts(self, surrogate: str) -> tuple[Sequence[Trial], Sequence[Trial]]:
        """The trials that calibrate, and those that test."""
        trials = self.trials[surrogate]
        return trials[: self.calibrating], trials[self.calibrating :]

    @property
    def best(self) -> str:
        """The surrogate with the least error. The test has no say in it."""
        return min(self.trials, key=lambda name: relative_errors(self.parts(name)[0]).mean())

    def shown(self) -> list[int]:
        """The best, the middle and the worst of the designs that are tested."""
        calibration, test = self.parts(self.best)
        order = np.argsort(relative_errors(test or calibration))
        return order[[0, len(order) // 2, -1]].tolist()

    def write(self, folder: Path) -> None:
        arrays: dict[str, Array] = {}
        for name, trials in self.trials.items():
            for at, trial in enumerate(trials):
                arrays |= prefixed(f"{name}.{at}", trial)
        examples = []
        for at, example in self.examples:
            own = stored.geometry_arrays(example.geometry) | {"fields": example.fields}
            arrays |= prefixed(f"example.{at}", own)
            axes = [axis.name for axis in example.geometry.axes]
            examples.append([at, example.name, example.geometry.kind, axes])
        counts = {name: len(trials) for name, trials in self.trials.items()}
        header = {"trials": counts, "calibrating": self.calibrating, "examples": examples}
        save_arrays(folder / INPUTS, arrays, header)

    @classmethod
    def read(cls, folder: Path) -> "Evidence":
        manifest = read_manifest(folder)
        if INPUTS not in manifest.files:
            raise InputError(
                f"{folder} was saved with --slim, so it cannot be calibrated again. Run again."
            )
        arrays, header = stored.load(folder, manifest, INPUTS)
        trials = {
            name: [Trial(**unprefixed(f"{name}.{at}", arrays)) for at in range(count)]
            for name, count in header["trials"].items()
        }
        examples = []
        for at, name, kind, axes in header["examples"]:
            own = unprefixed(f"example.{at}", arrays)
            geometry = stored.geometry_from(kind, tuple(map(Quantity, axes)), own)
            examples.append((at, Example(name, geometry, own["fields"])))
        return cls(trials, header["calibrating"], examples)

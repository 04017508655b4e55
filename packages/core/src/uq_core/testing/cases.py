"""Checks of a case. Each public function is one."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise, product
from pathlib import Path
from unittest.mock import patch

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Dataset, Samples
from uq_core.data.layout import InputFields
from uq_core.errors import InputError
from uq_core.options import Options
from uq_core.plugins.registry import implementation
from uq_core.plugins.specs import CaseSpec
from uq_core.protocols import CaseContext
from uq_core.testing.check import CannotCheck, require


@dataclass(eq=False)
class Loader:
    """Loads the data once, however many checks look at it."""

    spec: CaseSpec
    options: Callable[[], Options]
    data: Path | None

    @cached_property
    def dataset(self) -> Dataset:
        return self.load()

    @property
    def parts(self) -> dict[str, Array]:
        return vars(self.dataset.split)

    def load(self) -> Dataset:
        load = implementation(self.spec.implementation)
        options = self.options()
        try:
            found = load(options, CaseContext(self.data))
        except InputError as error:
            if self.spec.takes_data:
                raise CannotCheck(str(error)) from error
            raise
        if not isinstance(found, Dataset):
            raise CannotCheck("These checks are of samples, and a network has none.")
        return found


def spec_agrees_with_the_data(loader: Loader) -> None:
    spec = loader.spec
    layout = loader.dataset.samples.layout
    for name, declared, found in (
        ("inputs", spec.inputs, layout.inputs.kind),
        ("geometry", spec.geometry, layout.geometry.kind),
    ):
        require(declared in (None, found), f"The spec has {name}='{declared}', the data '{found}'.")
    require(0 < spec.alpha < 1, f"The spec has alpha={spec.alpha}, which is not between 0 and 1.")
    require(loader.dataset.source.description, "The source has no description for the report.")


def arrays_agree_with_the_layout(loader: Loader) -> None:
    samples = loader.dataset.samples
    count = len(samples)
    layout = samples.layout
    geometry = layout.geometry
    for name, array, shape in (
        ("inputs", samples.inputs, (count, *layout.inputs.shape)),
        ("targets", samples.targets, (count, geometry.points, len(layout.channels))),
        ("times", samples.times, (count,)),
        ("groups", samples.groups, (count,)),
        ("coordinates", geometry.coordinates, (geometry.points, len(geometry.axes))),
        ("weights", geometry.weights, (geometry.points,)),
    ):
        found = shape if array is None else array.shape
        require(found == shape, f"The {name} have shape {found}, but the layout implies {shape}.")
    if isinstance(layout.inputs, InputFields):
        require(
            layout.inputs.grid_shape == geometry.shape,
            f"Input fields have shape {layout.inputs.grid_shape}, the geometry {geometry.shape}.",
        )
    for quantities in (layout.inputs.channels, layout.channels, geometry.axes):
        names = [quantity.name for quantity in quantities]
        require(len(set(names)) == len(names), f"The names {names} are not all different.")


def values_are_usable(loader: Loader) -> None:
    samples = loader.dataset.samples
    require(not np.isinf(samples.inputs).any(), "The inputs hold infinity.")
    if isinstance(samples.layout.inputs, InputFields):
        require(not np.isnan(samples.inputs).any(), "Input fields hold NaN; only histories may.")
    if samples.layout.inputs.logarithmic:
        positive = (samples.inputs > 0).all()
        require(positive, "The inputs are declared logarithmic, but are not all positive.")
    geometry = samples.layout.geometry
    require(np.isfinite(geometry.coordinates).all(), "The coordinates are not finite.")
    areas = np.ones(1) if geometry.weights is None else geometry.weights
    require(np.isfinite(areas).all() and areas.min() >= 0, "Weights are negative or not finite.")
    for batch in samples.targets.batches():
        fields = samples.targets.read(batch)
        require(not np.isinf(fields).any(), "A field holds infinity; NaN marks a gap.")
        require(not np.isnan(fields).all(axis=(1, 2)).any(), "A field is NaN everywhere.")


def splits_are_disjoint(loader: Loader) -> None:
    count = len(loader.dataset.samples)
    for name, rows in loader.parts.items():
        require(len(rows) > 0, f"The {name} split is empty.")
        require(
            rows.dtype.kind in "iu" and rows.min() >= 0 and rows.max() < count,
            f"The {name} split must hold sample numbers from 0 to {count - 1}.",
        )
    rows = np.concatenate(list(loader.parts.values()))
    repeats = len(rows) - len(np.unique(rows))
    require(not repeats, f"{repeats} sample numbers are in the splits more than once.")


def splits_do_not_leak(loader: Loader) -> None:
    samples = loader.dataset.samples
    parts = loader.parts
    # Repeats in a user's own files are no fault of the case, and a run leaves them out.
    keys = {"samples": _digests(samples)} if loader.data is None else {}
    if samples.groups is not None:
        keys["groups"] = samples.groups
    for (first, second), what in product(combinations(parts, 2), keys):
        shared = np.intersect1d(keys[what][parts[first]], keys[what][parts[second]])
        require(not len(shared), f"{len(shared)} {what} are in both {first} and {second}.")
    if samples.times is None:
        return
    for (first, early), (second, late) in pairwise(parts.items()):
        times = samples.times[np.concatenate([early, late])]
        require(
            (times[1:] >= times[:-1]).all(),
            f"The samples have times, so {first} and then {second} must be in time order.",
        )
        require(
            not _windows_overlap(samples, early[-1], late[0]),
            f"The last {first} window and the first {second} window share readings. Split the "
            "record before cutting windows, as uq_core.data.series.windowed does.",
        )


def lazy_reads_agree(loader: Loader) -> None:
    targets = loader.dataset.samples.targets
    count = min(len(targets), 8)
    whole = targets.read(slice(count)).copy()
    shape = (count, *targets.shape[1:])
    require(whole.shape == shape, f"Reading {count} fields gives {whole.shape}, not {shape}.")
    rows = np.array([count - 1, 0, count // 2])
    points = slice(targets.points // 3, targets.points // 2 + 1)
    size = np.nanmax(np.abs(whole), axis=(0, 1))
    for how, read, expected in (
        ("again", targets.read(slice(count)), whole),
        ("one sample", targets.read(rows[:1]), whole[rows[:1]]),
        ("samples out of order", targets.take(rows).read(), whole[rows]),
        ("a slice of points", targets.read(slice(count), points), whole[:, points]),
    ):
        require(
            read.shape == expected.shape
            and np.allclose(read, expected, rtol=0, atol=1e-6 * size, equal_nan=True),
            f"Reading {how} gives other values than the first read of whole fields.",
        )


def loads_the_same_data_twice(loader: Loader) -> None:
    expected = _digests(loader.dataset.samples)
    # With an empty cache, or a simulation would only be compared with its own saved result.
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, UQ_CACHE_DIR=folder):
        second = loader.load()
        same = np.array_equal(_digests(second.samples), expected)
    require(
        same,
        "A second load gives other samples. Seed everything from an option, and rename the cache "
        "when the solver changes.",
    )
    for name, rows in loader.parts.items():
        same = np.array_equal(rows, getattr(second.split, name))
        require(same, f"A second load gives another {name} split.")


def _digests(samples: Samples) -> Array:
    fields = (field for batch in samples.targets.batches() for field in samples.targets.read(batch))
    pairs = zip(samples.inputs, fields, strict=True)
    return np.array([hashlib.sha256(x.tobytes() + y.tobytes()).hexdigest() for x, y in pairs])


def _windows_overlap(samples: Samples, earlier: int, later: int) -> bool:
    """Both tests are needed: steps can be skipped, and a steady sensor repeats its readings."""
    times = samples.times
    if times is None or samples.layout.inputs.step is None:
        return False
    first, second = samples.inputs[[earlier, later]]
    spacings = np.diff(np.unique(times))
    if len(spacings) and times[later] - times[earlier] >= len(first) * spacings.min():
        return False
    return any(np.array_equal(first[k:], second[:-k], equal_nan=True) for k in range(1, len(first)))

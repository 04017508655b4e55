"""The part of a run folder that calibrating again needs, and that a slim run leaves out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.fields import Factors, Fields
from uq_core.data.layout import Layout
from uq_core.errors import InputError
from uq_core.models.committee import members_of
from uq_core.protocols import BlockKeeper, Model, ModelState, Predictor
from uq_core.runtime.files import prefixed, save_arrays, unprefixed
from uq_core.sensor.calibrating.held_out import HeldOut, as_numbers
from uq_core.sensor.run import Trained
from uq_core.sensor.storage import stored_arrays as stored
from uq_core.sensor.storage.manifest import (
    BASELINE,
    BLOCK_MODELS,
    INPUTS,
    TRUTHS,
    read_manifest,
    verified,
)
from uq_core.sensor.storage.run_folder import restore

_LABELS = ("inputs", "groups", "repeats")


def write_samples(
    folder: Path, trained: Trained, held: HeldOut, test: Samples, baseline: Sequence[Predictor]
) -> None:
    """`baseline` is the deployed linear model, and then its model for each block, if any."""

    def states(models: Sequence[Predictor]) -> list[ModelState]:
        return [cast(Model, model).state() for model in models]

    if baseline:
        stored.save_states(folder / BASELINE, states(baseline), trained.record)
    arrays: dict[str, Array] = {"block_starts": held.starts}
    if len(held.starts):
        deployed = trained.predictor.model
        if isinstance(deployed, BlockKeeper):
            blocks = [deployed.block_state(model) for model in held.models]
        else:
            blocks = states(held.models)
        stored.save_states(folder / BLOCK_MODELS, blocks, trained.record)
    for part, samples in (("calibration", held.samples), ("test", test)):
        targets = samples.targets
        times = samples.times
        if targets.factors is None:
            targets.write_npy(folder / TRUTHS[part])
        else:
            own = replace(targets.factors, coefficients=targets.factors.coefficients[targets.rows])
            arrays |= prefixed(f"{part}.factors", own)
        arrays |= prefixed(part, {name: getattr(samples, name) for name in _LABELS})
        if times is not None:
            name = "microseconds" if times.dtype.kind == "M" else "times"
            arrays[f"{part}.{name}"] = as_numbers(times)
    save_arrays(folder / INPUTS, arrays, stored.label(trained.record))


def read_samples(folder: Path, layout: Layout, part: str) -> Samples:
    """Open the stored calibration or test samples."""
    manifest = read_manifest(folder)
    if INPUTS not in manifest.files:
        raise InputError(
            "The run was saved with --slim, so it lacks the calibration samples. "
            "Run again without --slim to be able to recalibrate or adapt it."
        )
    arrays = unprefixed(part, stored.load(folder, manifest, INPUTS)[0])
    dates = arrays.get("microseconds")
    factors = unprefixed("factors", arrays)
    times = arrays.get("times") if dates is None else dates.view("datetime64[us]")
    if factors:
        truths = Fields.from_factors(Factors(**factors), np.dtype(manifest.model.dtype))
    else:
        truths = Fields.from_npy(verified(folder, manifest, TRUTHS[part]).resolve())
    return Samples(
        layout, arrays["inputs"], truths, times, arrays.get("groups"), arrays.get("repeats")
    )


def read_held_out(folder: Path, trained: Trained, device: str) -> HeldOut:
    """Open the calibration samples, with the models that have not seen them."""
    samples = read_samples(folder, trained.layout, "calibration")
    manifest = read_manifest(folder)
    deployed = trained.predictor.model
    if BLOCK_MODELS not in manifest.files:
        return HeldOut(samples, members_of(deployed))
    states = stored.load_states(folder, manifest, BLOCK_MODELS)
    if isinstance(deployed, BlockKeeper):
        models = tuple(map(deployed.restore_block, states))
    else:
        models = tuple(restore(trained.record.backend, states, trained.layout, device))
    return HeldOut(samples, models, stored.load(folder, manifest, INPUTS)[0]["block_starts"])


def read_baseline(folder: Path, layout: Layout) -> list[Model]:
    states = stored.load_states(folder, read_manifest(folder), BASELINE)
    return restore("pod", states, layout, "cpu")

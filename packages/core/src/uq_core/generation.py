"""Simulated data sets: solved in parallel, cached, and resumed after an interruption."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import joblib
import numpy as np
from filelock import FileLock
from pydantic import Field
from safetensors import SafetensorError

from uq_core.arrays import Array, blocks
from uq_core.data.dataset import Dataset, Samples, Source
from uq_core.data.fields import Fields
from uq_core.data.layout import Layout
from uq_core.data.splits import Shares, split_in_order
from uq_core.errors import SolverError
from uq_core.options import Options
from uq_core.protocols import CaseContext
from uq_core.storage.files import cache_folder, load_arrays, save_arrays, settings_key, staged

Solver: TypeAlias = Callable[[np.random.Generator], tuple[Array, Array]]
"""Draws one input and returns it with its (points, channels) field, or raises `SolverError`.

Worker processes receive it, so it is a module-level function or a `functools.partial` of one.
"""

CHUNK = 25
# Starting the workers costs more than solving this many samples of a quick preset.
_SERIAL_SAMPLES = 400


class GenerationOptions(Options):
    """The options that every simulated case has."""

    samples: int = Field(2000, ge=3, le=1_000_000, description="simulations in all")
    split: Shares = Field((70, 15, 15), description="training, calibration and test shares")
    data_seed: int = Field(0, ge=0, description="seed of the inputs; `--seed` leaves them alone")
    workers: int | None = Field(None, ge=1, le=1024, description="processes; all cores if unset")


def simulated_dataset(
    solver: Solver,
    layout: Layout,
    *,
    name: str,
    physics: Mapping[str, Any],
    description: str,
    options: GenerationOptions,
    context: CaseContext,
) -> Dataset:
    """Solve, or read from the cache, `options.samples` independent samples, and split them.

    `physics` names the cache: it holds, as JSON values, all that changes the solver's answer,
    including a revision number to raise when the solver itself changes.
    """
    split = split_in_order(options.samples, options.split)
    context.require_calibration(len(split.calibration))
    folder = cache_folder() / "data" / f"{name}-{settings_key([physics, options.data_seed])}"
    inputs, targets = _generate(solver, folder, options, context)
    samples = Samples(layout, inputs, Fields.from_array(targets))
    return Dataset(samples, split, Source(description, simulated=True))


def _generate(
    solver: Solver, folder: Path, options: GenerationOptions, context: CaseContext
) -> tuple[Array, Array]:
    folder.mkdir(parents=True, exist_ok=True)
    chunks = list(blocks(options.samples, CHUNK))
    pending = [chunk for chunk in chunks if _read_chunk(folder, chunk) is None]
    if pending:
        count = sum(chunk.stop - chunk.start for chunk in pending)
        workers = options.workers or (1 if count <= _SERIAL_SAMPLES else -1)
        solve = joblib.delayed(_solve_chunk)
        with context.progress.task("Simulating", options.samples) as advance:
            advance(options.samples - count)
            parallel = joblib.Parallel(workers, return_as="generator_unordered")
            for done in parallel(solve(solver, folder, at, options.data_seed) for at in pending):
                advance(done)

    joined: dict[str, Array] = {}
    for chunk in chunks:
        arrays = _read_chunk(folder, chunk)
        if arrays is None:
            raise FileNotFoundError(f"{folder} was emptied while it was in use. Run again.")
        for name, values in arrays.items():
            if name not in joined:
                joined[name] = np.empty((options.samples, *values.shape[1:]), values.dtype)
            joined[name][chunk] = values
    return joined["inputs"], joined["targets"]


def _chunk_path(folder: Path, chunk: slice) -> Path:
    return folder / f"{chunk.start:07d}.safetensors"


def _read_chunk(folder: Path, chunk: slice) -> dict[str, Array] | None:
    """Return the chunk's samples, or None if it is absent, damaged or too short."""
    try:
        arrays, _ = load_arrays(_chunk_path(folder, chunk))
    except (FileNotFoundError, SafetensorError):
        return None
    count = chunk.stop - chunk.start
    if len(arrays["inputs"]) < count:
        return None
    return {name: values[:count] for name, values in arrays.items()}


def _solve_chunk(solver: Solver, folder: Path, chunk: slice, seed: int) -> int:
    path = _chunk_path(folder, chunk)
    # The lock dies with its process. A second run waits here, then finds the chunk done.
    with FileLock(path.with_suffix(".lock")):
        if _read_chunk(folder, chunk) is None:
            pairs = [_solve(solver, seed, index) for index in range(chunk.start, chunk.stop)]
            inputs, targets = map(np.stack, zip(*pairs, strict=True))
            with staged(path) as draft:
                save_arrays(draft, {"inputs": inputs, "targets": targets}, {"simulated": True})
    return chunk.stop - chunk.start


def _solve(solver: Solver, seed: int, index: int) -> tuple[Array, Array]:
    try:
        inputs, field = solver(np.random.default_rng([seed, index]))
        if not (np.isfinite(inputs).all() and np.isfinite(field).all()):
            raise SolverError("the solution is not finite")
    except SolverError as error:
        raise SolverError(
            f"Sample {index} of data_seed={seed} could not be solved: {str(error).rstrip('.')}. "
            "Solved samples are kept. Change the case's settings, or use another data_seed."
        ) from error
    return inputs, field

"""Simulated data sets: solved in parallel, cached, and resumed after an interruption."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import joblib
import numpy as np
from filelock import FileLock
from pydantic import Field

from uq_core.arrays import Array, blocks
from uq_core.data.dataset import Dataset, Samples, Source
from uq_core.data.fields import Fields
from uq_core.data.layout import Layout
from uq_core.data.splits import Shares, split_in_order
from uq_core.errors import InputError, SolverError
from uq_core.options import Options
from uq_core.plugins.registry import install_command
from uq_core.protocols import CaseContext
from uq_core.runtime.checkpoint import Checkpoint
from uq_core.runtime.disk_arrays import Scratch, scratch
from uq_core.runtime.drafts import remove_abandoned_drafts, staged
from uq_core.runtime.files import cache_folder, save_arrays, settings_key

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
    # The address is not an option: a scheduler can run code here, and options may come from a file.
    dask: bool = Field(False, description="solve on the cluster at DASK_SCHEDULER_ADDRESS")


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
) -> tuple[Array, Scratch]:
    folder.mkdir(parents=True, exist_ok=True)
    remove_abandoned_drafts(folder)  # once, since the folder may hold many thousands of chunks
    chunks = list(blocks(options.samples, CHUNK))
    pending = [chunk for chunk in chunks if _read_chunk(folder, chunk) is None]
    if pending:
        count = sum(chunk.stop - chunk.start for chunk in pending)
        workers = options.workers or (1 if count <= _SERIAL_SAMPLES else -1)
        solve = _solve_on_cluster if options.dask else partial(_solve_here, workers)
        with context.progress.task("Simulating", options.samples) as advance:
            advance(options.samples - count)
            for chunk in solve(solver, folder, pending, options.data_seed):
                advance(chunk.stop - chunk.start)

    for chunk in chunks:
        arrays = _read_chunk(folder, chunk)
        if arrays is None:
            raise FileNotFoundError(f"{folder} was emptied while it was in use. Run again.")
        if chunk.start == 0:
            given, field = (arrays[name][0] for name in ("inputs", "targets"))
            inputs = np.empty((options.samples, *given.shape), given.dtype)
            targets = scratch((options.samples, *field.shape), field.dtype)
        inputs[chunk] = arrays["inputs"]
        targets[chunk] = arrays["targets"]
    return inputs, targets


def _solve_here(
    workers: int, solver: Solver, folder: Path, chunks: list[slice], seed: int
) -> Iterator[slice]:
    solve = joblib.delayed(_solve_once)
    parallel = joblib.Parallel(workers, return_as="generator_unordered")
    return parallel(solve(solver, folder, chunk, seed) for chunk in chunks)


def _solve_on_cluster(
    solver: Solver, folder: Path, chunks: list[slice], seed: int
) -> Iterator[slice]:
    """The workers send their results back, so they need not see the cache."""
    try:
        import dask
        from distributed import get_client
    except ModuleNotFoundError:
        raise InputError(f"dask=true needs Dask. Run {install_command('dask')}.") from None
    try:
        client = get_client(dask.config.get("scheduler-address", None))
    except ValueError as error:
        raise InputError(
            f"dask=true, but there is no cluster ({error}). Set DASK_SCHEDULER_ADDRESS, as in "
            "tcp://host:8786, or open a Client first."
        ) from None
    solve = joblib.delayed(_solve_chunk)
    with joblib.parallel_config(backend="dask", client=client) as config:
        # While a cluster has only one thread, joblib would solve everything in this process.
        config["backend"].effective_n_jobs = lambda _: 2
        # Each chunk is handed over at once, so that workers which join later find work.
        parallel = joblib.Parallel(
            -1, return_as="generator_unordered", batch_size=1, pre_dispatch="all"
        )
        for chunk, arrays in parallel(solve(solver, chunk, seed) for chunk in chunks):
            _write_chunk(folder, chunk, arrays)
            yield chunk


def _chunk_path(folder: Path, chunk: slice) -> Path:
    return folder / f"{chunk.start:07d}.safetensors"


def _read_chunk(folder: Path, chunk: slice) -> dict[str, Array] | None:
    """Return the chunk's samples, or None if it is absent, damaged or too short."""
    arrays, _ = Checkpoint(_chunk_path(folder, chunk)).load() or ({}, {})
    count = chunk.stop - chunk.start
    if not arrays or len(arrays["inputs"]) < count:
        return None
    return {name: values[:count] for name, values in arrays.items()}


def _write_chunk(folder: Path, chunk: slice, arrays: dict[str, Array]) -> None:
    with staged(_chunk_path(folder, chunk), tidy=False) as draft:
        save_arrays(draft, arrays, {"simulated": True})


def _solve_once(solver: Solver, folder: Path, chunk: slice, seed: int) -> slice:
    # The lock dies with its process. A second run waits here, then finds the chunk done.
    with FileLock(_chunk_path(folder, chunk).with_suffix(".lock")):
        if _read_chunk(folder, chunk) is None:
            _write_chunk(folder, *_solve_chunk(solver, chunk, seed))
    return chunk


def _solve_chunk(solver: Solver, chunk: slice, seed: int) -> tuple[slice, dict[str, Array]]:
    pairs = [_solve(solver, seed, index) for index in range(chunk.start, chunk.stop)]
    inputs, targets = map(np.stack, zip(*pairs, strict=True))
    return chunk, {"inputs": inputs, "targets": targets}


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

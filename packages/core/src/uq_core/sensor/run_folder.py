"""The run folder: a virtual sensor that can be moved, and holds no pickle."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError

from uq_core.arrays import Array
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.score import Score
from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.data.layout import Layout
from uq_core.errors import InputError
from uq_core.inputs.checking import InputCheck
from uq_core.inputs.ranges import InputRanges
from uq_core.inputs.relations import Relations
from uq_core.inputs.tolerances import Tolerances
from uq_core.models.pod import PodBackend
from uq_core.plugins.registry import Registry, implementation
from uq_core.protocols import Backend, Model, ModelState
from uq_core.runtime.files import file_hash, load_arrays, save_arrays, settings_key
from uq_core.sensor.calibrated import Estimator
from uq_core.sensor.geometry_arrays import geometry_arrays, geometry_from
from uq_core.sensor.manifest import (
    BASELINE,
    CALIBRATION,
    INPUTS,
    MANIFEST,
    METRICS,
    REPORT,
    SETUP,
    TRUTHS,
    WEIGHTS,
    Manifest,
    ModelRecord,
    damaged,
    read_manifest,
    verified,
    write_json,
)
from uq_core.sensor.run import Run, Trained

_OPERATION = ("theta", "delay", "risk", "alarm_rate")
_CHECKS = {"ranges": InputRanges, "relations": Relations, "tolerances": Tolerances}


def write_run(folder: Path, run: Run, metrics: dict[str, Any], report: str) -> None:
    """Write the model and its results, and then the manifest of all that is in the folder."""
    trained, record, estimator = run.trained, run.trained.record, run.trained.estimator
    label = _label(record)
    _save_state(folder / WEIGHTS, estimator.model.state(), label)
    setup = geometry_arrays(trained.layout.geometry) | {"training_mean": trained.training_mean}
    setup |= _prefixed("scoring", estimator.score)
    for part in _CHECKS:
        setup |= _prefixed(part, getattr(estimator.check, part))
    save_arrays(folder / SETUP, setup, label)
    arrays, header = run.calibration.stored()
    header |= {name: getattr(run, name) for name in ("guarantee", *_OPERATION)}
    header |= {"weights": file_hash(folder / WEIGHTS), "setup": _setup_key(folder, record)}
    save_arrays(folder / CALIBRATION, arrays, header)
    write_json(folder / METRICS, metrics)
    (folder / REPORT).write_text(report, encoding="utf-8")
    files = {path.name: file_hash(path) for path in sorted(folder.iterdir())}
    manifest = Manifest(model=record, history=trained.history, calibration=header, files=files)
    write_json(folder / MANIFEST, manifest.model_dump(mode="json"))


def read_run(folder: Path, registry: Registry, device: str) -> Run:
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"device is '{device}', but must be auto, cpu or cuda.")
    manifest = read_manifest(folder)
    record = manifest.model
    arrays, header = _load(verified(folder, manifest, CALIBRATION))
    if (folder / WEIGHTS).is_file() and file_hash(folder / WEIGHTS) != header["weights"]:
        raise damaged(folder, f"{WEIGHTS} does not match the calibration, so no band would hold")
    setup, _ = _load(verified(folder, manifest, SETUP))
    if _setup_key(folder, record) != header["setup"]:
        raise damaged(folder, f"the model in {MANIFEST} does not match the calibration")
    state = _load_state(verified(folder, manifest, WEIGHTS))

    geometry = geometry_from(record.geometry, record.axes, setup)
    layout = Layout(record.inputs, geometry, record.channels)
    backend: Backend = implementation(registry.backend(record.backend).implementation)()
    checks = {part: kind(**_unprefixed(part, setup)) for part, kind in _CHECKS.items()}
    estimator = Estimator(
        backend.restore(state, layout, backend.choose_device(device)),
        InputCheck(record.inputs, **checks),
        Score(**_unprefixed("scoring", setup)),
    )
    return Run(
        Trained(record, manifest.history, layout, estimator, setup["training_mean"]),
        Calibration.restore(arrays, header, estimator.score),
        *(header[name] for name in _OPERATION),
    )


def read_samples(folder: Path, layout: Layout, part: str) -> Samples:
    """Open the stored calibration or test samples."""
    manifest = read_manifest(folder)
    if INPUTS not in manifest.files:
        raise InputError(
            "The run was saved with --slim, so it lacks the calibration samples. "
            "Run again without --slim to be able to recalibrate."
        )
    arrays, _ = _load(verified(folder, manifest, INPUTS))
    dates = arrays.get(f"{part}.microseconds")
    times = arrays.get(f"{part}.times") if dates is None else dates.view("datetime64[us]")
    truths = Fields.from_npy(verified(folder, manifest, TRUTHS[part]).resolve())
    return Samples(layout, arrays[f"{part}.inputs"], truths, times)


def read_baseline(folder: Path, layout: Layout) -> Model:
    state = _load_state(verified(folder, read_manifest(folder), BASELINE))
    return PodBackend().restore(state, layout, "cpu")


def write_samples(
    folder: Path, record: ModelRecord, parts: Mapping[str, Samples], baseline: Model
) -> None:
    """Write what recalibration needs: the calibration and test samples, and the baseline."""
    label = _label(record)
    _save_state(folder / BASELINE, baseline.state(), label)
    arrays = {}
    for part, samples in parts.items():
        samples.targets.write_npy(folder / TRUTHS[part])
        arrays[f"{part}.inputs"] = samples.inputs
        if samples.times is not None and samples.times.dtype.kind == "M":
            arrays[f"{part}.microseconds"] = samples.times.astype("datetime64[us]").view(np.int64)
        elif samples.times is not None:
            arrays[f"{part}.times"] = samples.times
    save_arrays(folder / INPUTS, arrays, label)


def _label(record: ModelRecord) -> dict[str, Any]:
    return {"source": record.source.description, "covers": record.source.covers}


def _setup_key(folder: Path, record: ModelRecord) -> str:
    # Defaults are left out, so that a later release can add fields and still open this run.
    described = record.model_dump(mode="json", exclude_defaults=True)
    return settings_key([file_hash(folder / SETUP), described])


def _load(path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
    try:
        return load_arrays(path)
    except SafetensorError as error:
        raise damaged(path.parent, f"{path.name} cannot be read ({error})") from None


def _save_state(path: Path, state: ModelState, label: dict[str, Any]) -> None:
    save_arrays(path, state.arrays, label | {"config": dict(state.config)})


def _load_state(path: Path) -> ModelState:
    arrays, header = _load(path)
    return ModelState(header["config"], arrays)


def _prefixed(prefix: str, record: Any) -> dict[str, Array]:
    return {f"{prefix}.{field.name}": getattr(record, field.name) for field in fields(record)}


def _unprefixed(prefix: str, arrays: dict[str, Array]) -> dict[str, Any]:
    start = f"{prefix}."
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}

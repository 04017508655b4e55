"""The run folder: a virtual sensor that can be moved, and holds no pickle."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError

from uq_core.arrays import Array
from uq_core.conformal.calibration import Calibration, Scoring
from uq_core.conformal.level import Level
from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.data.layout import Layout
from uq_core.errors import InputError
from uq_core.operation.issuing import Reference
from uq_core.plugins.registry import Registry, implementation
from uq_core.pod import PodBackend
from uq_core.protocols import Backend, ModelState
from uq_core.sensors.ranges import InputRanges
from uq_core.sensors.relations import Relations
from uq_core.sensors.review import Reviewer
from uq_core.sensors.tolerances import Tolerances
from uq_core.storage.files import file_hash, load_arrays, save_arrays, settings_key
from uq_core.storage.geometry import geometry_arrays, geometry_from
from uq_core.storage.manifest import (
    BASELINE,
    CALIBRATION,
    INPUTS,
    MANIFEST,
    METRICS,
    REPORT,
    SETUP,
    TRUTHS,
    WEIGHTS,
    History,
    Manifest,
    ModelRecord,
    damaged,
    read_manifest,
    verified,
    write_json,
)
from uq_core.trained import Evidence, Trained


@dataclass(frozen=True, eq=False)
class Run:
    trained: Trained
    reference: Reference  # for windows with every sensor
    history: History
    theta: float  # the drift tracker's starting state
    delay: int
    risk: float  # the expected loss that the calibrator promises
    alarm_rate: float

    @property
    def guarantee(self) -> str:
        trained = self.trained
        return self.reference.calibration.guarantee(
            ordered=trained.ordered, covers=trained.source.covers
        )


def write_run(
    folder: Path, run: Run, evidence: Evidence | None, metrics: dict[str, Any], report: str
) -> None:
    trained, calibration, layout = run.trained, run.reference.calibration, run.trained.layout
    label = {"source": trained.source.description, "covers": trained.source.covers}
    record = ModelRecord.model_validate(
        {
            "backend": trained.backend,
            "inputs": layout.inputs,
            "channels": layout.channels,
            "geometry": layout.geometry.kind,
            "axes": layout.geometry.axes,
            "dtype": trained.dtype.name,
            "ordered": trained.ordered,
            "source": trained.source,
        }
    )
    _save_state(folder / WEIGHTS, trained.model.state(), label)
    setup = geometry_arrays(layout.geometry) | {"training_mean": trained.training_mean}
    setup |= _prefixed("scoring", trained.scoring)
    for part in ("ranges", "relations", "tolerances"):
        setup |= _prefixed(part, getattr(trained.reviewer, part))
    save_arrays(folder / SETUP, setup, label)
    header = {
        "method": calibration.method,
        "level": asdict(calibration.level),
        "samples": calibration.samples,
        "promise": calibration.promise,
        "guarantee": run.guarantee,
        "theta": run.theta,
        "delay": run.delay,
        "risk": run.risk,
        "alarm_rate": run.alarm_rate,
        "weights": file_hash(folder / WEIGHTS),
        "setup": _setup_key(folder, record),
    }
    arrays = {"thresholds": calibration.thresholds, "input_scores": run.reference.input_scores}
    save_arrays(folder / CALIBRATION, arrays, header)
    if evidence is not None:
        _write_evidence(folder, evidence, label)
    write_json(folder / METRICS, metrics)
    (folder / REPORT).write_text(report, encoding="utf-8")
    files = {path.name: file_hash(path) for path in sorted(folder.iterdir())}
    manifest = Manifest(model=record, history=run.history, calibration=header, files=files)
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
    scoring = Scoring(**_unprefixed("scoring", setup))
    trained = Trained(
        record.backend,
        backend.restore(state, layout, backend.choose_device(device)),
        layout,
        record.source,
        record.ordered,
        np.dtype(record.dtype),
        Reviewer(
            record.inputs,
            InputRanges(**_unprefixed("ranges", setup)),
            Relations(**_unprefixed("relations", setup)),
            Tolerances(**_unprefixed("tolerances", setup)),
        ),
        scoring,
        setup["training_mean"],
    )
    level = Level(**header["level"])
    calibration = Calibration(
        header["method"], level, header["samples"], header["promise"], scoring, arrays["thresholds"]
    )
    service = [header[name] for name in ("theta", "delay", "risk", "alarm_rate")]
    return Run(trained, Reference(calibration, arrays["input_scores"]), manifest.history, *service)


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


def read_evidence(folder: Path, layout: Layout) -> Evidence:
    calibration, test = (read_samples(folder, layout, part) for part in TRUTHS)
    state = _load_state(verified(folder, read_manifest(folder), BASELINE))
    return Evidence(calibration, test, PodBackend().restore(state, layout, "cpu"))


def _write_evidence(folder: Path, evidence: Evidence, label: dict[str, Any]) -> None:
    _save_state(folder / BASELINE, evidence.baseline.state(), label)
    arrays = {}
    for part, samples in (("calibration", evidence.calibration), ("test", evidence.test)):
        samples.targets.write_npy(folder / TRUTHS[part])
        arrays[f"{part}.inputs"] = samples.inputs
        if samples.times is not None and samples.times.dtype.kind == "M":
            arrays[f"{part}.microseconds"] = samples.times.astype("datetime64[us]").view(np.int64)
        elif samples.times is not None:
            arrays[f"{part}.times"] = samples.times
    save_arrays(folder / INPUTS, arrays, label)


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

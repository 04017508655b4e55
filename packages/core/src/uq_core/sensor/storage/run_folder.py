"""The run folder: a virtual sensor that can be moved, and holds no pickle."""

from pathlib import Path
from typing import Any, cast

from uq_core.conformal.calibration import Calibration
from uq_core.conformal.score import Score
from uq_core.data.layout import Layout
from uq_core.errors import InputError
from uq_core.inputs.checking import InputCheck
from uq_core.inputs.cross_check import CrossCheck
from uq_core.inputs.filling import RelativeFilling
from uq_core.inputs.ranges import InputRanges
from uq_core.inputs.relations import Relations
from uq_core.inputs.tolerances import Tolerances
from uq_core.models.transform import LoadTransform, LogTransform
from uq_core.models.widths import WidthModel
from uq_core.plugins.registry import discover, implementation
from uq_core.protocols import Model, ModelState
from uq_core.runtime.files import file_hash, save_arrays, settings_key
from uq_core.sensor.calibrating.held_out import Estimator
from uq_core.sensor.calibrating.interpolation_error import InterpolationError
from uq_core.sensor.calibrating.own_points import OwnPoints
from uq_core.sensor.calibrating.safeguards import Safeguards
from uq_core.sensor.run import Run, Trained
from uq_core.sensor.storage import stored_arrays as stored
from uq_core.sensor.storage.geometry_arrays import geometry_arrays, geometry_from
from uq_core.sensor.storage.manifest import (
    CALIBRATION,
    MANIFEST,
    METRICS,
    REPORT,
    SETUP,
    WEIGHTS,
    Manifest,
    ModelRecord,
    damaged,
    read_manifest,
    write_json,
    write_manifest,
)
from uq_core.sensor.storage.migration import migrated

_OPERATION = ("theta", "delay", "risk", "alarm_rate", "by_share", "contradicted")
_CHECKS = {
    "ranges": InputRanges,
    "relations": Relations,
    "tolerances": Tolerances,
    "filling": RelativeFilling,
}
_SAFEGUARDS = {"own": OwnPoints, "interpolation": InterpolationError}


def write_run(folder: Path, run: Run, metrics: dict[str, Any], report: str) -> None:
    """Write the model and its results, and then the manifest of all that is in the folder."""
    trained, record, estimator = run.trained, run.trained.record, run.trained.estimator
    stored.save_states(folder / WEIGHTS, cast(Model, estimator.model).state(), (), record)
    parts = {part: getattr(estimator.check, part) for part in _CHECKS} | {
        "scoring": estimator.score,
        type(estimator.transform).__name__: estimator.transform,
        "widths": estimator.widths,
        "cross_check": trained.cross_check,
    }
    setup = geometry_arrays(trained.layout.geometry) | {"training_mean": trained.training_mean}
    for name, part in parts.items():
        setup |= stored.prefixed(name, part)
    save_arrays(folder / SETUP, setup, stored.label(record))
    arrays, header = run.calibration.stored()
    if run.undated is not None:
        undated, header["undated"] = run.undated.stored()
        arrays |= stored.prefixed("undated", undated)
    arrays |= stored.prefixed("safeguards", run.safeguards)
    for name in _SAFEGUARDS:
        arrays |= stored.prefixed(name, getattr(run.safeguards, name))
    arrays |= {} if run.widened is None else {"widened": run.widened}
    header |= {name: getattr(run, name) for name in _OPERATION} | {"guarantee": str(run.guarantee)}
    header |= {"weights": file_hash(folder / WEIGHTS), "setup": _setup_key(folder, record)}
    save_arrays(folder / CALIBRATION, arrays, header)
    write_json(folder / METRICS, metrics)
    (folder / REPORT).write_text(report, encoding="utf-8")
    files = {path.name: file_hash(path) for path in sorted(folder.iterdir())}
    manifest = Manifest(model=record, history=trained.history, calibration=header, files=files)
    write_manifest(folder, manifest)


def read_run(folder: Path, device: str) -> Run:
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"device is '{device}', but must be auto, cpu or cuda.")
    manifest = read_manifest(folder)
    record = manifest.model
    arrays, header = stored.load(folder, manifest, CALIBRATION)
    if (folder / WEIGHTS).is_file() and file_hash(folder / WEIGHTS) != header["weights"]:
        raise damaged(folder, f"{WEIGHTS} does not match the calibration, so no band would hold")
    setup, _ = stored.load(folder, manifest, SETUP)
    if _setup_key(folder, record) != header["setup"] or manifest.calibration != header:
        raise damaged(folder, f"the model in {MANIFEST} does not match the calibration")
    inputs, setup, header = migrated(manifest, setup, header)

    def part(name: str, kind: Any, source: dict[str, Any] = setup) -> Any:
        return kind(**entries) if (entries := stored.unprefixed(name, source)) else None

    layout = Layout(inputs, geometry_from(record.geometry, record.axes, setup), record.channels)
    score = part("scoring", Score)
    states = stored.load_states(folder, manifest, WEIGHTS)
    estimator = Estimator(
        restore(record.backend, states, layout, device)[0],
        InputCheck(record.inputs, **{name: part(name, kind) for name, kind in _CHECKS.items()}),
        score,
        part("LogTransform", LogTransform) or part("LoadTransform", LoadTransform),
        part("widths", WidthModel),
    )
    cross_check, undated = part("cross_check", CrossCheck), header.get("undated")
    return Run(
        Trained(record, manifest.history, layout, estimator, setup["training_mean"], cross_check),
        Calibration.restore(arrays, header, score),
        **{name: header[name] for name in _OPERATION},
        safeguards=Safeguards(
            **stored.unprefixed("safeguards", arrays),
            **{name: part(name, kind, arrays) for name, kind in _SAFEGUARDS.items()},
        ),
        widened=arrays.get("widened"),
        undated=undated
        and Calibration.restore(stored.unprefixed("undated", arrays), undated, score),
    )


def restore(backend: str, states: list[ModelState], layout: Layout, device: str) -> list[Model]:
    """Rebuild saved models with the backend of that name."""
    found = implementation(discover().backend(backend).implementation)()
    return [found.restore(state, layout, found.choose_device(device)) for state in states]


def _setup_key(folder: Path, record: ModelRecord) -> str:
    # Defaults are left out, so that a later release can add fields and still open this run.
    described = record.model_dump(mode="json", exclude_defaults=True)
    return settings_key([file_hash(folder / SETUP), described])

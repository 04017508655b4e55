"""run.json: what a run folder holds, and the hash of each file."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from uq_core.errors import InputError, RunFolderError
from uq_core.io.files import check_file
from uq_core.runtime.files import file_hash, settings_key
from uq_core.runtime.folders import finish_replacing
from uq_core.sensor.records import History, ModelRecord

FORMAT_VERSION = 4
MANIFEST = "run.json"
WEIGHTS = "weights.safetensors"
SETUP = "setup.safetensors"
CALIBRATION = "calibration.safetensors"
METRICS = "metrics.json"
FIGURES = "test_figures.safetensors"  # of each test field, for `uq compare`
REPORT = "report.html"
DRIFT = "drift.sqlite"  # made in service
# What recalibration needs, and a slim run leaves out.
BASELINE = "baseline.safetensors"
BLOCK_MODELS = "blocks.safetensors"
INPUTS = "inputs.safetensors"
TRUTHS = {"calibration": "calibration_truth.npy", "test": "test_truth.npy"}
RUN_FILES = (
    *(MANIFEST, WEIGHTS, SETUP, CALIBRATION, METRICS, FIGURES, REPORT, DRIFT, f"{DRIFT}-journal"),
    *(BASELINE, BLOCK_MODELS, INPUTS, *TRUTHS.values()),
)
_DIGEST = "digest"  # of the rest of the manifest
_MOST_BYTES = 2**26


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    model: ModelRecord
    history: History
    calibration: dict[str, Any]  # a readable copy of the calibration file's header
    files: dict[str, str] = {}  # name -> SHA-256


def damaged(folder: Path, what: str) -> RunFolderError:
    return RunFolderError(
        f"The run folder {folder} is damaged: {what}. Restore it from a copy, or run again."
    )


def read_json(folder: Path, name: str) -> dict[str, Any]:
    if not (folder / name).is_file():
        raise damaged(folder, f"{name} is missing")
    check_file(folder / name, _MOST_BYTES)
    try:
        values = json.loads((folder / name).read_bytes())
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict):
        raise damaged(folder, f"{name} is not a JSON object")
    return values


def write_json(path: Path, values: Any) -> None:
    path.write_text(json.dumps(values, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def write_manifest(folder: Path, manifest: Manifest) -> None:
    values = manifest.model_dump(mode="json")
    write_json(folder / MANIFEST, values | {_DIGEST: settings_key(values)})


def finish(folder: Path, manifest: Manifest, metrics: dict[str, Any], report: str) -> None:
    """Write a run's results, and then the manifest of all that is in its folder."""
    write_json(folder / METRICS, metrics)
    (folder / REPORT).write_text(report, encoding="utf-8")
    files = {path.name: file_hash(path) for path in sorted(folder.iterdir())}
    write_manifest(folder, manifest.model_copy(update={"files": files}))


def _is_sealed(values: dict[str, Any]) -> bool:
    rest = {name: value for name, value in values.items() if name != _DIGEST}
    return values.get(_DIGEST) == settings_key(rest)


def read_manifest(folder: Path) -> Manifest:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the run folder that `uq run` wrote.")
    finish_replacing(folder, MANIFEST)
    values = read_json(folder, MANIFEST)
    if values.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{folder} has format version {values.get('format_version')}, and this release reads "
            f"up to {FORMAT_VERSION}. Open it with the release that wrote it, or a later one."
        )
    if (values["format_version"] > 1 or _DIGEST in values) and not _is_sealed(values):
        raise damaged(folder, f"{MANIFEST} has changed, and does not match its own digest")
    try:
        return Manifest.model_validate(values)
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise damaged(folder, f"{MANIFEST} has no valid entry {where}") from None


def verified(folder: Path, manifest: Manifest, name: str) -> Path:
    """Return the file's path, if it is the one that was written."""
    if not (folder / name).is_file():
        raise damaged(folder, f"{name} is missing")
    if file_hash(folder / name) != manifest.files.get(name):
        raise damaged(folder, f"{name} has changed since it was written")
    return folder / name

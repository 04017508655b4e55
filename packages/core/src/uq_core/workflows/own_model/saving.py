"""A calibration as one safetensors file."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError

from uq_core.arrays import Array
from uq_core.conformal.calibration import Calibration
from uq_core.conformal.guarantee import Guarantee
from uq_core.conformal.score import Score
from uq_core.errors import InputError
from uq_core.io.labels import Coordinate, Labels
from uq_core.io.numeric import FieldShape
from uq_core.runtime.drafts import staged
from uq_core.runtime.files import load_arrays, save_arrays
from uq_core.workflows.own_model.members import Members
from uq_core.workflows.own_model.predictions import Kind
from uq_core.workflows.own_model.steps import Steps

FORMAT = "uq calibration"
FORMAT_VERSION = 2
_SCORE = ("floor", "present", "weights")


@dataclass(frozen=True, eq=False, repr=False)
class SavedCalibration:
    """The thresholds, and the form of the predictions that they are for."""

    calibration: Calibration
    field: FieldShape
    kind: Kind
    labels: Labels | None = None  # where it was made from xarray objects
    members: Members | None = None
    steps: Steps | None = None
    offsets: Array | None = None  # (points, channels): how far both quantiles move outward
    counted: str = "samples"  # or "groups", or "trajectories"

    @property
    def terms(self) -> Guarantee:
        """The guarantee as a value."""
        return replace(self.calibration.guarantee, counted=self.counted)

    def save(self, path: str | Path) -> None:
        """Write one safetensors file, which `uq.load_calibration` reads."""
        if Path(path).is_dir():
            raise InputError(f"{path} is a folder. Name a file, such as calibration.safetensors.")
        arrays, header = self.calibration.stored()
        arrays |= {name: getattr(self.calibration.score, name) for name in _SCORE}
        arrays |= {} if self.offsets is None else {"offsets": self.offsets}
        header |= {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "guarantee": str(self.terms),
            "field": asdict(self.field),
            "kind": self.kind.value,
            "members": self.members and asdict(self.members),
            "steps": self.steps and asdict(self.steps),
            "counted": self.counted,
            "labels": self.labels and _labels_record(self.labels, arrays),
        }
        with staged(Path(path)) as draft:
            save_arrays(draft, arrays, header | {"sha256": _digest(header, arrays)})


def read_calibration(path: Path) -> SavedCalibration:
    if not path.is_file():
        raise InputError(
            f"{path} is not a file. Give one that calibration.save() wrote; uq.load opens a run."
        )
    try:
        arrays, header = load_arrays(path)
    except (SafetensorError, ValueError, KeyError, TypeError, RecursionError):
        arrays = {}
        header = {}
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InputError(f"{path} is damaged, or is not a file that calibration.save() wrote.")
    if header.get("format_version") not in (1, FORMAT_VERSION):
        raise InputError(
            f"{path} has format version {header.get('format_version')}, and this release reads "
            f"up to {FORMAT_VERSION}. Open it with the release that wrote it, or a later one."
        )
    if header.pop("sha256", None) != _digest(header, arrays):
        raise InputError(
            f"{path} is damaged: it has changed since it was written. Restore it from a copy, or "
            "calibrate again."
        )
    score = Score(arrays["floor"], arrays["present"], arrays["weights"])
    if header["format_version"] == 1:
        kind = Kind.SCALE if header["scaled"] else Kind.MEAN
        header |= {"kind": kind, "members": None, "steps": None, "counted": "samples"}
    return SavedCalibration(
        Calibration.restore(arrays, header, score),
        FieldShape(tuple(header["field"]["shape"]), header["field"]["channel_axis"]),
        Kind(header["kind"]),
        header["labels"] and _labels_from(header["labels"], arrays),
        header["members"] and Members(**header["members"]),
        header["steps"] and Steps(**header["steps"]),
        arrays.get("offsets"),
        header["counted"],
    )


def _digest(header: Mapping[str, Any], arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(header).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data)
    return digest.hexdigest()


def _labels_record(labels: Labels, arrays: dict[str, Array]) -> dict[str, Any]:
    """Numeric coordinates are added to `arrays`. Text, which safetensors lacks, stays here."""
    coordinates = {}
    for name, coordinate in labels.coordinates.items():
        record: dict[str, Any] = {"dims": coordinate.dims, "units": coordinate.units}
        if coordinate.values.dtype.kind == "U":
            record["text"] = coordinate.values.tolist()
        else:
            arrays[f"coordinate.{name}"] = coordinate.values
        coordinates[name] = record
    return vars(labels) | {"coordinates": coordinates}


def _labels_from(record: dict[str, Any], arrays: Mapping[str, Array]) -> Labels:
    coordinates = {
        name: Coordinate(
            tuple(entry["dims"]),
            np.array(entry["text"]) if "text" in entry else arrays[f"coordinate.{name}"],
            entry["units"],
        )
        for name, entry in record["coordinates"].items()
    }
    dims = tuple(record["dims"])
    return Labels(record["sample_dim"], dims, coordinates, record["units"], record["dataset"])

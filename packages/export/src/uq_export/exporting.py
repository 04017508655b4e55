"""Recording a run's arithmetic, checking the result, and writing it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from uq_core import Sensor, VirtualSensor
from uq_core.conformal import PARTS
from uq_core.errors import InputError
from uq_core.runtime import staged
from uq_core.sensor import FrozenSensor, with_sensors
from uq_export.checking import Agreement, check
from uq_export.nodes import Node, NotExportable
from uq_export.onnx_model import PRODUCER, describe, serialised
from uq_export.symbols import Symbol


@dataclass(frozen=True)
class Exported:
    """A file that was written. `str()` gives what `uq export` prints."""

    path: Path
    metadata: dict[str, str]
    agreement: Agreement

    def __str__(self) -> str:
        found = self.agreement
        lines = [
            self.metadata["source"],
            self.metadata["guarantee"],
            f"Sensors, in order: {self.metadata['sensors']}",
            f"Checked in onnxruntime: {found.sound} bands differ from the run's by at most "
            f"{found.difference:.4%} of their width, and both refuse {found.unsound} windows.",
            f"Wrote {self.path} ({self.path.stat().st_size / 1e6:.3g} MB).",
        ]
        if (multiplier := float(self.metadata["multiplier"])) > 1:
            lines.insert(2, f"Drift tracking makes these bands {multiplier:.3g} times as wide.")
        return "\n".join(lines)


def export(run: Sensor | str | Path, out: str | Path, *, at: Any = None) -> Exported:
    """Write a run as one ONNX file, once onnxruntime has given the run's own bands from it.

    The file takes float32 `readings` of (windows, steps, sensors). It gives `mean`, `lower` and
    `upper` of (windows, *field), and `ok` of (windows,).

    Args:
        run: a run folder, or a sensor that was loaded from one.
        out: the .onnx file. An earlier export there is replaced.
        at: (points, axes) coordinates, to export those points instead of the whole field.
    """
    out = Path(out)
    if out.suffix.lower() != ".onnx":
        raise InputError(f"--out is {out}, but must end in .onnx.")
    if out.exists() and not (out.is_file() and _is_ours(out)):
        raise InputError(f"{out} exists and is not an earlier export. Name another file.")
    given = with_sensors(run, "cpu")
    if not isinstance(given, VirtualSensor):
        raise InputError(
            "A network solves anew for whichever stations report, which one fixed graph cannot do. "
            "Use `uq serve`, or train a run on fixed sensors to export."
        )
    sensor = FrozenSensor(given)
    metadata = describe(sensor, at)
    readings = Node("readings", (), (1, *sensor.layout.inputs.shape), np.dtype(np.float32))
    try:
        ok, fields = sensor.formula(cast(Any, Symbol(readings)), at)
    except NotExportable as error:
        raise InputError(
            f"This run cannot be exported: {error}. Hand it over with `uq serve`, or train it "
            "with another backend."
        ) from error
    symbols = dict(zip((*PARTS, "ok"), cast(list[Symbol], [*fields, ok]), strict=True))
    model = serialised(readings, {name: value.node for name, value in symbols.items()}, metadata)
    agreement = check(model, sensor, at)
    with staged(out) as draft:
        draft.write_bytes(model)
    return Exported(out, metadata, agreement)


def _is_ours(path: Path) -> bool:
    """The producer's name follows the format's version, at the start of the file."""
    with path.open("rb") as file:
        return PRODUCER.encode() in file.read(32)

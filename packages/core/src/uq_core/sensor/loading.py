"""Opening a run folder of any kind."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from uq_core.errors import InputError
from uq_core.plugins.registry import discover, implementation
from uq_core.sensor.base import Sensor, TrainedRun
from uq_core.sensor.designs.design_sensor import DesignSensor
from uq_core.sensor.designs.storage import read_study
from uq_core.sensor.network.network_sensor import NetworkSensor
from uq_core.sensor.network.storage import read_network
from uq_core.sensor.storage.manifest import Manifest, read_manifest
from uq_core.sensor.storage.run_folder import read_run
from uq_core.sensor.virtual_sensor import VirtualSensor


def load(
    run: str | Path,
    device: str = "auto",
    options: Mapping[str, Any] | None = None,
    *,
    model: Any = None,
) -> Sensor | DesignSensor:
    """Open a run folder, checking that its weights are the ones that were calibrated.

    Args:
        options: how to read tables that differ from the run's, such as `{"zone": "Asia/Tokyo"}`.
        model: for a run of your own Python model, the one that `uq.run` was given. A run holds no
            pickle, but outputs of that model, by which it refuses one that has changed.
    """
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"device is '{device}', but must be auto, cpu or cuda.")
    path = Path(run)
    manifest = read_manifest(path)
    _check_given(path, manifest, model)
    sensor: Sensor | DesignSensor
    if manifest.model.designs:
        sensor = DesignSensor(path, read_study(path, manifest, device))
    elif manifest.model.network:
        sensor = NetworkSensor(path, read_network(path, manifest))
    else:
        sensor = VirtualSensor(path, read_run(path, manifest, device, model), device)
    if options:
        kind = sensor.layout.inputs
        tables = kind.tables.changed(options)
        missing = kind.missing if tables.missing is None else tables.missing
        sensor.layout = replace(sensor.layout, inputs=replace(kind, tables=tables, missing=missing))
    return sensor


def with_sensors(run: str | Path | TrainedRun, device: str = "auto", **more: Any) -> Sensor:
    """The run, opened if need be, for work that needs readings. `more` goes to `load`."""
    opened = run if isinstance(run, TrainedRun) else load(run, device, **more)
    if not isinstance(opened, Sensor):
        raise InputError(
            f"{opened.path} is a design study, which has no sensors or fixed points. Use `uq "
            "predict` or `uq suggest`. If its meshes are morphed, a run with --set shapes=false "
            "can do this."
        )
    return opened


def _check_given(path: Path, manifest: Manifest, model: Any) -> None:
    spec = discover().models.get(manifest.model.backend)
    if spec is None or spec.stored:
        if model is not None:
            raise InputError(f"{path} holds its own model. Leave `model` out.")
    elif model is None or not implementation(spec.accepts)(model):
        raise InputError(
            f"{path} is a run of your own {manifest.history.settings['model']}, which it does not "
            "hold, since it saves no pickle. Open it with uq.load(RUN, model=...), or serve it "
            "with --model. Only a model in an ONNX file is stored in its run."
        )

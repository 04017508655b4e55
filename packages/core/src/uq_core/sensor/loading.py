"""Opening a run folder of any kind."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from uq_core.errors import InputError
from uq_core.sensor.base import Sensor
from uq_core.sensor.network.network_sensor import NetworkSensor
from uq_core.sensor.network.storage import read_network
from uq_core.sensor.storage.manifest import read_manifest
from uq_core.sensor.storage.run_folder import read_run
from uq_core.sensor.virtual_sensor import VirtualSensor


def load(run: str | Path, device: str = "auto", options: Mapping[str, Any] | None = None) -> Sensor:
    """Open a run folder, checking that its weights are the ones that were calibrated.

    Args:
        options: how to read tables that differ from the run's, such as `{"zone": "Asia/Tokyo"}`.
    """
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"device is '{device}', but must be auto, cpu or cuda.")
    path = Path(run)
    manifest = read_manifest(path)
    sensor: Sensor
    if manifest.model.network:
        sensor = NetworkSensor(path, read_network(path, manifest))
    else:
        sensor = VirtualSensor(path, read_run(path, manifest, device), device)
    if options:
        kind = sensor.layout.inputs
        tables = kind.tables.changed(options)
        missing = kind.missing if tables.missing is None else tables.missing
        sensor.layout = replace(sensor.layout, inputs=replace(kind, tables=tables, missing=missing))
    return sensor

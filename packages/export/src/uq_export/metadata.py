"""What a reader of the file must know, as ONNX's metadata. Lists and tables are JSON."""

import json
from typing import Any

import numpy as np

from uq_core.data.geometry import Grid
from uq_core.data.layout import Histories
from uq_core.sensor import FrozenSensor


def describe(sensor: FrozenSensor, at: Any) -> dict[str, str]:
    selection, kind = sensor.selection(at), sensor.layout.inputs
    geometry, channels = selection.layout.geometry, selection.layout.channels
    values = geometry.ticks if isinstance(geometry, Grid) else geometry.coordinates.T
    assumed = sensor.run.calibration.score.assumed
    assumed = None if assumed is None else selection.marks(assumed)
    guarantee, reasons = f"Where `ok` is true: {sensor.promise(at)}", sensor.lasting_reasons(at)
    if reasons:
        guarantee = (
            f"NO GUARANTEE: `ok` is never true, since {'; '.join(map(str, reasons))}. Export "
            "other points, or export again once the run is within its promise."
        )
    entries: dict[str, Any] = {
        "sensors": sensor.sensors,
        "sensor_units": [channel.units for channel in kind.channels],
        "channels": [channel.name for channel in channels],
        "units": [channel.units for channel in channels],
        "geometry": geometry.kind,
        "axes": [axis.name for axis in geometry.axes],
        "axis_units": [axis.units for axis in geometry.axes],
        "coordinates": [along.tolist() for along in values],
        "assumed": [] if assumed is None else np.flatnonzero(assumed).tolist(),
        "guarantee": guarantee,
        "calibrated": not any(reason.cause.is_of_place for reason in reasons),
        "multiplier": sensor.multiplier,
        "source": sensor.source.description,
        "simulated": sensor.source.simulated,
    }
    if isinstance(kind, Histories) and kind.step is not None:
        entries["step"] = {name: value for name, value in vars(kind.step).items() if value}
    known: dict[str, Any] = {"names": geometry.names}
    if isinstance(kind, Histories):
        known |= {"controls": kind.controls, "leads": kind.leads}
    if isinstance(geometry, Grid) and geometry.geographic is not None:
        known["geographic"] = geometry.geographic.tolist()
    entries |= {name: value for name, value in known.items() if value}
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in entries.items()
    }

"""A network's run folder."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import Mesh
from uq_core.data.layout import Histories
from uq_core.data.network import NetworkLayout
from uq_core.models.kriging.frame import Frame
from uq_core.models.kriging.kernel import Kernel
from uq_core.models.kriging.place_model import PlaceModel, Scales
from uq_core.models.kriging.power import Power
from uq_core.models.kriging.process import Lasting, Process
from uq_core.runtime.files import prefixed, restored, save_arrays, unprefixed
from uq_core.sensor.network.network_run import NetworkRun, Usual
from uq_core.sensor.storage import stored_arrays as stored
from uq_core.sensor.storage.manifest import CALIBRATION, SETUP, WEIGHTS, Manifest, finish

_CALIBRATED = ("alpha", "sites", "threshold")
_BOUNDS = ("lower_bound", "upper_bound")


def write_network(folder: Path, run: NetworkRun, metrics: dict[str, Any], report: str) -> None:
    """Write the model and its results, and then the manifest of all that is in the folder."""
    label = stored.label(run.record)
    model = run.model
    arrays = prefixed("frame", model.scales.frame) | {"varying": model.scales.varying}
    arrays["numbers"] = np.array([model.spacing, *vars(model.scales.power).values()])
    for name, part in {"process": model.process, "lasting": model.process.lasting}.items():
        if part is not None:
            own = {"kernel": part.kernel.parameters, "spread": np.array(part.spread)}
            arrays |= prefixed(name, part) | prefixed(name, own)
    save_arrays(folder / WEIGHTS, arrays, label)
    layout = run.layout
    setup = stored.geometry_arrays(layout.geometry) | {"columns": layout.columns}
    setup |= {
        f"usual.{own.name}": np.asarray(getattr(run.usual, own.name)) for own in fields(Usual)
    }
    save_arrays(folder / SETUP, setup, label | {name: getattr(layout, name) for name in _BOUNDS})
    header = {name: getattr(run, name) for name in _CALIBRATED} | {"guarantee": str(run.guarantee)}
    save_arrays(folder / CALIBRATION, {}, header)
    finish(
        folder, Manifest(model=run.record, history=run.history, calibration=header), metrics, report
    )


def read_network(folder: Path, manifest: Manifest) -> NetworkRun:
    """The manifest's hashes bind its files to each other."""
    record = manifest.model
    setup, about = stored.load(folder, manifest, SETUP)
    stations = stored.geometry_from(record.geometry, record.axes, setup)
    assert record.network and isinstance(stations, Mesh) and isinstance(record.inputs, Histories)
    static = setup["columns"][:, len(record.axes) :]
    layout = NetworkLayout.of(record.inputs, stations, record.channels[0], record.network, static)
    header = stored.load(folder, manifest, CALIBRATION)[1]
    return NetworkRun(
        record,
        manifest.history,
        replace(layout, **{name: about[name] for name in _BOUNDS}),
        _model(stored.load(folder, manifest, WEIGHTS)[0]),
        restored(Usual, "usual", setup),
        **{name: header[name] for name in _CALIBRATED},
    )


def _model(arrays: dict[str, Array]) -> PlaceModel:
    frame = restored(Frame, "frame", arrays)

    def part(name: str) -> dict[str, Any]:
        own = unprefixed(name, arrays)
        kernel = own and Kernel(own["kernel"], frame.axes)
        return own and own | {"kernel": kernel, "spread": float(own["spread"])}

    lasting = Lasting(**own) if (own := part("lasting")) else None
    spacing, *power = arrays["numbers"].tolist()
    scales = Scales(frame, Power(*power), arrays["varying"])
    return PlaceModel(scales, Process(**part("process"), lasting=lasting), spacing)

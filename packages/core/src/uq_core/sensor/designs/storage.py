"""A study's run folder."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from uq_core.arrays import Array
from uq_core.conformal.crossing import Margin
from uq_core.conformal.designs.bands import DesignBands
from uq_core.conformal.level import Level
from uq_core.data.layout import Layout
from uq_core.models.shapes.encoder import Encoder
from uq_core.models.shapes.likeness import Likeness
from uq_core.plugins.registry import discover, implementation, new_backend
from uq_core.runtime.files import prefixed, restored, save_arrays
from uq_core.sensor.designs.design_run import PARAMETERS, SHAPE, DesignRun, Terms, TrainedStudy
from uq_core.sensor.designs.surrogates import FromParameters, FromShape, Surrogate
from uq_core.sensor.storage import stored_arrays as stored
from uq_core.sensor.storage.manifest import CALIBRATION, SETUP, WEIGHTS, Manifest, finish
from uq_core.sensor.storage.run_folder import restore

PARAMETER_BACKEND = "auto"
_ARRAYS = ("bounds", "parameters", "outlines")
_MARGINS = [own.name for own in fields(DesignBands)]


def write_study(folder: Path, run: DesignRun, metrics: dict[str, Any], report: str) -> None:
    """Write the models and their results, and then the manifest of all that is in the folder."""
    trained = run.trained
    surrogates = trained.surrogates.values()
    states = [model.state() for surrogate in surrogates for model in surrogate.models]
    stored.save_states(folder / WEIGHTS, states, trained.record)
    setup = stored.geometry_arrays(trained.layout.geometry)
    setup |= prefixed("encoder", trained.encoder) | prefixed("likeness", trained.likeness)
    setup |= {name: getattr(trained, name) for name in _ARRAYS}
    setup["floor"] = trained.surrogates[SHAPE].floor
    save_arrays(folder / SETUP, setup, stored.label(trained.record) | {"folds": trained.folds})
    arrays: dict[str, Array] = {}
    for name, bands in run.bands.items():
        for part in _MARGINS:
            arrays |= prefixed(f"{name}.{part}", getattr(bands, part))
    header = {"terms": asdict(run.terms), "guarantee": str(run.guarantee)}
    save_arrays(folder / CALIBRATION, arrays, header)
    manifest = Manifest(model=trained.record, history=trained.history, calibration=header)
    finish(folder, manifest, metrics, report)


def read_study(folder: Path, manifest: Manifest, device: str) -> DesignRun:
    """The manifest's hashes bind its files to each other."""
    record = manifest.model
    setup, about = stored.load(folder, manifest, SETUP)
    geometry = stored.geometry_from(record.geometry, record.axes, setup)
    layout = Layout(record.inputs, geometry, record.channels)
    states = stored.load_states(folder, manifest, WEIGHTS)
    folds = about["folds"]
    spec = discover().backend(record.backend)
    backend = implementation(spec.designs or "")()
    device = new_backend(spec, None).choose_device(device)
    models = [backend.restore(state, device) for state in states[:folds]]
    surrogates: dict[str, Surrogate] = {SHAPE: FromShape(models, setup["floor"])}
    if states[folds:]:
        others = restore(PARAMETER_BACKEND, states[folds:], layout, "cpu")
        surrogates[PARAMETERS] = FromParameters(others, setup["floor"])
    trained = TrainedStudy(
        record,
        manifest.history,
        layout,
        restored(Encoder, "encoder", setup),
        restored(Likeness, "likeness", setup),
        surrogates,
        **{name: setup[name] for name in _ARRAYS},
    )
    arrays, header = stored.load(folder, manifest, CALIBRATION)
    bands = {
        name: DesignBands(*(restored(Margin, f"{name}.{part}", arrays) for part in _MARGINS))
        for name in surrogates
    }
    terms = header["terms"] | {"level": Level(**header["terms"]["level"])}
    return DesignRun(trained, Terms(**terms), bands)

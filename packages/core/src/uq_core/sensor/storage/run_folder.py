"""The run folder: a virtual sensor that can be moved, and holds no pickle."""

from pathlib import Path
from typing import Any

from uq_core.conformal.calibration import Calibration
from uq_core.conformal.score import Score
from uq_core.data.layout import Layout
from uq_core.inputs.cross_check import CrossCheck
from uq_core.inputs.parameters import ParameterFit
from uq_core.models.committee import as_one, members_of
from uq_core.plugins.registry import discover, new_backend
from uq_core.predictors.chain import rebuilt, states_of
from uq_core.protocols import Model, ModelState
from uq_core.runtime.files import (
    file_hash,
    prefixed,
    restored,
    save_arrays,
    settings_key,
    unprefixed,
)
from uq_core.sensor.calibrating.interpolation_error import InterpolationError
from uq_core.sensor.calibrating.own_points import OwnPoints
from uq_core.sensor.calibrating.safeguards import Safeguards
from uq_core.sensor.records import ModelRecord
from uq_core.sensor.run import Run, Trained
from uq_core.sensor.storage import stored_arrays as stored
from uq_core.sensor.storage.manifest import (
    CALIBRATION,
    MANIFEST,
    SETUP,
    WEIGHTS,
    Manifest,
    damaged,
    finish,
)
from uq_core.sensor.storage.migration import StoredParts, migrate

_OPERATION = ("theta", "delay", "risk", "alarm_rate", "by_share", "contradicted")
_SAFEGUARDS = {"own": OwnPoints, "interpolation": InterpolationError}


def write_run(folder: Path, run: Run, metrics: dict[str, Any], report: str) -> None:
    """Write the model and its results, and then the manifest of all that is in the folder."""
    trained = run.trained
    record = trained.record
    states = [model.state() for model in members_of(trained.predictor.model)]
    stored.save_states(folder / WEIGHTS, states, record)
    setup = stored.geometry_arrays(trained.layout.geometry)
    setup["training_mean"] = trained.training_mean
    setup |= prefixed("scoring", trained.score) | prefixed("cross_check", trained.cross_check)
    setup |= prefixed("parameter_fit", trained.parameter_fit)
    wrappers = []
    for at, (name, state) in enumerate(states_of(trained.predictor)):
        setup |= prefixed(f"wrapper{at}", state.arrays)
        wrappers.append([name, dict(state.config)])
    save_arrays(folder / SETUP, setup, stored.label(record) | {"wrappers": wrappers})
    arrays, header = run.calibration.stored()
    if run.undated is not None:
        undated, header["undated"] = run.undated.stored()
        arrays |= prefixed("undated", undated)
    arrays |= prefixed("safeguards", run.safeguards)
    for name in _SAFEGUARDS:
        arrays |= prefixed(name, getattr(run.safeguards, name))
    arrays |= {} if run.widened is None else {"widened": run.widened}
    header |= {name: getattr(run, name) for name in _OPERATION} | {"guarantee": str(run.guarantee)}
    header |= {"weights": file_hash(folder / WEIGHTS), "setup": _setup_key(folder, record)}
    save_arrays(folder / CALIBRATION, arrays, header)
    manifest = Manifest(model=record, history=trained.history, calibration=header)
    finish(folder, manifest, metrics, report)


def read_run(folder: Path, manifest: Manifest, device: str, own: Any = None) -> Run:
    """`own` is the user's model, for a run that cannot hold it."""
    record = manifest.model
    arrays, header = stored.load(folder, manifest, CALIBRATION)
    if (folder / WEIGHTS).is_file() and file_hash(folder / WEIGHTS) != header["weights"]:
        raise damaged(folder, f"{WEIGHTS} does not match the calibration, so no band would hold")
    setup, about = stored.load(folder, manifest, SETUP)
    if _setup_key(folder, record) != header["setup"] or manifest.calibration != header:
        raise damaged(folder, f"the model in {MANIFEST} does not match the calibration")
    wrappers = [
        (name, ModelState(config, unprefixed(f"wrapper{at}", setup)))
        for at, (name, config) in enumerate(about.get("wrappers", ()))
    ]
    contents = StoredParts(record, setup, wrappers, header)
    migrate(contents, manifest)

    geometry = stored.geometry_from(record.geometry, record.axes, setup)
    layout = Layout(record.inputs, geometry, record.channels)
    states = stored.load_states(folder, manifest, WEIGHTS)
    model = as_one(restore(record.backend, states, layout, device, own))
    trained = Trained(
        record,
        manifest.history,
        layout,
        rebuilt(model, contents.wrappers, layout),
        restored(Score, "scoring", setup),
        setup["training_mean"],
        restored(CrossCheck, "cross_check", setup),
        restored(ParameterFit, "parameter_fit", setup),
    )
    undated = header.get("undated")
    return Run(
        trained,
        Calibration.restore(arrays, header, trained.score),
        **{name: header[name] for name in _OPERATION},
        safeguards=Safeguards(
            **unprefixed("safeguards", arrays),
            **{name: restored(kind, name, arrays) for name, kind in _SAFEGUARDS.items()},
        ),
        widened=arrays.get("widened"),
        undated=undated
        and Calibration.restore(unprefixed("undated", arrays), undated, trained.score),
    )


def restore(
    backend: str, states: list[ModelState], layout: Layout, device: str, own: Any = None
) -> list[Model]:
    """Rebuild saved models with the backend of that name."""
    found = new_backend(discover().backend(backend), own)
    return [found.restore(state, layout, found.choose_device(device)) for state in states]


def _setup_key(folder: Path, record: ModelRecord) -> str:
    # Defaults are left out, so that a later release can add fields and still open this run.
    described = record.model_dump(mode="json", exclude_defaults=True)
    return settings_key([file_hash(folder / SETUP), described])

"""From a study's meshes to its run."""

from collections.abc import Sequence
from time import perf_counter

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.designs import Encoded, Study
from uq_core.data.fields import Fields
from uq_core.data.scaling import FieldScaling
from uq_core.data.splits import FOLDS
from uq_core.errors import InputError
from uq_core.models.auto.backend import AutoBackend
from uq_core.models.auto.options import AutoOptions
from uq_core.models.shapes.encoder import Encoder
from uq_core.models.shapes.likeness import Likeness
from uq_core.models.shapes.traits import Traits
from uq_core.protocols import DesignContext, FitContext, Model
from uq_core.runtime.disk_arrays import scratch
from uq_core.runtime.progress import Progress
from uq_core.sensor.designs.design_run import PARAMETERS, SHAPE, TrainedStudy
from uq_core.sensor.designs.design_sensor import DesignSensor
from uq_core.sensor.designs.surrogates import (
    FromParameters,
    FromShape,
    Surrogate,
)
from uq_core.sensor.records import History, ModelRecord
from uq_core.sensor.storage.destination import Destination
from uq_core.workflows.designs.certification import certify
from uq_core.workflows.designs.holding_out import Parts, tried
from uq_core.workflows.designs.planning import design_backend, study_method
from uq_core.workflows.settings import Plan

_FRAMING_DESIGNS = 32
_TRAINING_POINTS = 1_000_000  # of all designs together, which bounds the memory
_POINTS_A_DESIGN = (256, 16_384)
_FLOOR = 1e-5  # the least scale, as a share of the field's spread


def train_study(
    plan: Plan, study: Study, device: str, destination: Destination, progress: Progress
) -> DesignSensor:
    """Fit, calibrate with the design as the unit, test and save."""
    started = perf_counter()
    settings = plan.settings
    backend = design_backend(plan)
    parts = Parts.of(study)
    encoder = Encoder.fit(study.designs[at]() for at in parts.fitted[0][:_FRAMING_DESIGNS])
    encoded, traits, span = _read(study, encoder, progress)
    drawn = np.setdiff1d(np.arange(len(traits)), study.suggested)
    parameters = np.array([own.parameters for own in encoded])
    likeness = Likeness.fit([traits[at] for at in drawn], parameters[drawn], study.groups[drawn])
    bounds = _bounds(study, span)
    floor = _floor([encoded[at] for at in parts.fitted[0]])
    loaded = perf_counter()

    models = []
    for fold, rows in enumerate(parts.fitted):
        name = f"Training {fold + 1} of {FOLDS}" if study.split.crossed else "Training"
        context = DesignContext(settings.seed + fold, device, progress, name)
        models.append(backend.fit([encoded[at] for at in rows], plan.backend_options, context))
    surrogates: dict[str, Surrogate] = {SHAPE: FromShape(models, floor)}
    if study.form.morphed:
        surrogates[PARAMETERS] = FromParameters(_by_parameters(study, parts, settings.seed), floor)
    trained_at = perf_counter()
    evidence = tried(study, parts, encoder, surrogates, progress)

    counts = {"train": len(np.unique(np.concatenate(parts.fitted)))}
    counts |= {"calibration": sum(map(len, parts.calibration)), "test": len(parts.test)}
    facts = {
        "splits": counts,
        "designs": {"all": len(encoded), "suggested": len(study.suggested), "folds": len(models)},
        "parameters": models[0].parameters,
        "points": study.layout.geometry.points,
        "device": device,
        "seconds": {"data": loaded - started, "train": trained_at - loaded},
    }
    layout = study.layout
    record = ModelRecord(
        backend=plan.backend.name,
        inputs=layout.inputs,
        channels=layout.channels,
        geometry=layout.geometry.kind,
        axes=layout.geometry.axes,
        dtype="float64",
        ordered=False,
        source=study.source,
        designs=study.form,
    )
    history = History(settings=plan.record(), versions=plan.versions(), curves=(), facts=facts)
    outlines = np.array([own.outline for own in encoded])
    trained = TrainedStudy(
        record, history, layout, encoder, likeness, surrogates, bounds, parameters, outlines
    )
    method = study_method(plan)
    return certify(
        trained, evidence, method, destination, plan.requirements, settings.slim, progress
    )


def _read(
    study: Study, encoder: Encoder, progress: Progress
) -> tuple[list[Encoded], list[Traits], Array]:
    """Keep a sample of each design's points, and the (2, channels) span of all values."""
    most = int(np.clip(_TRAINING_POINTS // len(study.designs), *_POINTS_A_DESIGN))
    encoded = []
    traits = []
    ends = []
    with progress.task("Measuring the shapes", len(study.designs)) as advance:
        for read in study.designs:
            view = encoder.view(read())
            encoded.append(view.for_training(most))
            traits.append(Traits.of(view))
            values = view.design.values
            assert values is not None
            ends += [np.nanmin(values, axis=0), np.nanmax(values, axis=0)]
            advance(1)
    return encoded, traits, np.array([np.min(ends, axis=0), np.max(ends, axis=0)], np.float64)


def _bounds(study: Study, span: Array) -> Array:
    """Those that were stated, and 0 under a channel that is never negative."""
    layout = study.layout
    bounds = np.array([np.where(span[0] >= 0, 0, -np.inf), np.full(span.shape[1], np.inf)])
    for side, stated in enumerate((layout.lower_bound, layout.upper_bound)):
        if stated is not None:
            bounds[side] = stated
    for side, channel in np.argwhere(np.clip(span, *bounds) != span):
        raise InputError(
            f"{layout.channels[channel].name} reaches {span[side, channel]:g}, which passes the "
            f"stated bound of {bounds[side, channel]:g}. Mend the data, or leave the bound out."
        )
    return bounds


def _floor(designs: Sequence[Encoded]) -> Array:
    values = np.concatenate([own.values for own in designs if own.values is not None])
    spread = values.std(axis=0, dtype=np.float64)
    if not spread.any():
        raise InputError("All training fields are the same, so there is nothing to learn.")
    return np.where(spread > 0, _FLOOR * spread, 1e-9 * np.maximum(np.abs(values[0]), 1))


def _by_parameters(study: Study, parts: Parts, seed: int) -> list[Model]:
    """On a morphed mesh every design has the same points, as the usual backends need."""
    parameters = np.empty((len(study.designs), *study.parameters.shape))
    shape = len(parameters), study.layout.geometry.points, len(study.layout.channels)
    values = scratch(shape, np.float64)
    for at, read in enumerate(study.designs):
        design = read()
        assert design.values is not None
        parameters[at] = design.parameters
        values[at : at + 1] = design.values[None]
    samples = Samples(study.layout, parameters, Fields.from_array(values))
    models = []
    for rows in parts.fitted:
        training = samples.take(rows)
        context = FitContext(FieldScaling.fit(training.targets), seed)
        models.append(AutoBackend().fit(training, AutoOptions(network="none"), context).model)
    return models

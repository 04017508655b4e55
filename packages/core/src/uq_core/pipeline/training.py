"""`uq run`: from a case to a run folder."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from time import perf_counter
from typing import Any

from uq_core.conformal.calibration import Scoring, require_samples
from uq_core.data.dataset import Samples, Source, time_label
from uq_core.data.layout import Histories
from uq_core.data.scaling import FieldScaling
from uq_core.errors import InputError
from uq_core.operation.issuing import Recipe
from uq_core.operation.virtual_sensor import VirtualSensor
from uq_core.pipeline.judging import Request
from uq_core.pipeline.publishing import publish
from uq_core.pipeline.screening import Parts, check_counts, screen
from uq_core.pipeline.settings import Plan, gather, resolve
from uq_core.plugins.registry import discover, implementation
from uq_core.pod import PodBackend, PodOptions
from uq_core.progress import Progress
from uq_core.protocols import Backend, Case, CaseContext, DistributedBackend, FitContext
from uq_core.sensors.rehearsal import with_random_outages
from uq_core.storage.checkpoint import Checkpoint
from uq_core.storage.destination import Destination, first_free
from uq_core.storage.files import cache_folder, settings_key
from uq_core.storage.manifest import History
from uq_core.team import Team
from uq_core.trained import Evidence, Trained, training_scoring


def run(
    backend: str | None = None,
    case: str | None = None,
    *,
    data: str | Path | None = None,
    preset: str | None = None,
    calibrator: str | None = None,
    alpha: float | None = None,
    delta: float | None = None,
    confidence: float | None = None,
    delay: int | None = None,
    alarm_rate: float | None = None,
    outages: float | None = None,
    require: Sequence[str] | None = None,
    seed: int | None = None,
    device: str | None = None,
    options: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    overwrite: bool | None = None,
    slim: bool | None = None,
    config: str | Path | None = None,
    progress: Progress | None = None,
) -> VirtualSensor:
    """Train, calibrate, test and save a virtual sensor.

    The arguments are the flags of `uq run`, with `options` for `--set`. Those left at None come
    from the TOML file `config`, or else take their defaults. Under `torchrun`, all processes but
    the first exit once the training is over.
    """
    given = dict(locals())
    del given["config"], given["progress"]
    settings = gather(given, None if config is None else Path(config))
    plan = resolve(settings, discover())
    return train(plan, implementation(plan.case.implementation), progress or Progress())


def train(plan: Plan, load_case: Case, progress: Progress) -> VirtualSensor:
    settings, team = plan.settings, Team.from_environment()
    progress = progress if team.leads else Progress()
    out = settings.out or first_free(Path("runs", f"{plan.case.name}-{plan.backend.name}"))
    destination = Destination(out, settings.overwrite)
    destination.check()
    backend: Backend = implementation(plan.backend.implementation)()
    # A linear model is already at its best on filled-in readings; only a network needs practice.
    linear = isinstance(backend, PodBackend)
    with _joined(backend, plan, team):
        device = backend.choose_device(settings.device)
        chosen = " (chosen by auto)" if settings.device == "auto" else ""
        shared = f", in {team.size} processes" if team.size > 1 else ""
        progress.say(f"Device: {device}{chosen}{shared}")
        started = perf_counter()
        parts, source, scaling, scoring = _prepare(plan, load_case, progress)
        loaded = perf_counter()
        checkpoint = Checkpoint(_checkpoint_path(plan, device, parts.train, scaling), team.leads)
        context = FitContext(
            scaling, settings.seed, device, plan.level.alpha, progress, checkpoint, team
        )
        training = parts.train if linear else _with_outages(parts, plan)
        fit = backend.fit(training, plan.backend_options, context)
    if not team.leads:
        raise SystemExit(0)
    fitted, baseline, layout = perf_counter(), fit, parts.train.layout
    if not linear:
        with progress.task("Fitting the baseline", 1) as advance:
            baseline = PodBackend().fit(parts.train, PodOptions(), context)
            advance(1)

    facts = _split_facts(parts) | {
        "parameters": fit.model.parameters,
        "points": layout.geometry.points,
        "device": device,
        "processes": team.size,
        "training": dict(fit.details),
        "seconds": {
            "data": loaded - started,
            "train": fitted - loaded,
            "baseline": perf_counter() - fitted,
        },
    }
    history = History(
        settings=plan.record(), versions=_versions(plan), curves=fit.curves, facts=facts
    )
    ordered, dtype = parts.train.times is not None, parts.train.targets.dtype
    trained = Trained(
        plan.backend.name,
        fit.model,
        layout,
        source,
        ordered,
        dtype,
        parts.reviewer,
        scoring,
        scaling.centre,
    )
    published = plan.backend.published_rule if settings.preset == "paper" else None
    published_rule = implementation(published) if published else None
    recipe = Recipe(plan.method, plan.level, plan.rule)
    request = Request(
        recipe, settings.delay, settings.alarm_rate, plan.requirements, published_rule
    )
    evidence = Evidence(parts.calibration, parts.test, baseline.model)
    sensor = publish(
        trained,
        evidence,
        history,
        request,
        destination,
        progress,
        slim=settings.slim,
        keep_tracker=True,
    )
    checkpoint.clear()
    return sensor


def _joined(backend: Backend, plan: Plan, team: Team) -> AbstractContextManager[None]:
    if team.size == 1:
        return nullcontext()
    if not isinstance(backend, DistributedBackend):
        raise InputError(
            f"WORLD_SIZE is {team.size}, but the `{plan.backend.name}` backend trains in one "
            "process. Start it without a launcher."
        )
    return backend.joined(team, plan.settings.device)


def _prepare(
    plan: Plan, load_case: Case, progress: Progress
) -> tuple[Parts, Source, FieldScaling, Scoring]:
    """Load and check the data, so that nothing about it can fail after the training."""
    enough = partial(require_samples, plan.method, plan.rule, plan.level)
    dataset = load_case(plan.case_options, CaseContext(plan.settings.data, progress, enough))
    layout = dataset.samples.layout
    discover().check_fit(plan.backend, plan.case.name, layout.inputs.kind, layout.geometry.kind)
    parts = screen(dataset)
    source = replace(dataset.source, notes=dataset.source.notes + parts.notes)
    for line in (source.description, *source.notes):
        progress.say(line)
    check_counts(parts, plan)
    scaling = FieldScaling.fit(parts.train.targets)
    scoring = training_scoring(scaling, layout)
    for samples in (parts.calibration, parts.test):
        samples.targets.check_values(scoring.present)
    return parts, source, scaling, scoring


def _with_outages(parts: Parts, plan: Plan) -> Samples:
    training, relations = parts.train, parts.reviewer.relations
    if not isinstance(training.layout.inputs, Histories):
        return training
    inputs = with_random_outages(training.inputs, relations, plan.outages, plan.settings.seed)
    return replace(training, inputs=inputs)


def _split_facts(parts: Parts) -> dict[str, Any]:
    splits = {"train": parts.train, "calibration": parts.calibration, "test": parts.test}
    periods = {
        name: [time_label(time) for time in part.times[[0, -1]]]
        for name, part in splits.items()
        if part.times is not None
    }
    counts = {name: len(part) for name, part in splits.items()}
    return {"splits": counts, "periods": periods, "samples": parts.counts}


def _versions(plan: Plan) -> dict[str, str]:
    packages = [spec.implementation.split(".")[0] for spec in (plan.backend, plan.case)]
    versions = {}
    for name in dict.fromkeys(["uq_core", *packages, "numpy", *plan.backend.libraries]):
        try:
            versions[name.replace("_", "-")] = version(name)
        except ModuleNotFoundError:  # a plugin's module need not be named after its distribution
            continue
    return versions


def _checkpoint_path(plan: Plan, device: str, training: Samples, scaling: FieldScaling) -> Path:
    """Name the slot after all that shapes the training, so that only the same job resumes."""
    data = hashlib.sha256()
    for array in (training.inputs, scaling.centre, scaling.spread, training.targets.read(slice(1))):
        data.update(array.tobytes())
    key = settings_key([plan.record(), plan.level.alpha, _versions(plan), device, data.hexdigest()])
    return cache_folder() / "training" / f"{key}.safetensors"

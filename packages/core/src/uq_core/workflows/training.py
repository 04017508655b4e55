"""`uq run`: from a case to a run folder."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from uq_core.arrays import evenly
from uq_core.data.designs import Study
from uq_core.data.network import Network
from uq_core.errors import InputError
from uq_core.models.committee import members_of
from uq_core.models.pod import PodBackend, PodOptions
from uq_core.plugins.registry import implementation, new_backend
from uq_core.protocols import Backend, DistributedBackend, FitContext
from uq_core.runtime.memory import if_memory_runs_out
from uq_core.runtime.progress import Progress
from uq_core.runtime.team import Team
from uq_core.sensor.base import Sensor
from uq_core.sensor.designs.design_sensor import DesignSensor
from uq_core.sensor.records import History, ModelRecord
from uq_core.sensor.run import Trained
from uq_core.sensor.storage.destination import Destination, first_free
from uq_core.workflows.certification import certify
from uq_core.workflows.designs.training import train_study
from uq_core.workflows.fitting import checkpoint_for, fit, wrap
from uq_core.workflows.network.training import train_network
from uq_core.workflows.persistence import persistence
from uq_core.workflows.preparation import prepare
from uq_core.workflows.saving import save
from uq_core.workflows.settings import Plan, make_plan


def run(
    backend: Any = None,
    case: str | None = None,
    *,
    data: Any = None,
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
) -> Sensor | DesignSensor:
    """Train, calibrate, test and save a virtual sensor.

    The arguments are the flags of `uq run`, with `options` for `--set`. Those left at None come
    from the TOML file `config`, or else take their defaults. Under `torchrun`, all processes but
    the first exit once the training is over.

    Args:
        backend: a backend's name, or your own model. That is an object with scikit-learn's `fit`
            and `predict`, of which clones are fitted. Or it is a function, a torch module or an
            .onnx file that was trained on other data than this.
        data: a path. The case `files` also takes an xarray object, a DataFrame or an array, or a
            dictionary of them, whose keys the options then use as names.
    """
    given = dict(locals())
    del given["config"], given["progress"]
    return train(make_plan(given, None if config is None else Path(config)), progress or Progress())


def train(plan: Plan, progress: Progress) -> Sensor | DesignSensor:
    """Carry out a plan: prepare, fit, and then calibrate, evaluate and save."""
    settings = plan.settings
    team = Team.from_environment()
    progress = progress if team.leads else Progress()
    out = settings.out or first_free(Path("runs", f"{plan.case.name}-{plan.backend.name}"))
    destination = Destination(out, settings.overwrite)
    destination.check()
    backend: Backend = new_backend(plan.backend, settings.backend)
    with _joined(backend, plan, team):
        device = backend.choose_device(settings.device)
        chosen = " (chosen by auto)" if settings.device == "auto" else ""
        shared = f", in {team.size} processes" if team.size > 1 else ""
        progress.say(f"Device: {device}{chosen}{shared}")
        started = perf_counter()
        data = prepare(plan, progress)
        if isinstance(data, Network):
            return train_network(plan, data, destination, progress)
        if isinstance(data, Study):
            if not team.leads:  # its models are small enough for one device
                raise SystemExit(0)
            with if_memory_runs_out("Lower design_width, design_layers or design_members."):
                return train_study(plan, data, device, destination, progress)
        loaded = perf_counter()
        alpha = plan.method.level.alpha
        context = FitContext(data.scaling, settings.seed, device, alpha, progress, team=team)
        context = replace(context, checkpoint=checkpoint_for(plan, data.train, context))
        fitted = fit(backend, plan.backend_options, data, context, plan.outages)
        holding = persistence(backend, plan.backend_options, data, context) if plan.learns else {}
    if not team.leads:
        raise SystemExit(0)
    some = fitted.fit.model.predict(data.train.inputs[evenly(len(data.train), 8)])
    if plan.backend_options != PodOptions() and not np.nanmax(some.scale):
        raise InputError("The model's scale is zero everywhere. Is its dropout turned off?")
    paper = settings.preset == "paper"
    layout = data.train.layout
    predictor = wrap(fitted, data, alpha, plain=paper)
    finished = perf_counter()
    baseline = fitted
    if plan.backend_options != PodOptions() or plan.outages or data.transform:
        quiet = replace(context, progress=Progress())
        baseline = fit(PodBackend(), PodOptions(), replace(data, transform=None), quiet)

    seconds = np.diff([started, loaded, finished, perf_counter()]).tolist()
    facts = data.facts() | {
        **holding,
        "parameters": fitted.fit.model.parameters,
        "points": layout.geometry.points,
        "device": device,
        "processes": team.size,
        "training": dict(fitted.fit.details),
        "seconds": dict(zip(("data", "train", "baseline"), seconds, strict=True)),
    }
    record = ModelRecord.of(plan.backend.name, data.train, data.source, fitted.fit.pretrained)
    curves = fitted.fit.curves
    history = History(settings=plan.record(), versions=plan.versions(), curves=curves, facts=facts)
    tests = data.cross_check, data.parameter_fit
    trained = Trained(record, history, layout, predictor, data.score, data.scaling.centre, *tests)
    published = plan.backend.published_rule if paper else None
    results = certify(
        trained,
        fitted.held_out,
        [
            *members_of(baseline.fit.model),
            *(baseline.held_out.models if len(data.block_starts) else ()),
        ],
        data.test,
        plan.method,
        progress,
        # A forecast's truth cannot come before its time.
        delay=max([settings.delay, *layout.inputs.leads]),
        alarm_rate=settings.alarm_rate,
        published=implementation(published) if published else None,
    )
    sensor = save(results, destination, plan.requirements, settings.slim, progress, device)
    context.checkpoint.clear()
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

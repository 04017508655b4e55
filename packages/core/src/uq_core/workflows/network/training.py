"""From a network's record to its run folder."""

from collections.abc import Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any, Literal

import numpy as np

from uq_core.arrays import Array, scattered
from uq_core.data.dataset import time_label
from uq_core.data.geometry import Quantity
from uq_core.data.network import Network, Reports
from uq_core.errors import InputError
from uq_core.models.kriging.choice import Choice, choose, fit_model
from uq_core.models.kriging.place_model import PlaceModel
from uq_core.runtime.progress import Progress
from uq_core.sensor.network.network_run import NetworkRun
from uq_core.sensor.network.network_sensor import NetworkSensor
from uq_core.sensor.network.screening import screen
from uq_core.sensor.records import History, ModelRecord
from uq_core.sensor.storage.destination import Destination
from uq_core.workflows.network.certification import certify
from uq_core.workflows.network.leaving_out import folds_of, leave_out, nearest_reporting
from uq_core.workflows.network.usual import usual_of
from uq_core.workflows.settings import Plan

_TEST_SHARE = 0.15
_LEAST_FOR_LATER_TEST = 20  # steps
_MOST_STEPS = 5000
_LEAST_STEPS = 12
_STEPS_BY_PAIRS = 2e8  # steps times pairs of stations, which is what a fit costs
_WILD = 25.0  # deviations from what the other stations imply


def train_network(
    plan: Plan, network: Network, destination: Destination, progress: Progress
) -> NetworkSensor:
    """Fit, calibrate by leaving stations out, test on later steps, and save."""
    started = perf_counter()
    layout = network.layout
    axes = layout.covariates.axes
    steps = _fitted_steps(network.reports)
    with progress.task("Choosing a model", 1):
        reports, notes = _without_wild(network.reports.at_steps(steps), axes)
        tested = _tested(len(reports))
        earlier = reports if tested.all() else reports.at_steps(np.flatnonzero(~tested))
        choice = choose(earlier, axes)
        model = fit_model(earlier, axes, choice)
    if len(steps) < len(network.reports):
        notes.append(f"{len(steps):,} of the {len(network.reports):,} steps are used.")
    for line in notes:
        progress.say(line)
    folds = folds_of(reports, model, plan.settings.seed)
    left = leave_out(reports, axes, choice, model, folds, tested, progress)
    if network.times is not None and network.times.dtype.kind == "M":
        left = replace(left, moments=network.times[steps].astype("M8[us]").astype(np.int64))
    model = model if tested.all() else fit_model(reports, axes, choice)
    distances = nearest_reporting(reports, model.scales.frame, folds)
    usual = usual_of(model, reports, network.reports.values, distances, plan.settings.alarm_rate)
    process = model.process
    learnt = [process.kernel.parameters, process.slopes, *[process.noise] * choice.noisy]
    learnt += [process.lasting.kernel.parameters, process.lasting.means] if process.lasting else []
    facts = _parts(None if network.times is None else network.times[steps], tested) | {
        "parameters": sum(map(len, learnt)),
        "points": len(reports.stations),
        "device": "cpu",
        "training": {"model": str(choice)},
        "seconds": {"train": perf_counter() - started},
    }
    record = ModelRecord(
        backend=plan.backend.name,
        # There may be a million stations, so their names are stored as an array.
        inputs=replace(layout.inputs, channels=(), positions=()),  # type: ignore[arg-type]
        channels=layout.channels,
        geometry="mesh",
        axes=axes,
        dtype=_precision(reports.values, model),
        ordered=network.times is not None,
        source=replace(network.source, notes=(*network.source.notes, *notes)),
        network=layout.covariates,
    )
    history = History(settings=plan.record(), versions=plan.versions(), curves=(), facts=facts)
    run = NetworkRun(record, history, layout, model, usual, plan.method.level.alpha, 0, 0.0)
    # The report's maps are of the last step at which most stations report.
    counts = np.count_nonzero(~np.isnan(reports.values), axis=1)
    example = reports.at_steps(np.flatnonzero(counts >= np.median(counts))[-1:])
    settings = plan.settings
    return certify(
        run, left, example, plan.method, destination, plan.requirements, settings.slim, progress
    )


def _fitted_steps(reports: Reports) -> Array:
    """Those at which one station can be predicted from another, or as many as are worth fitting."""
    steps = np.flatnonzero(np.count_nonzero(~np.isnan(reports.values), axis=1) > 2)
    if not len(steps):
        raise InputError(
            "At no time do three stations report together. If they keep their own clocks, give "
            "them a common step, as in --set step=1h. For one survey, --set time=none."
        )
    most = np.clip(_STEPS_BY_PAIRS / int(reports.reporting.sum()) ** 2, _LEAST_STEPS, _MOST_STEPS)
    return steps[scattered(len(steps), int(most))]


def _without_wild(reports: Reports, axes: Sequence[Quantity]) -> tuple[Reports, list[str]]:
    """Such a reading would bend the fit, and in service it would be set aside."""
    wild = screen(fit_model(reports, axes, Choice()), reports, _WILD).disagreeing
    if not wild.any():
        return reports, []
    names = np.array(reports.stations.names)[wild.any(axis=0)]
    note = (
        f"Readings that are wildly unlike those around them are left out: {wild.sum():,}, first "
        f"at {', '.join(names[:3])}."
    )
    return reports.without(wild), [note]


def _precision(values: Array, model: PlaceModel) -> Literal["float32", "float64"]:
    """That of the data, unless single precision could not resolve the band."""
    single = np.array_equal(values, values.astype(np.float32), equal_nan=True)
    return "float32" if single and model.resolved_in_single(values) else "float64"


def _tested(count: int) -> Array:
    first = int((1 - _TEST_SHARE) * count) if count >= _LEAST_FOR_LATER_TEST else 0
    return np.arange(count) >= first


def _parts(times: Array | None, tested: Array) -> dict[str, Any]:
    parts = {"calibration": tested if tested.all() else ~tested, "test": tested}
    periods = {}
    if times is not None:
        periods = {name: list(map(time_label, times[own][[0, -1]])) for name, own in parts.items()}
    return {"splits": {name: int(own.sum()) for name, own in parts.items()}, "periods": periods}

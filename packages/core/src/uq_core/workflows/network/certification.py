"""Calibrating a network's model, testing it and saving the run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uq_core.conformal.method import Method
from uq_core.conformal.ranks import samples_needed
from uq_core.conformal.reasons import Cause
from uq_core.conformal.sites import site_threshold
from uq_core.data.network import Network, Places, Reports
from uq_core.data.task import Observations
from uq_core.errors import InputError
from uq_core.evaluation.left_out import LeftOut, SiteTest
from uq_core.evaluation.report.network_page import Example, render_network
from uq_core.evaluation.requirements import Requirement
from uq_core.evaluation.verdict import amount
from uq_core.runtime.files import prefixed, restored, save_arrays, unprefixed
from uq_core.runtime.progress import Progress
from uq_core.sensor.network.network_run import NetworkRun
from uq_core.sensor.network.network_sensor import AtPlaces, NetworkSensor
from uq_core.sensor.network.storage import write_network
from uq_core.sensor.storage import stored_arrays as stored
from uq_core.sensor.storage.destination import Destination
from uq_core.sensor.storage.manifest import INPUTS, read_manifest
from uq_core.workflows.settings import Plan

_CALIBRATORS = ("pointwise", "pooled")  # for one value a place, they promise the same
_LEAST_STATIONS = 4


def check_plan(plan: Plan, network: Network) -> None:
    """Refuse what a network cannot do, before any work."""
    if plan.backend.name != "auto":
        raise InputError(
            f"The backend `{plan.backend.name}` needs fixed sensors and points. With sensors=all, "
            "leave --backend out."
        )
    check_method(plan.method, int(network.reports.reporting.sum()))


def check_method(method: Method, stations: int) -> None:
    """A network's promise is about one new site, on average."""
    alpha = method.level.alpha
    if method.name not in _CALIBRATORS or method.level.confidence is not None:
        raise InputError(
            "A network's band is calibrated place by place, on average over sites. Leave out "
            "--calibrator and --confidence."
        )
    if stations < (needed := max(samples_needed(alpha), _LEAST_STATIONS)):
        weaker = f", or use --alpha {np.ceil(100 / (stations + 1)) / 100:g}"
        raise InputError(
            f"There are {stations} stations to leave out, but alpha {alpha} needs at least "
            f"{needed}. Add stations{weaker if stations >= _LEAST_STATIONS else ''}."
        )


def certify(
    run: NetworkRun,
    left: LeftOut,
    example: Reports,
    method: Method,
    destination: Destination,
    requirements: Sequence[Requirement],
    slim: bool,
    progress: Progress,
) -> NetworkSensor:
    """Set the threshold, and write the run folder. `example` is the step that the report maps."""
    alpha = method.level.alpha
    sites = int(np.isfinite(left.scores).any(axis=0).sum())
    check_method(method, sites)
    run = replace(run, alpha=alpha, sites=sites, threshold=site_threshold(left.scores, alpha))
    test = SiteTest.of(
        left, list(run.interval(left.centre, left.deviation, left.thresholds(alpha)))
    )
    metrics = test.metrics(run.guarantee, left.inverse_distance[left.tested])
    multiplier = 1.0
    if not metrics["promised"]["met"]:
        multiplier = max(1.0, site_threshold(left.scores[left.tested], alpha) / run.threshold)
        run = replace(run, threshold=multiplier * run.threshold)
    source = run.record.source
    metrics |= run.history.facts | {
        "backend": run.record.backend,
        "case": run.history.settings["case"],
        "calibrator": method.name,
        "alpha": alpha,
        "simulated": source.simulated,
        "source": source.description,
        "guarantee": str(run.guarantee),
        "sites": sites,
        "saved_multiplier": multiplier,
    }
    metrics["requirements"] = [required.check(metrics) for required in requirements]
    with progress.task("Saving", 1):
        shown = _example(NetworkSensor(destination.path, run), example)
        report = render_network(run.layout, left.sites, test, shown, metrics, source, run.history)
        with destination.writing() as folder:
            if not slim:
                arrays = prefixed("left", left) | prefixed("stations", example.stations)
                save_arrays(folder / INPUTS, arrays | {"example": example.values}, {})
            write_network(folder, run, metrics, report)
    return NetworkSensor(destination.path, run)


def stored_evidence(sensor: NetworkSensor) -> tuple[LeftOut, Reports]:
    """What `certify` was given."""
    manifest = read_manifest(sensor.path)
    if INPUTS not in manifest.files:
        raise InputError(
            f"{sensor.path} was saved with --slim, so it cannot be calibrated again. Run again."
        )
    arrays = stored.load(sensor.path, manifest, INPUTS)[0]
    stations = Places(**unprefixed("stations", arrays), names=sensor.sensors)
    return restored(LeftOut, "left", arrays), Reports(arrays["example"], stations)


def _example(sensor: NetworkSensor, reports: Reports) -> Example:
    """Its places take their varying covariates from the nearest station that reports."""
    from scipy.spatial import KDTree

    grid, places = sensor.layout.around()
    frame = sensor.run.model.scales.frame
    reporting = reports.stations.only(~np.isnan(reports.values[0]))
    positions = (frame.positions(own.columns[0]) for own in (reporting, places))
    nearest = KDTree(next(positions)).query(next(positions))[1]
    places = replace(places, varying=reporting.varying[:, nearest])
    observed = Observations(reports.values[:, None], stations=reports.stations)
    (band,) = sensor.bands(observed, AtPlaces(replace(sensor.layout, geometry=grid), places))
    far = np.zeros(grid.points, dtype=bool)
    for reason in band.causes[0]:
        if reason.cause is Cause.FAR and reason.outputs is not None:
            far = reason.outputs.ravel()
    names = np.array(sensor.sensors)[reporting.numbers].tolist()
    limits = [f"a station within {sensor.run.reach} reports"]
    for column, ends in sensor.run.ranges.items():
        quantity = sensor.layout.fixed[column]
        low, high = (amount(float(end), quantity.units) for end in ends)
        limits.append(f"its {quantity.name} is from {low} to {high}")
    return Example(
        grid, band.mean.ravel(), band.width.ravel(), far, reporting.columns[0], names, limits
    )

"""Predicting each station from the others, by a model that has not seen it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uq_core.arrays import Array, scattered
from uq_core.data.geometry import Quantity
from uq_core.data.network import Reports
from uq_core.evaluation.left_out import LeftOut
from uq_core.models.kriging.choice import Choice, fit_model
from uq_core.models.kriging.conditioning import MOST_EXACT, by_distance
from uq_core.models.kriging.frame import Frame
from uq_core.models.kriging.place_model import PlaceModel
from uq_core.models.kriging.process import standing_still
from uq_core.runtime.progress import Progress

_FOLDS = 10
_MOST_HIDDEN = 5000
# Among more stations than this, a tenth of them hardly moves the kernels.
_MOST_REFITTED = 320
_MEASURED_STEPS = 40
# Two stations are close within this share of the usual distance to so many others.
_CLOSE = 0.12
_AROUND = 8


def folds_of(reports: Reports, model: PlaceModel, seed: int) -> list[Array]:
    """Marks of the stations to hide in turn. A very large network needs only one such set.

    Stations that stand close together are hidden together, since a new place has no such twin.
    """
    stations = np.flatnonzero(reports.reporting)
    sites = _sites(reports.only(stations), model)
    ranks = np.random.default_rng(seed).permutation(sites.max() + 1)[sites]
    if len(stations) > MOST_EXACT:
        folds = [stations[ranks < min(ranks.max() // _FOLDS, _MOST_HIDDEN)]]
    else:
        folds = [stations[ranks % _FOLDS == at] for at in np.unique(ranks % _FOLDS)]
    return [np.isin(np.arange(len(reports.stations)), fold) for fold in folds]


def _sites(reports: Reports, model: PlaceModel) -> Array:
    """A number for each station, which those that stand close together share."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    count = len(reports.stations)
    tree = KDTree(model.scales.frame.positions(reports.stations.first_columns()))
    distances, nearest = tree.query(tree.data, min(count, _AROUND + 1))
    close = distances <= _CLOSE * np.median(distances[:, -1])
    close[reports.stations.movers()] = False
    links = coo_array(
        (np.ones(close.sum()), (np.nonzero(close)[0], nearest[close])), (count, count)
    )
    sites = connected_components(links, directed=False)[1]
    # With most stations at one spot, none could be left out otherwise.
    return sites if np.bincount(sites).max() <= count / 3 else np.arange(count)


def leave_out(
    reports: Reports,
    axes: Sequence[Quantity],
    choice: Choice,
    fitted: PlaceModel,
    folds: list[Array],
    tested: Array,
    progress: Progress,
) -> LeftOut:
    """`fitted` has seen every station, but none of the `tested` steps unless all are."""
    earlier = reports if tested.all() else reports.at_steps(np.flatnonzero(~tested))
    like = None if reports.reporting.sum() <= _MOST_REFITTED else fitted
    found = []
    with progress.task("Leaving stations out", len(folds)) as advance:
        for hidden in folds:
            model = fit_model(earlier.without(hidden), axes, choice, like)
            places = reports.stations.only(hidden)
            places = replace(places, columns=np.nan_to_num(places.columns))
            centre, deviation = model.given(reports.without(hidden)).at(places)
            rival = _inverse_distance(reports, hidden, fitted.scales.frame)
            truth = np.where(np.isnan(centre), np.nan, reports.values[:, hidden])
            found.append([truth, centre, deviation, rival])
            advance(1)
    truth, centre, deviation, rival = map(np.hstack, zip(*found, strict=True))
    scores = np.abs(choice.power.forward(truth) - centre) / deviation
    sites = np.concatenate([np.flatnonzero(hidden) for hidden in folds])
    return LeftOut(truth, scores, centre, deviation, rival, sites, tested)


def nearest_reporting(reports: Reports, frame: Frame, folds: list[Array]) -> Array:
    """From some of the hidden readings to the nearest that was not hidden, in features."""
    from scipy.spatial import KDTree

    distances = [np.empty(0)]
    for step in scattered(len(reports), _MEASURED_STEPS):
        own = reports.at_steps(np.array([step]))
        known = ~np.isnan(own.values[0])
        positions = frame.positions(own.stations.columns[0])
        for hidden in folds:
            if (known & ~hidden).any():
                tree = KDTree(positions[known & ~hidden])
                distances.append(tree.query(positions[known & hidden])[0])
    return np.concatenate(distances)


def _inverse_distance(reports: Reports, hidden: Array, frame: Frame) -> Array:
    found = np.full((len(reports), hidden.sum()), np.nan)
    for steps, used in standing_still(reports.without(hidden)):
        positions = frame.positions(reports.stations.at_steps(steps).columns[0])
        wanted = np.nan_to_num(positions[hidden])
        weights = by_distance(positions[used], wanted, lambda away: np.maximum(away, 1e-6) ** -2)
        values = reports.values[steps, used]
        total = np.isfinite(values).astype(float) @ weights
        found[steps] = np.nan_to_num(values) @ weights / np.where(total > 0, total, np.nan)
    return found

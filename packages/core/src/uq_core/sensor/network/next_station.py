"""Where one more station would take most from the map's error."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array, row_blocks, scattered
from uq_core.data.geometry import Geometry
from uq_core.data.network import Places
from uq_core.errors import InputError
from uq_core.models.kriging.conditioning import MOST_EXACT
from uq_core.sensor.network.network_run import NetworkRun

_MAP_POINTS = 1500
_MOST_CANDIDATES = 20_000


@dataclass(frozen=True, eq=False)
class Advice:
    """Each share is of the map's error variance, as the model's covariance implies it."""

    geometry: Geometry  # of the candidates
    shares: Array  # (points,) that one station there would remove; NaN where none was tried
    chosen: Array  # the numbers of the best points, each given those before it
    removed: Array  # by the chosen, up to each
    columns: Array  # (chosen, coordinates and static covariates)


def advice(run: NetworkRun, geometry: Geometry, places: Places, count: int) -> Advice:
    """Choose greedily among the places, for the mean variance over them, with all stations on."""
    working = np.flatnonzero(~np.isnan(run.usual.medians))
    if len(working) > MOST_EXACT:
        raise InputError(
            f"The run has {len(working):,} stations, and this advice is for up to "
            f"{MOST_EXACT:,}. Train a run on the region in question."
        )
    frame = run.model.scales.frame
    process = run.model.process
    inside = np.flatnonzero(~np.isnan(places.columns[0].sum(axis=1)))
    tried = inside[scattered(len(inside), _MOST_CANDIDATES)]
    candidates = frame.features(places.columns[0, tried])
    targets = candidates[scattered(len(tried), _MAP_POINTS)]
    stations = frame.features(run.layout.columns[working])
    kernel = process.kernel
    inverse = np.linalg.inv(kernel.among(stations) + np.diag(process.noise[working]))
    lasting = process.lasting
    noise = process.spread**2 * (kernel.nugget + process.noise[-1])
    noise += lasting.spread**2 * lasting.kernel.nugget if lasting else 0

    def unknown(first: Array, second: Array) -> Array:
        known = kernel.between(first, stations) @ inverse @ kernel.between(stations, second)
        own = process.spread**2 * (kernel.between(first, second) - known)
        return own + (lasting.unknown_between(first, second) if lasting else 0)

    def variances(some: Array) -> Array:
        blocks = (some[rows] for rows in row_blocks(len(some), 1, 200))
        return np.concatenate([np.diag(unknown(own, own)) for own in blocks]) + noise

    cross = unknown(candidates, targets)
    variance = variances(candidates)
    total = variances(targets).sum()
    shares = np.full(geometry.points, np.nan)
    chosen: list[int] = []
    removed = []
    earlier = np.empty((0, len(candidates)))
    for turn in range(min(count, len(candidates))):
        gains = np.einsum("ct,ct->c", cross, cross) / variance / total
        if turn == 0:
            shares[tried] = gains
        gains[chosen] = -1
        chosen.append(best := int(np.argmax(gains)))
        removed.append(gains[best])
        deviation = np.sqrt(variance[best])
        shared = unknown(candidates, candidates[[best]])[:, 0] - earlier.T @ earlier[:, best]
        earlier = np.vstack([earlier, shared / deviation])
        cross -= np.outer(earlier[-1], cross[best] / deviation)
        variance -= earlier[-1] ** 2
    points = tried[chosen]
    return Advice(geometry, shares, points, np.cumsum(removed), places.columns[0, points])

"""What an adaptation found, for metrics.json: errors on data left out, and where to probe next."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from uq_core.arrays import Array, scattered
from uq_core.data.geometry import described, point_name
from uq_core.workflows.adapting.learning import Learning
from uq_core.workflows.adapting.truth_evidence import TruthEvidence

_MOST_PROBES_LISTED = 20
_SUGGESTED_PROBES = 3
_CANDIDATES = 2000


def findings(learning: Learning, unknown: Array) -> dict[str, Any]:
    """`unknown` holds plausible errors of the new mean, as (draws, values)."""
    varying = learning.log.usual.spread > 0
    sensors = learning.log.run.trained.layout.inputs.channels
    return {
        "moved_share": float(learning.modes[:, varying].any(axis=0).mean()),
        "dead_sensors": [sensors[at].name for at in np.flatnonzero(learning.log.gaps.dead)],
        "biased_sensors": [
            {"name": sensors[at].name, "units": sensors[at].units, "offset": offset}
            for at, offset in learning.offsets.items()
        ],
        "at_sensors": list(_sensors(learning)),
        "at_probes": list(_probes(learning)),
        "truths_left_out": dict(_truths(learning.truths)),
        "next_probes": list(_next_probes(learning, unknown)),
        "parameters": _parameters(learning),
    }


def _sensors(learning: Learning) -> Iterator[dict[str, Any]]:
    """The error of predicting each from the others, also if the lesson was learnt without it."""
    sensors = learning.log.run.trained.layout.inputs.channels
    for at, (before, after) in learning.log.at_sensors.items():
        without = float(np.hypot(after, learning.left_out[0][at]))
        errors = {"before": before, "after": after, "without": without}
        yield {"name": sensors[at].name, "units": sensors[at].units, **errors}


def _probes(learning: Learning) -> Iterator[dict[str, Any]]:
    truths = learning.truths
    layout = learning.log.run.trained.layout
    if not 0 < len(truths.columns) <= _MOST_PROBES_LISTED or not len(truths.sites):
        return
    lasting = dict(zip(truths.sites, learning.left_out[1], strict=True))
    for at, column in enumerate(truths.columns.tolist()):
        probe, channel = divmod(column, len(layout.channels))
        place = described(layout.geometry.axes, truths.measured.probes.coordinates[probe])
        errors = truths.before_and_after([at])
        yield {
            "name": f"{layout.channels[channel].name} at {place}",
            "units": layout.channels[channel].units,
            **errors,
            "without": float(np.hypot(errors["after"], lasting[at])) if at in lasting else None,
        }


def _truths(truths: TruthEvidence) -> Iterator[tuple[str, dict[str, float]]]:
    """Each channel's errors over all its truths."""
    channels = truths.log.run.trained.layout.channels
    for at, channel in enumerate(channels):
        if (own := truths.columns % len(channels) == at).any():
            yield channel.name, truths.before_and_after(own)


def _next_probes(learning: Learning, unknown: Array) -> Iterator[dict[str, Any]]:
    """Greedily, the places whose truth would remove the most of what is unknown."""
    layout = learning.log.run.trained.layout
    usual = learning.log.usual
    places = np.flatnonzero(learning.unseen)
    places = places[scattered(len(places), _CANDIDATES)]
    scales = usual.channel_spreads[places]
    left = unknown[:, places] / scales / np.sqrt(len(unknown))
    noise = 0.1 * usual.variance[places] / scales**2 + 1e-30
    total = np.square(left).sum()
    for _ in range(_SUGGESTED_PROBES if total > 0 else 0):
        variances = np.square(left).sum(axis=0) + noise
        gains = ((left @ left.T) @ left * left).sum(axis=0) / variances
        best = int(gains.argmax())
        point, channel = divmod(int(places[best]), len(layout.channels))
        yield {
            "place": point_name(layout.geometry, point),
            "point": point,
            "channel": layout.channels[channel].name,
            "share": float(gains[best] / total),
        }
        shrinking = (1 - np.sqrt(noise[best] / variances[best])) / (variances[best] - noise[best])
        left = left - shrinking * np.outer(left[:, best], left[:, best] @ left)


def _parameters(learning: Learning) -> dict[str, Any] | None:
    trained = learning.log.run.trained
    if trained.parameter_fit is None or learning.log.gaps.dead.any():
        return None
    alpha = learning.log.run.calibration.level.alpha
    found = trained.parameter_fit.estimate(learning.log.observed.inputs, alpha)
    columns = found.values, found.lower, found.upper, *trained.parameter_fit.ranges
    names = ("estimate", "lower", "upper", "least_simulated", "most_simulated")
    listed = {}
    for parameter, row in zip(trained.record.parameters, np.array(columns).T.tolist(), strict=True):
        values = (value if np.isfinite(value) else None for value in row)
        listed[parameter.name] = dict(zip(names, values, strict=True)) | {"units": parameter.units}
        if not found.explains:
            listed[parameter.name] |= {"lower": None, "upper": None}
    return {"alpha": alpha, "explain_the_log": found.explains, "values": listed}

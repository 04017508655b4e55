"""The truth and the band at about a hundred points, packed for the report's own script."""

import base64
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import time_label
from uq_core.evaluation.report.maps import Map
from uq_core.evaluation.report.subject import Subject

_POINTS = 100
_MOST_CANDIDATES = 20_000
_MOST_PACKED = 1500  # fields times channels, which keeps the page small
_MOST_PREDICTED = 2**23  # values that are predicted again, which keeps it quick
_LEAST_FIELDS = 20
_LEVELS = 32_000


def traces(subject: Subject, maps: Map) -> dict[str, Any]:
    """Return what picker.js reads.

    `values` is base64 of int16 (channels, points, 4, fields), for the truth, the mean and the two
    limits. A value v stands for `low + (abs(v) - 1) * step`, and 0 for none. A truth is negative
    where the band missed it, so that rounding cannot hide a miss. `covered` is -1 at a point
    where no truth counted.
    """
    drawn = subject.drawn
    coverage = subject.assessment.series("coverage")
    points = _spread_points(subject, maps)
    affordable = max(_LEAST_FIELDS, _MOST_PREDICTED // subject.assessment.counts.size)
    count = min(len(coverage), affordable, _MOST_PACKED // len(drawn))
    samples = np.linspace(0, len(coverage) - 1, count).round().astype(int)
    samples = np.union1d(samples, np.argmin(coverage))
    picked = np.ix_(points, np.array(drawn))
    values = np.array([[part[picked] for part in one] for one in subject.examples(samples)]).T
    values[~subject.assessment.score.present[picked].T] = np.nan
    truth, _, lower, upper = np.moveaxis(values, 2, 0)
    low, high = (np.nan_to_num(end.reduce(values, axis=(2, 3))) for end in (np.fmin, np.fmax))
    step = np.where(high > low, (high - low) / _LEVELS, 1e-4 * np.abs(low) + 1e-30)
    codes = np.nan_to_num(1 + np.round((values - low[..., None, None]) / step[..., None, None]))
    codes[:, :, 0] *= np.where((truth < lower) | (truth > upper), -1, 1)

    times = None if subject.times is None else subject.times[samples]
    return {
        "places": maps.names(points, digits=5),
        "spots": maps.spots(points).round(4).tolist(),
        "first": int(np.argmax(subject.assessment.misses[points, drawn[0]])),
        "channels": [vars(subject.channels[at]) for at in drawn],
        "covered": np.nan_to_num(1 - subject.missed_share[picked].T, nan=-1).round(4).tolist(),
        "fields": len(samples),
        "of": len(coverage),
        "times": None if times is None else [time_label(time) for time in times],
        "elapsed": None if times is None else (times - times[0]).astype(np.float64).tolist(),
        "low": low.tolist(),
        "step": step.tolist(),
        "values": base64.b64encode(codes.astype("<i2").tobytes()).decode(),
    }


def _spread_points(subject: Subject, maps: Map) -> Array:
    """Start from the point that was missed most, and add the farthest from those chosen."""
    present = subject.assessment.score.present[:, subject.drawn].any(axis=1)
    candidates = np.flatnonzero(present & maps.shown if (present & maps.shown).any() else present)
    if len(candidates) <= 1.5 * _POINTS:
        return candidates
    worst = candidates[np.argmax(subject.assessment.misses[candidates].max(axis=1))]
    drawn = np.random.default_rng(0).permutation(candidates)[:_MOST_CANDIDATES]
    candidates = np.append(worst, drawn)
    spots = maps.spots(candidates) * [1, maps.aspect]
    chosen = [0]
    distances = np.full(len(spots), np.inf)
    while len(chosen) < _POINTS:
        distances = np.minimum(distances, ((spots - spots[chosen[-1]]) ** 2).sum(axis=1))
        chosen.append(int(np.argmax(distances)))
    return np.unique(candidates[chosen])

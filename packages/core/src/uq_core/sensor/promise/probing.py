"""The part of `uq verify` that sets truths against the band, and says what stays untested."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from uq_core.arrays import Array, row_blocks
from uq_core.data.geometry import described
from uq_core.data.task import Observations, Task
from uq_core.sensor.calibrating.calibrated import CalibratedModel
from uq_core.sensor.promise.felt import untested
from uq_core.sensor.promise.verification import Verification, surely_short
from uq_core.sensor.run import Run
from uq_core.sensor.truths.evidence import Standing
from uq_core.sensor.truths.measurements import Measurements

_MOST_LISTED = 20


def with_truths(
    found: Verification,
    run: Run,
    model: CalibratedModel,
    standing: Standing,
    observed: Observations,
    measured: Measurements,
) -> Verification:
    """Test each probe by itself. Many probes, or whole fields, are also tested together."""
    allowed = 0.0 if measured.whole else _probe_errors(run)
    misses = _misses(model, standing, observed, measured, allowed)
    tested = ~np.isnan(misses).all(axis=0)
    if not tested.any():
        return found
    share, regions = untested(run, measured.places[tested].tolist())
    found = replace(found, untested_share=share, untested=regions)
    layout = run.trained.layout
    least = 1 - 3 * run.calibration.level.alpha
    misses = misses[:, tested]
    counts = (~np.isnan(misses)).sum(axis=0)
    shares = 1 - np.nanmean(misses, axis=0)
    many = len(shares) > _MOST_LISTED
    short = surely_short(shares, counts, least, tests=len(shares) if many else 1)
    probes, channels = np.nonzero(tested)

    def name(at: int) -> str:
        place = described(layout.geometry.axes, measured.probes.coordinates[probes[at]])
        return f"{layout.channels[channels[at]].name} at {place}"

    order = np.argsort(shares, kind="stable")
    listed = order[short[order]][:_MOST_LISTED] if many else range(len(shares))
    inside = {name(at): float(shares[at]) for at in listed}
    failing = [name(at) for at in listed if short[at]]
    if many:
        overall = 1 - float(np.nanmean(misses))
        inside = {"all truths": overall} | inside
        # The values of one field err together, but count for more than one.
        if surely_short(np.array(overall), 4 * counts.max(), least):
            failing.insert(0, "all truths")
    return replace(found, probes=inside, disagreeing=(*found.disagreeing, *failing))


def _probe_errors(run: Run) -> Array:
    """(channels,): how far a probe may be off, if it is as noisy as the best of the sensors."""
    layout = run.trained.layout
    kind = layout.inputs
    sigmas = NormalDist().inv_cdf(1 - run.calibration.level.alpha / 2)
    stated = list(zip(kind.channels, kind.instruments, strict=False))
    noises = (
        [own.noise for sensor, own in stated if sensor.units == channel.units and own.noise]
        for channel in layout.channels
    )
    return sigmas * np.array([min(own, default=0.0) for own in noises])


def _misses(
    model: CalibratedModel,
    standing: Standing,
    observed: Observations,
    measured: Measurements,
    allowed: Array | float,
) -> Array:
    """(windows, probes, channels): 1 outside the band, 0 inside it, and NaN where untested."""
    misses = np.full(measured.values.shape, np.nan)
    for batch in row_blocks(len(misses), model.calibration.thresholds.size):
        outcomes = model.predict(Task(observed).take(measured.windows[batch]))
        for row, outcome in enumerate(outcomes, start=batch.start):
            if outcome.predicted is not None:
                band = outcome.interval(standing.multipliers, standing.contradicted)
                mean, lower, upper = map(measured.probes.read, band)
                truth = measured.values[row]
                reach = np.hypot(np.where(truth < mean, mean - lower, upper - mean), allowed)
                rounding = 1e-7 * np.abs(truth)  # of a truth that was stored in single precision
                beyond = np.abs(truth - mean) - reach - rounding
                misses[row] = np.where(np.isnan(beyond), np.nan, beyond > 0)
    return misses

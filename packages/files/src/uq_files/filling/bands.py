"""From data with gaps to a band over all of it."""

from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from uq_core import Band
from uq_core.arrays import Array
from uq_core.conformal import Basis, Cause, Guarantee, Level, Reason, percent, samples_needed
from uq_core.errors import InputError
from uq_core.runtime import Progress
from uq_core.sensor import LaidOut
from uq_files.filling.kriging import Places
from uq_files.filling.plans import places_of, plan_in_space, plan_in_time
from uq_files.filling.reading import GappyField, read_gappy
from uq_files.filling.series import calendar_terms
from uq_files.filling.trials import Estimates, estimate

_NOTHING_FILLED = "No value was filled, so each is a reading and its band has no width."


def fill(
    data: str | PathLike[str] | xr.DataArray,
    alpha: float = 0.05,
    *,
    unobserved: bool = False,
    learn_from: Array | None = None,
    **options: Any,
) -> Band:
    """Fill the gaps of a record, a grid or a survey, as `uq fill` does.

    The band's arrays are (steps, *field), with one step for a survey. `band.filled` marks the
    filled values, and `band.promised` those to which `band.guarantee` applies.

    Args:
        data: a file, a folder, or an array with named axes and NaN at its gaps.
        unobserved: also fill the points at which a record has no reading at all.
        learn_from: booleans, one for each step. The readings of other steps inform the gaps
            around them, but fit no model and calibrate no band.
        options: those of `--set`, such as `field="pm25"` or `lower_bound=0`.
    """
    level = Level(alpha)
    field = read_gappy(data if isinstance(data, xr.DataArray) else Path(data), options)
    return filled_band(field, level, unobserved, Progress(), learn_from)


def filled_band(
    field: GappyField,
    level: Level,
    unobserved: bool,
    progress: Progress,
    learn_from: Array | None = None,
) -> Band:
    values = field.values
    learning = _learning(values, learn_from)
    unobserved = (unobserved or len(values) == 1) and bool(np.isnan(values).all(axis=0).any())
    places = places_of(field.layout.geometry)
    if unobserved:
        _check_placeable(values, places, level.alpha)
    parts = np.array([values] * 3)
    promised = np.ones(values.shape, bool)
    hidden = []
    for channel in range(values.shape[2]):
        own = parts[..., channel]
        found = _estimates(field, own[0], places, unobserved, learning, level.alpha, progress)
        for gaps, estimates in found:
            own[:, gaps] = _stored(estimates.parts, field)
            promised[gaps, channel] = estimates.promised
            hidden.append(estimates.hidden)
    claim = f"{percent(1 - level.alpha)} of the filled values lie within their bands"
    terms = Guarantee(Basis.GAPS, claim, level, min(hidden)) if hidden else None
    return _band(field, parts, promised, terms)


def _estimates(
    field: GappyField,
    channel: Array,
    places: Places | None,
    unobserved: bool,
    learning: Array,
    alpha: float,
    progress: Progress,
) -> Iterator[tuple[Array, Estimates]]:
    """Yield each kind of gap in one channel, and its estimates. The caller writes those into it."""
    values = channel.astype(np.float64)
    gaps = np.isnan(values)
    seen = np.asarray(~gaps.all(axis=0))
    if gaps[:, seen].any():
        own = values.compress(seen, axis=1)
        among = places and places.take(seen)
        plan = plan_in_time(own, among, calendar_terms(field.times, len(own)), learning)
        yield gaps & seen, estimate(plan, own, np.isnan(own), learning, alpha, progress)
    if unobserved and places and not seen.all():
        # A step with no reading can only lean on filled values, which no trial has tested.
        empty = np.asarray(gaps.all(axis=1))
        values[empty] = channel[empty]
        plan = plan_in_space(values, places, learning & ~empty)
        wanted = gaps & ~seen
        found = estimate(plan, values, wanted, learning & ~empty, alpha, progress)
        yield wanted, replace(found, promised=found.promised & ~empty[np.nonzero(wanted)[0]])


def _learning(values: Array, learn_from: Array | None) -> Array:
    learning = np.ones(len(values), bool) if learn_from is None else np.asarray(learn_from)
    if learning.dtype != bool or learning.shape != (len(values),):
        raise InputError(
            f"learn_from holds {learning.dtype} values of the shape {learning.shape}, but must be "
            f"one boolean for each of the {len(values):,} steps, the absent ones included."
        )
    if np.isnan(values[learning]).all(axis=(0, 1)).any():
        raise InputError("learn_from marks no step that has a reading. Mark more steps.")
    return learning


def _check_placeable(values: Array, places: Places | None, alpha: float) -> None:
    if places is None:
        raise InputError(
            "A point with no reading can be filled only from its position, but the points have "
            "none. Give them with --set coordinates=X,Y or --set coordinates=TABLE.csv."
        )
    sites = int((~np.isnan(values)).any(axis=0).sum(axis=0).min())
    if sites < samples_needed(alpha):
        raise InputError(
            f"{sites} points have readings, but a band at alpha {alpha:g} for a point that has "
            f"none needs {samples_needed(alpha)}. Give more points, or a larger --alpha."
        )


def _stored(parts: Array, field: GappyField) -> Array:
    """In the data's precision with the limits rounded outward, and within the field's bounds."""
    stored = parts.astype(field.values.dtype)
    stored[1] = np.where(stored[1] > parts[1], np.nextafter(stored[1], -np.inf), stored[1])
    stored[2] = np.where(stored[2] < parts[2], np.nextafter(stored[2], np.inf), stored[2])
    bounds = field.layout.lower_bound, field.layout.upper_bound
    return stored if bounds == (None, None) else np.clip(stored, *bounds)


def _band(field: GappyField, parts: Array, promised: Array, terms: Guarantee | None) -> Band:
    steps = len(field.values)
    shape = (steps, *field.layout.field_shape)
    mean, lower, upper = parts.reshape(3, *shape)
    within = np.asarray(promised.all(axis=(1, 2)))
    masked = np.isnan(mean[0])
    unlike = Reason(Cause.UNLIKE_GAP)
    return Band(
        mean,
        lower,
        upper,
        promise=str(terms or _NOTHING_FILLED),
        terms=terms,
        form=LaidOut(field.layout, field.source),
        times=field.times,
        calibrated=bool(within.all()),
        multipliers=(1.0,) * steps,
        status=tuple("ok" if inside else "degraded" for inside in within),
        faulty_sensors=((),) * steps,
        missing_sensors=((),) * steps,
        expected=({},) * steps,
        p_value=(np.nan,) * steps,
        causes=tuple(() if inside else (unlike,) for inside in within),
        reasons=tuple("" if inside else str(unlike) for inside in within),
        within_promise=within,
        masked=masked if masked.any() else None,
        partly_promised=None if within.all() else promised.reshape(shape),
        filled=np.isnan(field.values).reshape(shape) & ~masked,
    )

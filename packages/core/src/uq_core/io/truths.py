"""Matching truths to windows, and for a forecast by their time of validity."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.forecast import at_one_lead, steps_later, valid_times
from uq_core.data.layout import Layout, Step
from uq_core.data.missing import without
from uq_core.data.task import Observations
from uq_core.errors import InputError
from uq_core.io.files import read_npy
from uq_core.io.reader import DatedField, Matched, Truth, reader
from uq_core.runtime.foreign import is_instance, numbers


def truths_for(
    truth: Any, observed: Observations, layout: Layout
) -> tuple[list[tuple[int, Truth]], int]:
    """Return pairs of a window's number and a truth for it, and how many belong to no window.

    With several leads, one true field serves a window for each of them.
    """
    if isinstance(truth, str | Path):
        path = Path(truth)
        truth = read_npy(path) if path.suffix.lower() == ".npy" else path
    leads = layout.inputs.leads
    valid = valid_times(layout, observed.times)
    by_position = isinstance(truth, np.ndarray | list)
    if leads and valid is None and observed.times is not None and not by_position:
        raise InputError(
            "This forecast was trained on steps of unknown length, so no date says which window a "
            "truth belongs to. Give the truth as an array in the shape of the band."
        )
    ahead = _ahead(observed, layout, valid)
    if len(leads) > 1 and not ahead and not by_position:
        raise InputError(
            "With several leads and no dates, give the truth as an array in the shape of the band."
        )
    if not ahead or by_position:
        found, unmatched = _matched(
            truth, replace(observed, ticks=None) if leads else observed, layout
        )
        return list(found.items()), unmatched
    pairs = []
    left = []
    for place, at_lead in enumerate(ahead):
        found, unmatched = _matched(truth, at_lead, at_one_lead(layout))
        left.append(unmatched)
        for window, own in found.items():
            pairs.append((window, replace(own, read=partial(_at_lead, own, place, len(leads)))))
    return pairs, min(left)


def _ahead(observed: Observations, layout: Layout, valid: Array | None) -> list[Observations]:
    """For each lead, the windows as labelled by their times of validity, if those are known."""
    if valid is not None:
        return [replace(observed, times=times) for times in valid.T]
    length = (layout.inputs.step or Step()).length
    if observed.ticks is None or not length:
        return []
    return [replace(observed, ticks=observed.ticks + lead * length) for lead in layout.inputs.leads]


def _matched(truth: Any, observed: Observations, layout: Layout) -> Matched:
    named = is_instance(truth, "pandas", "DataFrame") or hasattr(truth, "coords")
    if named or isinstance(truth, Path | dict | DatedField):
        return reader().match_truths(truth, observed, layout)
    fields = numbers("truth", truth)
    if fields.shape == layout.field_shape:
        fields = fields[None]
    if fields.shape != (len(observed), *layout.field_shape):
        raise InputError(
            f"The truth has shape {fields.shape}, but these readings need "
            f"{(len(observed), *layout.field_shape)}: one field for each window."
        )

    def read(at: int) -> Array:
        return without(layout.inputs.missing, fields[at].astype(np.float64))

    return {at: Truth.whole(partial(read, at), layout) for at in range(len(observed))}, 0


def issued_within(
    layout: Layout, start: Any, end: Any
) -> list[tuple[int | None, int | None]] | None:
    """For each lead, the span of the windows that are valid from the date `start` to `end`.

    A span is in microseconds since 1970. None leaves an end open, and with both there is no span.
    """

    def issued(date: Any, name: str, lead: int) -> int | None:
        if date is None:
            return None
        time = reader().microseconds(date, name, layout.inputs.step or Step(), name == "end")
        found = steps_later(layout, np.array([time], "M8[us]"), np.array([-lead]))
        return time if found is None else int(found.astype(np.int64).item())

    spans = [(issued(start, "start", k), issued(end, "end", k)) for k in layout.inputs.leads or [0]]
    return None if start is None and end is None else spans


def _at_lead(truth: Truth, place: int, leads: int) -> Array:
    """The truth in the channels of one lead, and NaN in those of the others."""
    values = truth.read()
    return np.hstack([values if at == place else np.nan * values for at in range(leads)])

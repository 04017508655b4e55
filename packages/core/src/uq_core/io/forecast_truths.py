"""Matching truths to forecasts, by their time of validity."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.forecast import at_one_lead, leads_of, steps_later, valid_times
from uq_core.data.layout import Layout
from uq_core.data.task import Observations
from uq_core.errors import InputError
from uq_core.io.truths import Truth, match_truths


def truths_for(
    truth: Any, observed: Observations, layout: Layout
) -> tuple[list[tuple[int, Truth]], int]:
    """Return pairs of a window's number and a truth for it, and how many belong to no window.

    With several leads, one true field serves a window for each of them.
    """
    leads, valid = leads_of(layout), valid_times(layout, observed.times)
    by_position = isinstance(truth, np.ndarray | list) or (
        isinstance(truth, str | Path) and Path(truth).suffix.lower() == ".npy"
    )
    if leads and valid is None and observed.times is not None and not by_position:
        raise InputError(
            "This forecast was trained on steps of unknown length, so no date says which window a "
            "truth belongs to. Give the truth as an array in the shape of the band."
        )
    if len(leads) > 1 and valid is None and not by_position:
        raise InputError(
            "With several leads and no dates, give the truth as an array in the shape of the band."
        )
    if valid is None or by_position:
        found, unmatched = match_truths(truth, observed, layout)
        return list(found.items()), unmatched
    pairs, left = [], []
    for place, times in enumerate(valid.T):
        found, unmatched = match_truths(truth, replace(observed, times=times), at_one_lead(layout))
        left.append(unmatched)
        pairs += [
            (window, replace(own, read=partial(_at_lead, own, place, len(leads))))
            for window, own in found.items()
        ]
    return pairs, min(left)


def issued_within(
    layout: Layout, start: int | None, end: int | None
) -> list[tuple[int | None, int | None]]:
    """For each lead, the span of the windows that are valid from `start` to `end`.

    Times are microseconds since 1970, and None leaves that end open.
    """

    def issued(time: int | None, lead: int) -> int | None:
        if time is None:
            return None
        found = steps_later(layout, np.array([time], "M8[us]"), np.array([-lead]))
        return time if found is None else int(found.astype(np.int64).item())

    return [(issued(start, lead), issued(end, lead)) for lead in leads_of(layout) or [0]]


def _at_lead(truth: Truth, place: int, leads: int) -> Array:
    """The truth in the channels of one lead, and NaN in those of the others."""
    values = truth.read()
    return np.hstack([values if at == place else np.nan * values for at in range(leads)])

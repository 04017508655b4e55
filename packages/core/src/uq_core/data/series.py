"""Cutting one long record into samples, without leaking across the splits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.data.forecast import samples_ahead
from uq_core.data.layout import Layout
from uq_core.data.splits import Split, split_in_order


def windows(record: Array, steps: int) -> Array:
    """View a record of (rows, sensors) as its (rows - steps + 1, steps, sensors)."""
    if len(record) < steps:
        return np.empty((0, steps, record.shape[1]))
    return np.lib.stride_tricks.sliding_window_view(record, steps, axis=0).swapaxes(1, 2)


def repeats(record: Array, steps: int) -> Array:
    """For each of `windows(record, steps)`, how often each sensor has repeated a reading at most.

    A spell of equal readings counts from its start, even if that lies before the window.
    """
    equal = np.vstack([np.zeros_like(record[:1], dtype=bool), record[1:] == record[:-1]])
    spells = _spells(equal, axis=0)
    # A spell that ended at the window's first step has left no trace in it.
    return windows(spells, steps)[:, min(1, steps - 1) :].max(axis=1)


def repeats_within(windows: Array) -> Array:
    """(samples, sensors): the most times that a reading repeats the one before it, in a row."""
    return _spells(windows[:, 1:] == windows[:, :-1], axis=1).max(axis=1, initial=0)


def _spells(marks: Array, axis: int) -> Array:
    """At each place, how many in a row have been marked."""
    total = np.cumsum(marks, axis=axis)
    return total - np.maximum.accumulate(np.where(marks, 0, total), axis=axis)


def windowed(
    layout: Layout,
    times: Array,
    record: Array,
    fields: Fields,
    field_of_step: Array,
    shares: Sequence[float],
) -> tuple[Samples, Split]:
    """Split the calendar span, then cut windows that lie wholly within one part.

    The fields that a window predicts lie in its part too, so a forecast leaves a gap of its lead.

    Args:
        times: (steps,) evenly spaced.
        record: (steps, sensors), NaN at gaps. Windows keep their gaps.
        field_of_step: (steps,) the number in `fields` of each step's truth, or -1 if it has none.
    """
    length = layout.inputs.shape[0]
    leads = np.array(layout.inputs.leads or [0])
    parts = split_in_order(len(times), shares)
    ends = [
        steps[length - 1 : max(0, len(steps) - leads[-1])]
        for steps in (parts.train, parts.calibration, parts.test)
    ]
    ends = [steps[(field_of_step[steps[:, None] + leads] >= 0).all(axis=1)] for steps in ends]
    last = np.concatenate(ends)
    spans = last[:, None] + np.arange(1 - length, leads[-1] + 1)
    samples = samples_ahead(layout, record, fields, field_of_step, spans)
    spells = repeats(record, length)[last - length + 1]
    spells = np.pad(spells, ((0, 0), (0, samples.inputs.shape[-1] - record.shape[1])))
    cuts = np.cumsum([len(steps) for steps in ends])[:2]
    split = Split(*np.split(np.arange(len(last)), cuts))
    return replace(samples, times=times[last], repeats=spells), split

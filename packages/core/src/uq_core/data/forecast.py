"""Looking ahead: fields some steps after the window, and the planned values of its controls.

A plan is one more input: at each step, `power+5` holds what `power` is to be five steps later.
With several leads, the field has each of its channels once for each lead, as `T+1` and `T+5`.
"""

from dataclasses import replace

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.data.geometry import Quantity
from uq_core.data.layout import Histories, Instrument, Layout, seconds_in


def plans(kind: Histories) -> dict[str, tuple[str, int]]:
    """Each plan's name, its control, and how many steps it is ahead."""
    return {each.name: (each.base, each.lead) for each in kind.channels if each.lead}


def samples_ahead(
    layout: Layout, record: Array, fields: Fields, field_of_step: Array, spans: Array
) -> Samples:
    """Cut windows from a (steps, sensors) record, each with the fields at its leads.

    Args:
        layout: with the `leads` and `controls`, but not yet their plans or channels.
        field_of_step: (steps,) the number in `fields` of each step's truth, or -1.
        spans: (samples, window + longest lead) consecutive steps, with a field at every lead.
    """
    kind = layout.inputs
    assert isinstance(kind, Histories)
    inputs = record[spans[:, : kind.steps]]
    now = kind.steps - 1
    if not kind.leads:
        return Samples(layout, inputs, fields.take(field_of_step[spans[:, now]]))
    # A window of a plan spans several steps, so a few of them cover every step up to the lead.
    shifts = sorted(range(kind.leads[-1], 0, -kind.steps))
    names = [sensor.name for sensor in kind.channels]
    planned = [(names.index(control), shift) for control in kind.controls for shift in shifts]
    ahead = [record[spans[:, shift : shift + kind.steps], at] for at, shift in planned]
    extended = with_controls(kind, [kind.channels[at].ahead(shift) for at, shift in planned])
    channels = layout.channels
    if len(kind.leads) > 1:
        channels = tuple(c.ahead(k) for k in kind.leads for c in channels)
    targets = _side_by_side(fields, field_of_step[spans[:, now + np.array(kind.leads)]])
    present = _side_by_side(fields, field_of_step[spans[:, [now]]])
    layout = replace(layout, inputs=extended, channels=channels)
    return Samples(layout, np.dstack([inputs, *ahead]), targets, present=present)


def with_controls(kind: Histories, controls: list[Quantity]) -> Histories:
    """Mark these inputs as commanded, and add those that are new. A command has no error."""
    names = [control.name for control in controls]
    known = {c.name for c in kind.channels}
    added = tuple(control for control in controls if control.name not in known)
    pairs = zip(kind.channels, kind.instruments, strict=False)
    instruments = tuple(Instrument() if sensor.name in names else own for sensor, own in pairs)
    return replace(
        kind,
        channels=kind.channels + added,
        controls=(*kind.controls, *names),
        instruments=instruments and instruments + (Instrument(),) * len(added),
        strides=kind.strides and kind.strides + (1,) * len(added),
    )


def at_one_lead(layout: Layout) -> Layout:
    """The layout of one field by itself, with its channels' own names."""
    if len(leads := layout.inputs.leads) < 2:
        return layout
    first = layout.channels[: len(layout.channels) // len(leads)]
    return replace(layout, channels=tuple(Quantity(each.base, each.units) for each in first))


def valid_times(layout: Layout, times: Array | None) -> Array | None:
    """(windows, leads): the times that windows issued at `times` predict, if they have dates."""
    leads = np.array(layout.inputs.leads)
    return None if times is None or not len(leads) else steps_later(layout, times, leads)


def steps_later(layout: Layout, times: Array, steps: Array) -> Array | None:
    """(times, steps): each date, so many steps later. None if the steps have no known length."""
    kind = layout.inputs
    times = times.astype("datetime64[us]")[:, None]
    if kind.step is None:
        return None
    if kind.step.months:
        months = times.astype("datetime64[M]")
        within = np.minimum(times - months, np.timedelta64(27, "D"))  # which every month has
        return (months + steps * kind.step.months).astype(times.dtype) + within
    seconds = kind.step.seconds or kind.step.length * (seconds_in(kind.time_units) or 1)
    return times + np.rint(1e6 * seconds * steps).astype("timedelta64[us]") if seconds else None


def _side_by_side(fields: Fields, numbers: Array) -> Fields:
    """Each row of numbers as one field, with all their channels. The number -1 gives NaN."""

    def read(rows: Array, points: slice) -> Array:
        parts = [
            np.where((own < 0)[:, None, None], np.nan, fields.read(own.clip(min=0), points))
            for own in numbers[rows].T
        ]
        return np.concatenate(parts, axis=2)

    channels = fields.channels * numbers.shape[1]
    return Fields(read, np.arange(len(numbers)), fields.points, channels, fields.dtype)

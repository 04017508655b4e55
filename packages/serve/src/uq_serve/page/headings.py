"""What the page's band is for, and what it was made from."""

import numpy as np

from uq_core.arrays import Array
from uq_core.data.forecast import valid_times
from uq_core.data.layout import Histories, Layout
from uq_core.evaluation import steps_in_words
from uq_serve.messages.replies import time_in_words
from uq_serve.readings.shown import Shown


def forecast_times(shown: Shown, channel: int) -> Array | None:
    """(recent windows,): the time that a channel forecasts, if it is a forecast with dates."""
    layout = shown.sensor.layout
    valid = valid_times(layout, shown.recent.times)
    return None if valid is None else valid[:, layout.inputs.leads.index(_lead(layout, channel))]


def heading(shown: Shown, channel: int) -> str:
    """Such as "Forecast for 2024-02-13"."""
    layout = shown.sensor.layout
    if (ahead := forecast_times(shown, channel)) is not None:
        return f"Forecast for {time_in_words(ahead[-1])}"
    if lead := _lead(layout, channel):
        return f"Forecast for {steps_in_words(layout.inputs, lead)} after the last request"
    times = shown.recent.times
    return f"Estimate for {'the last request' if times is None else time_in_words(times[-1])}"


def basis(shown: Shown) -> str:
    """Which readings it rests on. This is where the page explains the word "window"."""
    kind = shown.sensor.layout.inputs
    if not isinstance(kind, Histories):
        return ""
    times = shown.recent.times
    end = "the last request" if times is None else time_in_words(times[-1])
    words = f"It is made from the readings of {end}."
    if kind.steps > 1:
        span = steps_in_words(kind, kind.steps)
        words = f"It is made from a window of readings: the {span} up to {end}."
    newest = shown.recent.inputs[-1, -1]
    if (read := np.count_nonzero(~np.isnan(newest))) < len(newest):
        words += f" Of {len(newest):,} sensors, {read:,} reported then."
    return words


def _lead(layout: Layout, channel: int) -> int:
    return layout.channels[channel].lead or max(layout.inputs.leads, default=0)

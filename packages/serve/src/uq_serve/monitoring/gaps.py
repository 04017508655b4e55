"""What is missing from the window on the page: whole steps, or one sensor's readings."""

from collections.abc import Sequence

import numpy as np

from uq_core.arrays import Array
from uq_core.data.forecast import steps_later
from uq_core.data.layout import Histories
from uq_core.evaluation import steps_in_words
from uq_readers import listing
from uq_serve.messages.replies import time_in_words
from uq_serve.readings.shown import Shown

CHECK_A_DEAD_SENSOR = "Check its power, its wiring and its logger."
_MOST_DESCRIBED = 3


def skipped_steps(shown: Shown) -> Array:
    """(steps,): those for which no sensor reported, since the feed began."""
    kind = shown.sensor.layout.inputs
    measured = [at for at, own in enumerate(kind.channels) if own.name not in kind.controls]
    window = shown.recent.inputs[-1]
    skipped = np.all(np.isnan(window[:, measured]), axis=1) & bool(measured)
    skipped[: len(window) - (shown.collected or len(window))] = False
    return skipped


def own_gaps(shown: Shown) -> Array:
    """(steps, sensors): where a sensor has no reading though others have, since the feed began."""
    gaps = np.isnan(shown.recent.inputs[-1]) & ~skipped_steps(shown)[:, None]
    return gaps[-(shown.collected or 0) :]


def last_reading(shown: Shown, at: int) -> tuple[float | None, np.datetime64 | None]:
    """A sensor's newest reading that is held, and its time if the readings have dates."""
    log = shown.log
    readings = log.inputs[-1, :, at] if log.times is None else log.inputs[:, -1, at]
    if not len(read := np.flatnonzero(~np.isnan(readings))):
        return None, None
    return float(readings[read[-1]]), None if log.times is None else log.times[read[-1]]


def silence_of(shown: Shown, at: int) -> str:
    """Completes a sentence about a sensor that has no reading for the newest step."""
    reading, time = last_reading(shown, at)
    if time is None:
        return "is not reporting."
    units = shown.sensor.layout.inputs.channels[at].units
    read = f"{reading:.5g} {units}".strip()
    return f"has not reported since {time_in_words(time)}, when it read {read}."


def gaps_in_words(shown: Shown, missing: Sequence[str]) -> list[str]:
    """Sentences on the sensors that core names as `missing`, which is all for a skipped step."""
    if not isinstance(shown.sensor.layout.inputs, Histories):
        return [f"Missing: {listing(missing)}."]
    names = shown.sensor.sensors
    gaps = own_gaps(shown)[:, : len(names)]
    dead = np.flatnonzero(gaps[-1]).tolist()
    sentences = _skipped(shown)
    sentences += [f"{names[at]} {silence_of(shown, at)}" for at in dead[:_MOST_DESCRIBED]]
    if others := [names[at] for at in dead[_MOST_DESCRIBED:]]:
        sentences.append(f"Also not reporting: {listing(others)}.")
    if dead:
        sentences.append(
            "Check their power, wiring and logger." if dead[1:] else CHECK_A_DEAD_SENSOR
        )
    if earlier := [names[at] for at in np.flatnonzero(gaps.any(axis=0) & ~gaps[-1])]:
        sentences.append(f"The recent readings of {listing(earlier)} have a gap.")
    return sentences


def _skipped(shown: Shown) -> list[str]:
    skipped = skipped_steps(shown)
    if not skipped.any():
        return []
    layout = shown.sensor.layout
    span = steps_in_words(layout.inputs, int(skipped.sum()))
    words = f"One {span[2:]} is missing" if span.startswith("1 ") else f"{span} are missing"
    times = shown.recent.times
    back = np.flatnonzero(skipped) + 1 - len(skipped)
    dates = None if times is None else steps_later(layout, times[-1:], back)
    return [f"{words}." if dates is None else f"{words}: {listing(map(time_in_words, dates[0]))}."]

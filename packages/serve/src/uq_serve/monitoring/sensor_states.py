"""What an operator needs to know about each sensor."""

import numpy as np

from uq_core.arrays import Array
from uq_core.data.layout import Histories
from uq_serve.messages.replies import stamp, time_in_words
from uq_serve.messages.views import Level, SensorState
from uq_serve.monitoring.gaps import CHECK_A_DEAD_SENSOR, last_reading, own_gaps
from uq_serve.readings.shown import Shown

_Words = tuple[str, Level, str]  # the state, its level, and the detail


def sensor_states(shown: Shown) -> list[SensorState]:
    """Describe each sensor in the window on the page. Input fields have none."""
    kind = shown.sensor.layout.inputs
    if not isinstance(kind, Histories):
        return []
    states = []
    gaps = own_gaps(shown)
    unnoticed = shown.sensor.unnoticed_errors
    for at, channel in enumerate(kind.channels):
        reading, read = last_reading(shown, at)
        aside = shown.aside[:, at]
        changed = 1 + max(np.flatnonzero(aside != aside[-1]), default=-1)
        since = time_in_words(shown.times[changed]) + ("" if changed else " or earlier")
        if aside[-1]:
            state, level, detail = _set_aside(shown, at, since)
        elif channel.name in shown.disagreeing:
            state, level, detail = _disagreeing(shown, channel.name)
        else:
            state, level, detail = _in_use(shown, at, since, gaps[:, at])
        states.append(
            SensorState(
                name=channel.name,
                state=state,
                set_aside=bool(aside[-1]),
                level=level,
                reading=reading,
                last_read=None if read is None or read == shown.times[-1] else stamp(read),
                expected=shown.band.expected[0].get(channel.name, (None, None))[1],
                unnoticed=unnoticed.get(channel.name),
                units=channel.units,
                since=stamp(shown.times[changed]) if aside.any() else None,
                detail=detail,
            )
        )
    return states


def _disagreeing(shown: Shown, name: str) -> _Words:
    if shown.disagreement and name in shown.disagreement.facts.get("repaired", ()):
        return "recovering", "warning", "Its newest readings fit the others again."
    share = shown.verification and shown.verification.inside.get(name)
    few = "Too few" if share is None else f"Only {share:.0%}"
    return "disagrees", "alarm", f"{few} of its readings fit the others."


def _set_aside(shown: Shown, at: int, since: str) -> _Words:
    detail = f"Set aside since {since}."
    if not (sound := shown.sound_steps(at)):
        return "set aside", "alarm", f"{detail} Check the instrument, its wiring and its units."
    detail += (
        f" It agrees with the others again, for {sound} of the window's "
        f"{shown.recent.inputs.shape[1]} steps. It is used again once the bad readings have left "
        "the window."
    )
    return "recovering", "warning", detail


def _in_use(shown: Shown, at: int, since: str, gaps: Array) -> _Words:
    if shown.collected == 0:
        return "collecting", "note", ""
    if gaps[-2:].all():
        return "missing", "warning", f"It is not reporting. {CHECK_A_DEAD_SENSOR}"
    if np.isnan(shown.recent.inputs[-1, -1, at]):
        return "no reading yet", "warning", "It has none for the newest step."
    if gaps.any():
        return "gap", "warning", "It is reporting, but the window still holds an earlier gap."
    # Where the input as a whole is in doubt, no single sensor has been cleared.
    doubted = any(own.withdraws and not own.cause.is_of_place for own in shown.band.causes[0])
    if not shown.band.has_band[0] or (doubted and not shown.aside[-1].any()):
        return "unchecked" if shown.collected is None else "reporting", "note", ""
    if shown.aside[:, at].any():
        return "sound again", "ok", f"Not set aside since {since}."
    return "ok", "ok", _fit(shown, at)


def _fit(shown: Shown, at: int) -> str:
    """How it does in the test of `uq verify`, which may take long to reject it."""
    channel = shown.sensor.layout.inputs.channels[at]
    share = shown.verification and shown.verification.inside.get(channel.name)
    if share is None or (reach := shown.sensor.unnoticed_errors.get(channel.name)) is None:
        return ""
    within = f"{float(f'{reach:.2g}'):g} {channel.units}".strip()
    return f"Of late, {share:.0%} fit the others to within {within}."

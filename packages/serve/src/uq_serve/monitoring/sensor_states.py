"""What an operator needs to know about each sensor."""

import numpy as np

from uq_core import Band
from uq_core.data.layout import Histories
from uq_serve.checks import Checks
from uq_serve.messages.replies import stamp, time_in_words
from uq_serve.messages.views import Level, SensorState

_Words = tuple[str, Level, str]  # the state, its level, and the detail


def sensor_states(
    checks: Checks, band: Band, collected: int | None, disagreeing: tuple[str, ...]
) -> list[SensorState]:
    """Describe each sensor in the last of the checked windows, whose band this is."""
    kind, states = checks.sensor.layout.inputs, []
    for at, channel in enumerate(kind.channels if isinstance(kind, Histories) else ()):
        readings, aside = checks.recent.inputs[-1, :, at], checks.aside[:, at]
        changed = 1 + max(np.flatnonzero(aside != aside[-1]), default=-1)
        since = time_in_words(checks.times[changed]) + " or earlier" * (not changed)
        if aside[-1]:
            state, level, detail = _set_aside(checks, at, since)
        elif channel.name in disagreeing:
            state, level, detail = "disagrees", "alarm", _share_inside(checks, channel.name)
        else:
            state, level, detail = _in_use(checks, at, band, collected)
            if state == "ok" and aside.any():
                state, detail = "sound again", f"Not set aside since {since}."
        states.append(
            SensorState(
                name=channel.name,
                state=state,
                level=level,
                reading=next((value for value in readings[::-1] if not np.isnan(value)), None),
                expected=band.expected[0].get(channel.name, (None, None))[1],
                units=channel.units,
                since=stamp(checks.times[changed]) if aside.any() else None,
                detail=detail,
            )
        )
    return states


def _share_inside(checks: Checks, name: str) -> str:
    share = checks.verification and checks.verification.inside.get(name)
    if share is None:
        return "Too few of its readings fit the others."
    return f"Only {share:.0%} of its readings fit the others."


def _set_aside(checks: Checks, at: int, since: str) -> _Words:
    sound, detail = checks.sound_steps(at), f"Set aside since {since}."
    if not sound:
        return "set aside", "alarm", f"{detail} Check the instrument, its wiring and its units."
    steps = checks.recent.inputs.shape[1]
    detail += (
        f" It agrees with the others again, for {sound} of the window's {steps} "
        "steps. It is used again once the bad readings have left the window."
    )
    return "recovering", "warning", detail


def _in_use(checks: Checks, at: int, band: Band, collected: int | None) -> _Words:
    if collected == 0:
        return "collecting", "note", ""
    gaps = np.isnan(checks.recent.inputs[-1, -(collected or 0) :, at])
    if gaps[-2:].all():
        return "missing", "warning", "It is not reporting."
    if gaps[-1]:
        return "no reading yet", "warning", "It has none for the newest step."
    if gaps.any():
        return "gap", "warning", "It is reporting, but the window still holds an earlier gap."
    # Where the input as a whole is in doubt, no single sensor has been cleared.
    if not band.has_band[0] or not (band.within_promise[0] or checks.aside[-1].any()):
        return "unchecked" if collected is None else "reporting", "note", ""
    return "ok", "ok", ""

"""How long a run's step lasts at the plant, and what to tell a user where that is unknown."""

import re
from contextlib import suppress
from copy import copy
from dataclasses import replace
from math import isclose

from uq_core import InputError, Sensor
from uq_core.data.layout import Histories, Layout, Step, seconds_in
from uq_core.io import convert

_SHORTEST_SECONDS = 1e-3
_LONGEST_SECONDS = 31 * 86_400
_DURATION = re.compile(r"(\d*\.?\d+) *([A-Za-z]+)")
_STATE_IT = "start the service with --step, as in --step 2min"
_SEND_WHOLE = "Send them as `readings`, to /predict or /truth."


def live_step(layout: Layout) -> Step | None:
    """The step of the run's dated rows, if it takes any.

    Times with no unit count in seconds, as they do in `uq predict`.
    """
    step = layout.inputs.step
    if step is None or step.dated:
        return step
    units = layout.inputs.time_units
    seconds = step.length * (seconds_in(units or "s") or 0)
    if not _SHORTEST_SECONDS <= seconds <= _LONGEST_SECONDS:
        return None
    return Step(seconds, instants=True)


def assumption(layout: Layout) -> str:
    """What was assumed of the run's unit of time, if anything was."""
    step = layout.inputs.step
    if step is None or step.dated or layout.inputs.time_units or not live_step(layout):
        return ""
    return (
        f"The run's times have no unit, so rows must be {step.length:g} s apart. If a step is "
        f"really longer or shorter, or the rows are finer, {_STATE_IT}."
    )


def why_not_live(layout: Layout) -> str:
    """Why the run's step is not known for sure, and the way out."""
    kind = layout.inputs
    if not isinstance(kind, Histories):
        return f"This run takes whole input fields, and no dated rows. {_SEND_WHOLE}"
    if _is_of_whole_histories(kind):
        return (
            "This run takes whole histories from their start, which a rolling window is not. "
            f"{_SEND_WHOLE} For dated rows, train it with --set window=STEPS."
        )
    if kind.step is None or not kind.step.length:
        return f"This run has no step in time. To say how often to read the plant, {_STATE_IT}."
    step = f"{kind.step.length:g} {kind.time_units or 'in a unit that its data did not state'}"
    return f"This run's step is {step}. To say how long that is at the plant, {_STATE_IT}."


def at_step(sensor: Sensor, duration: str | None) -> Sensor:
    """The same sensor, whose step lasts for a duration such as `2min`, or as its own units say."""
    kind = sensor.layout.inputs
    stated = None if duration is None else _seconds(duration)
    if not isinstance(kind, Histories) or _is_of_whole_histories(kind):
        if stated:
            raise InputError(f"--step does not apply. {why_not_live(sensor.layout)}")
        return sensor
    step = kind.step or Step()
    own = step.seconds or _trained_seconds(kind)
    if stated and (own or step.months) and not isclose(stated, own, rel_tol=1e-3):
        trained = f"steps of {own:g} s" if own else "months"
        raise InputError(
            f"--step is {duration}, but the run was trained on {trained}. Leave it out."
        )
    if step.dated or not (own or stated):
        return sensor
    timed = replace(kind, step=Step(length=own or stated or 0), time_units="s")
    live = copy(sensor)
    live.layout = replace(sensor.layout, inputs=timed)
    return live


def _is_of_whole_histories(kind: Histories) -> bool:
    return kind.step is None and len(kind.times) > 1


def _trained_seconds(kind: Histories) -> float:
    """0 unless the training data stated a unit of time."""
    if kind.step is None or not kind.time_units:
        return 0
    if unit := seconds_in(kind.time_units):
        return kind.step.length * unit
    with suppress(InputError):
        return float(convert(kind.step.length, kind.time_units, "s", "time"))
    return 0


def _seconds(duration: str) -> float:
    found = _DURATION.fullmatch(duration.strip())
    seconds = float(found[1]) * (seconds_in(found[2]) or 0) if found else 0
    if not _SHORTEST_SECONDS <= seconds <= _LONGEST_SECONDS:
        raise InputError(
            f"--step is '{duration}', but must be from 1 ms to 31 days, with its unit. Write it "
            "as in 500ms, 10s, 2min, 1h or 1d."
        )
    return seconds

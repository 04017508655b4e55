"""Whether all is well, and what to do if not. The page and the metrics both say this."""

from collections.abc import Iterator
from math import exp, log
from typing import get_args

import numpy as np

from uq_serve import clock
from uq_serve.feed import Feed
from uq_serve.latest import Latest
from uq_serve.limits import Limits
from uq_serve.replies import Drift
from uq_serve.rolling import dated_step, step_length
from uq_serve.views import Condition, ConditionName, Level

COUNTED_TRUTHS = 100  # behind the running coverage
_SILENT_STEPS = 2
# Bounds on the chance that a sound band would cover so little.
_ALARM_CHANCE, _WARNING_CHANCE = 0.01, 0.2


def conditions(feed: Feed, drift: Drift, limits: Limits) -> list[Condition]:
    """Return all that keeps the page from being green, gravest first."""
    latest, found = feed.latest, list(_coverage(drift))
    if latest is None:
        advice = "No readings have come yet. Push them to /readings."
        if not feed.takes_pushes:
            advice = "No whole field has been asked of /predict yet."
        if feed.store.foreign:
            advice += " The stored readings belong to another run, so they are not used."
        found.append(_condition("waiting", "note", advice))
    else:
        found += [*_silence(feed, latest, limits), *_window(latest)]
    return sorted(found, key=lambda condition: get_args(ConditionName).index(condition.name))


def chance_of(coverage: float, target: float, truths: int) -> float:
    """Chernoff's bound on the chance of so low a mean of independent shares that aim at target."""
    if coverage >= target:
        return 1.0
    pairs = ((coverage, target), (1 - coverage, 1 - target))
    return exp(-truths * sum(seen * log(seen / due) for seen, due in pairs if seen > 0))


def _condition(name: ConditionName, level: Level, advice: str, title: str = "") -> Condition:
    return Condition(name=name, level=level, title=title or name, advice=advice)


def _coverage(drift: Drift) -> Iterator[Condition]:
    if drift.recent_coverage is None:
        return
    truths = min(drift.updates, COUNTED_TRUTHS)
    chance = chance_of(drift.recent_coverage, drift.target, truths)
    seen = f"Recent bands held at {drift.recent_coverage:.0%}, not {100 * drift.target:.4g}%."
    if chance < _ALARM_CHANCE:
        advice = (
            f"{seen} Do not rely on the band. Check the truth's units and places. If they are "
            "right, keep sending truth, which widens the band, or train again on recent data."
        )
        yield _condition("low coverage", "alarm", advice)
    elif chance < _WARNING_CHANCE:
        advice = f"{seen} So few truths could miss by chance. Send more, to find out."
        yield _condition("coverage in doubt", "warning", advice)


def _silence(feed: Feed, latest: Latest, limits: Limits) -> Iterator[Condition]:
    step, allowed = dated_step(feed.sensor.layout), limits.silent_seconds
    if allowed is None and step is not None:
        allowed = _SILENT_STEPS * float(step_length(step) / np.timedelta64(1, "s"))
    age = clock.seconds_since(latest.advanced)
    if allowed is not None and age > allowed:
        advice = (
            f"No new reading has come for {clock.in_words(age)}, so the maps do not show the "
            "present. Check the logger and the program that sends its readings."
        )
        yield _condition("silent", "alarm", advice)


def _window(latest: Latest) -> Iterator[Condition]:
    (window,) = latest.about.windows
    reason = f"{window.reason[:1].upper()}{window.reason[1:]}."
    aside = [name for name in window.faulty_sensors if name not in window.missing_sensors]
    if window.has_band and not window.within_promise:
        advice = f"{reason} The band is only a guide, so base no decision on it. "
        if aside:
            advice += (
                f"It ignores {', '.join(aside)}, and a reading that looks wrong may be true. If "
                "you find the instrument at fault, send null in place of its bad readings: the "
                "band is then calibrated without it, and can be used."
            )
        else:
            advice += "Check whether the plant is in a state that the training data lacks."
        yield _condition("outside the promise", "alarm", advice)
    elif latest.collected is not None and window.status != "suspect":
        steps = latest.checks.recent.inputs.shape[1]
        advice = f"A window needs {steps} steps of readings. " + (
            "Until it is full, the band is calibrated for the steps that are there."
            if window.has_band
            else "A band comes once there are enough; to have one now, push earlier rows."
        )
        yield _condition("collecting", "note", advice, f"collecting, {latest.collected} of {steps}")
    elif not window.has_band:
        yield _condition("no band", "alarm", f"{reason} Check the sensors below, and their logger.")
    elif window.status != "ok":
        advice = f"{reason} The band allows for this, and can be used."
        yield _condition("degraded", "warning", advice)
    if latest.incomplete:
        advice = f"{latest.incomplete}, so the page still shows the window before."
        yield _condition("step incomplete", "warning", advice)
    if latest.disagreeing:
        advice = (
            f"Of late, the readings of {', '.join(latest.disagreeing)} are not what the "
            "other sensors imply. Do not rely on the band. Check those instruments. If they are "
            "sound, the plant differs from the training data: train again on data that spans it."
        )
        yield _condition("unlike the training data", "alarm", advice)

"""The page's and the metrics' names for what core has found, with advice on each."""

from collections.abc import Iterator, Sequence
from typing import get_args

from uq_core.conformal import Cause, Reason
from uq_core.evaluation import steps_in_words
from uq_core.sensor import DOUBTING_CHANCE, DriftState
from uq_serve import clock
from uq_serve.messages.views import Condition, ConditionName, Level, LinkState
from uq_serve.monitoring.gaps import gaps_in_words
from uq_serve.readings.cadence import assumption
from uq_serve.readings.feed import Feed
from uq_serve.readings.shown import Shown

_OWN_CONDITION = (Cause.SILENT, Cause.LOW_COVERAGE, Cause.UNLIKE_PLANT)


def conditions(feed: Feed, links: Sequence[LinkState] = ()) -> list[Condition]:
    """Return all that keeps the page from being green, gravest first."""
    shown = feed.shown
    reasons = feed.sensor.doubts if shown is None else shown.band.causes[0]
    found = list(_coverage(feed.sensor.drift, feed.sensor.target, reasons))
    if shown is None:
        advice = "No readings have come yet. Push them to /readings."
        if any(link.role == "source" for link in links):
            advice = "No step's readings have come from the source yet."
        elif not feed.takes_pushes:
            advice = "No whole field has been asked of /predict yet."
        if feed.store.foreign:
            advice += " The stored readings belong to another run, so they are not used."
        found.append(_condition("waiting", "note", advice))
    else:
        found += [*_silence(shown), *_window(shown)]
    for link in links:
        if link.trouble:
            advice = f"The {link.role}, {link.address}, does not work. {link.trouble}"
            found.append(_condition("disconnected", "warning", advice))
    return sorted(found, key=lambda condition: get_args(ConditionName).index(condition.name))


def _condition(name: ConditionName, level: Level, advice: str, title: str = "") -> Condition:
    return Condition(name=name, level=level, title=title or name, advice=advice)


def _has(reasons: Sequence[Reason], *causes: Cause) -> bool:
    return any(reason.cause in causes for reason in reasons)


def _coverage(drift: DriftState, target: float, reasons: Sequence[Reason]) -> Iterator[Condition]:
    if drift.recent_coverage is None:
        return
    seen = f"Recent bands held at {drift.recent_coverage:.0%}, not {100 * target:.4g}%."
    if _has(reasons, Cause.LOW_COVERAGE):
        advice = (
            f"{seen} Do not rely on the band. Check the truth's units and places. If they are "
            "right, keep sending truth, which widens the band, or train again on recent data."
        )
        yield _condition("low coverage", "alarm", advice)
    elif drift.chance(target) < DOUBTING_CHANCE:
        advice = f"{seen} That may be chance, or already made up for. Send more truth, to find out."
        yield _condition("coverage in doubt", "warning", advice)


def _silence(shown: Shown) -> Iterator[Condition]:
    if _has(shown.band.causes[0], Cause.SILENT):
        age = clock.in_words(clock.seconds_since(shown.advanced))
        advice = (
            f"No new reading has come for {age}, so the maps do not show the "
            "present. Check the logger and the program that sends its readings. "
            f"{assumption(shown.sensor.layout)}"
        )
        yield _condition("silent", "alarm", advice.strip())


def _in_words(shown: Shown, reasons: Sequence[Reason]) -> str:
    words = "; ".join(str(each) for each in reasons if each.cause is not Cause.MISSING)
    sentences = [f"{words[0].upper()}{words[1:]}."] if words else []
    for each in reasons:
        sentences += gaps_in_words(shown, each.sensors) if each.cause is Cause.MISSING else []
    return " ".join(sentences)


def _window(shown: Shown) -> Iterator[Condition]:
    (window,) = shown.about.windows
    reasons = [each for each in shown.band.causes[0] if each.cause not in _OWN_CONDITION]
    reason = _in_words(shown, reasons)
    aside = [name for name in window.faulty_sensors if name not in window.missing_sensors]
    lacking = (Cause.NO_BAND, Cause.NO_BAND_FOR_OUTAGE, Cause.TOO_LITTLE_LEFT, Cause.MISSING)
    if shown.band.promised.any() and reasons and all(each.cause.is_of_place for each in reasons):
        advice = f"{reason} There, the band is only a guide. A map below shows where."
        yield _condition("partly covered", "note", advice)
    elif window.has_band and any(each.withdraws for each in reasons):
        subject = "Where it is marked, the band" if shown.band.promised.any() else "The band"
        advice = f"{reason} {subject} was not calibrated for this, so it is only a guide. "
        advice += "Base no decision on it. "
        if aside:
            advice += (
                f"It ignores {', '.join(aside)}, and a reading that looks wrong may be true. If "
                "you find the instrument at fault, send null in place of its bad readings: the "
                "band is then calibrated without it, and can be used."
            )
        elif _has(reasons, Cause.PARTLY_LOGGED):
            advice += "Push the rest of that step's readings, or null in place of those that came."
        else:
            advice += "Check whether the plant is in a state that the training data lacks."
        yield _condition("outside the promise", "alarm", advice)
    elif shown.collected is not None and all(each.cause in lacking for each in reasons):
        steps = shown.recent.inputs.shape[1]
        needed = steps_in_words(shown.sensor.layout.inputs, steps)
        advice = f"A band is made from the last {needed} of readings. " + (
            "Until all have come, it is calibrated for those that are there."
            if window.has_band
            else "A band comes once there are enough; to have one now, push earlier rows."
        )
        yield _condition("collecting", "note", advice, f"collecting, {shown.collected} of {steps}")
    elif not window.has_band:
        yield _condition("no band", "alarm", f"{reason} Check the sensors below, and their logger.")
    elif reasons:
        yield _condition("degraded", "warning", f"{reason} The band allows for this.")
    if shown.incomplete:
        advice = f"{shown.incomplete}, so the page still shows the step before."
        yield _condition("step incomplete", "warning", advice)
    if unlike := shown.disagreement:
        yield _condition("unlike the training data", "alarm", _disagreement(shown, unlike))


def _disagreement(shown: Shown, unlike: Reason) -> str:
    names = ", ".join(unlike.sensors)
    if unlike.facts.get("repaired") == unlike.sensors:
        wait = steps_in_words(shown.sensor.layout.inputs, unlike.facts["due"])
        return (
            f"The readings of {names} fit the other sensors again, as after a repair. Do not rely "
            f"on the band for {wait} more, or until you send null in place of the bad readings."
        )
    return (
        f"Of late, the readings of {names} are not what the other sensors imply. Do not rely on "
        "the band. First check those instruments, and send null in place of any readings that "
        "prove bad. If they were sound all along, the plant differs from the training data: let "
        "uq adapt learn it."
    )

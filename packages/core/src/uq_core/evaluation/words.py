"""Counts and spans of time, as people say them."""

from uq_core.data.layout import DAY, Inputs, Step

_SPANS = {"day": DAY, "hour": 3600, "minute": 60}


def how_many(count: float, noun: str) -> str:
    """Such as "1 step" or "2,500 steps"."""
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"


def steps_in_words(inputs: Inputs, count: int) -> str:
    """So many of a run's steps, such as "3 days", or "3 steps" if they have no known length."""
    step = inputs.step or Step()
    if step.months:
        return how_many(count * step.months, "month")
    if not step.seconds:
        return how_many(count, "step")
    unit = next((unit for unit, size in _SPANS.items() if step.seconds % size == 0), "second")
    return how_many(count * step.seconds / _SPANS.get(unit, 1), unit)

"""What the user asks a band to promise."""

from dataclasses import dataclass

from uq_core.errors import InputError

SMALLEST = 1e-9


@dataclass(frozen=True)
class Level:
    """The rate that a band is to keep. `Level(0.05)` asks for 95%."""

    alpha: float = 0.05  # the miss rate
    delta: float | None = None  # for `functional`: the share of fields that may miss more
    confidence: float | None = None  # that the promise holds for this one calibration set

    def __post_init__(self) -> None:
        examples = {"alpha": "0.05 for a 95% band", "delta": "0.1", "confidence": "0.9"}
        for name, example in examples.items():
            value = getattr(self, name)
            if value is not None and not SMALLEST <= value <= 1 - SMALLEST:
                raise InputError(
                    f"{name} is {value}, but must be between 0 and 1, such as {example}."
                )


def percent(share: float) -> str:
    """A share in words, such as `95%`."""
    return f"{100 * share:.10g}%"


def with_confidence(level: Level) -> str:
    """The words that a promise adds for confidence in the calibration set."""
    if level.confidence is None:
        return ""
    return f" (with {percent(level.confidence)} confidence in this calibration set)"

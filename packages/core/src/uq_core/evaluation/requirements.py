"""Conditions on the test metrics, with which a run can gate a pipeline."""

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from uq_core.errors import InputError, suggestion
from uq_core.evaluation.verdict import lookup

_BAND = ("coverage", "mean_width", "interval_score")
_MEASURES = ("relative_l2", "mae", "rmse", "relative_error", *_BAND)
METRICS = (
    *_MEASURES,
    *("min_coverage", "max_error", "field_pass_rate", "promised.rate"),
    *("hot_coverage", "peak_coverage", "peak_error", "peak_width"),
    *(f"tracked.{name}" for name in (*_BAND, "promised_rate")),
    *(f"weighted.{name}" for name in _MEASURES),
)
_SHARES = ("coverage", "rate")  # as the names of shares end
_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_FORM = re.compile(r"([^<>]+)(>=|<=|>|<)\s*([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)\s*(%?)")


@dataclass(frozen=True)
class Requirement:
    text: str
    path: tuple[str, ...]
    comparison: str
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        match = _FORM.fullmatch(text.strip())
        if match is None:
            raise InputError(
                f"--require is '{text}', but must be like 'coverage>=0.9' or 'relative_l2<2%'. "
                "Put it in quotes, or the shell takes > and < for itself."
            )
        name = match[1].strip()
        channel = re.fullmatch(r"channels\.(.+)\.(\w+)", name)
        if name not in METRICS and not (channel and channel[2] in _MEASURES):
            raise InputError(
                f"--require names '{name}', which is no metric.{suggestion(name, METRICS)} "
                f"Metrics: {', '.join(METRICS)}, and channels.NAME.rmse and the like."
            )
        bound = float(match[3]) / (100 if match[4] else 1)
        path = ("channels", *channel.groups()) if channel else tuple(name.split("."))
        if bound > 1 and path[-1].endswith(_SHARES):
            raise InputError(
                f"In '{text}', {name} is a share. Write {bound / 100:g} or {bound:g}%."
            )
        return cls(text.strip(), path, match[2], bound)

    def check(self, metrics: Mapping[str, Any]) -> dict[str, Any]:
        """A metric that this run does not have counts as not met."""
        value = lookup(metrics, self.path)
        met = value is not None and _COMPARISONS[self.comparison](value, self.bound)
        return {"condition": self.text, "value": value, "met": met}

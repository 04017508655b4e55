"""The sources' own formulas. The `paper` preset reports them for comparison; no band uses them."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, exp, log, prod, sqrt
from typing import TypeAlias

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.level import Level
from uq_core.conformal.pointwise import Pointwise
from uq_core.conformal.ranks import kth_smallest
from uq_core.conformal.scoring import Scores
from uq_core.errors import InputError


@dataclass(frozen=True, eq=False)
class PublishedBand:
    thresholds: Array  # (points, channels)
    details: dict[str, float | int | str]


PublishedRule: TypeAlias = Callable[[Scores, Level], PublishedBand]


def cmco(scores: Scores, level: Level) -> PublishedBand:
    """Eq. 6 of the CMCO paper, which multiplies the conformal quantile by 1.96 again."""
    exact = Pointwise().thresholds(scores, np.ones(scores.shape[1:]), Level(level.alpha))
    return PublishedBand(1.96 * exact, {"rule": "CMCO Eq. 6"})


def uqno_indices(alpha: float, delta: float, fields: int, points: int) -> tuple[int, int]:
    """How many of the largest scores UQNO skips within a field, and then among fields."""
    least = sqrt(log(1 / delta) / (2 * points))
    slack = least + (alpha - least) / 3
    in_field = ceil(points * (alpha - slack))
    among_fields = ceil((fields + 1) * (delta - exp(-2 * points * slack**2)))
    if least >= alpha or not (0 <= in_field < points and 0 <= among_fields < fields):
        raise InputError(
            f"UQNO's published rule has no valid indices for {points} points and {fields} fields "
            f"at alpha {alpha} and delta {delta}."
        )
    return in_field, among_fields


def uqno(scores: Scores, level: Level) -> PublishedBand:
    """UQNO's index rule, whose rank among fields is two too low to keep its promise."""
    fields = len(scores)
    points = prod(scores.shape[1:])
    in_field, among_fields = uqno_indices(level.alpha, level.delta or level.alpha, fields, points)
    needs = np.array([kth_smallest(scores[at].ravel(), points - in_field) for at in range(fields)])
    factor = float(kth_smallest(needs, fields - among_fields))
    details: dict[str, float | int | str] = {
        "rule": "UQNO index rule",
        "domain_index": in_field,
        "function_index": among_fields,
        "factor": factor,
    }
    return PublishedBand(np.full(scores.shape[1:], factor), details)

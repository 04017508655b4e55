"""Whether a model does better than what could be had without it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from uq_core.evaluation.verdict import Metrics, amount, error_share, lookup

_LEAST_GAIN = 0.03  # a share of the rival's error; less may be chance, and is worth nothing


@dataclass(frozen=True)
class Contest:
    """One comparison of errors on the test fields."""

    won: bool
    words: str


def contests(metrics: Metrics, units: Mapping[str, str]) -> Iterator[Contest]:
    """`units` gives each channel's, by name."""
    if (error := metrics.get("relative_l2")) and (
        plain := lookup(metrics, ("mean_field", "relative_l2"))
    ):
        rival = "the mean of the training fields, which needs no sensor"
        figures = f"relative L2 error {error_share(error)}, against {error_share(plain)}"
        yield _contest("It", error / plain, rival, figures)
    if "persistence" not in metrics:
        return
    for name, unit in units.items():
        path = ("channels", name, "rmse") if len(units) > 1 else ("rmse",)
        error, held = lookup(metrics, path), lookup(metrics["persistence"], path)
        if error is not None and held:
            figures = f"RMSE {amount(error, unit)}, against {amount(held, unit)}"
            rival = "persistence, which holds an estimate of the present"
            yield _contest(f"The forecast of {name}", error / held, rival, figures)


def _contest(subject: str, ratio: float, rival: str, figures: str) -> Contest:
    won = ratio < 1 - _LEAST_GAIN
    outcome = "beats" if won else "is hardly better than" if ratio < 1 else "is no better than"
    return Contest(won, f"{subject} {outcome} {rival}: {figures}.")

"""How a network's band did at stations that were left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.guarantee import Guarantee
from uq_core.conformal.sites import site_threshold
from uq_core.evaluation.promise import judged

_GROUPS = 20


@dataclass(frozen=True, eq=False)
class LeftOut:
    """Each is (steps, sites), from a model that had seen neither the site nor the test's steps."""

    truth: Array  # NaN at gaps
    scores: Array  # errors over deviations, on the model's scale
    centre: Array
    deviation: Array
    inverse_distance: Array  # the plain rival's estimate
    sites: Array  # (sites,) numbers among the stations
    tested: Array  # (steps,): the later ones, or all of a short record
    moments: Array | None = None  # (steps,) microseconds since 1970, if the steps have dates

    def thresholds(self, alpha: float) -> Array:
        """(sites,): for the test, each from other sites and, in a long record, earlier steps."""
        scores = self.scores if self.tested.all() else self.scores[~self.tested]
        groups = np.arange(len(self.sites)) % _GROUPS
        found = [site_threshold(scores[:, groups != at], alpha) for at in range(groups.max() + 1)]
        return np.array(found)[groups]


@dataclass(frozen=True, eq=False)
class SiteTest:
    """The truths of the test and their bands, each (steps, sites)."""

    truth: Array
    mean: Array
    lower: Array
    upper: Array
    times: Array | None = None  # (steps,) dates

    @classmethod
    def of(cls, left: LeftOut, band: Sequence[Array]) -> "SiteTest":
        """`band` is for all the steps."""
        truth, mean, lower, upper = (part[left.tested] for part in (left.truth, *band))
        times = None if left.moments is None else left.moments[left.tested].astype("M8[us]")
        return cls(truth, mean, lower, upper, times)

    @property
    def parts(self) -> tuple[Array, ...]:
        """The truth, the mean and the two limits."""
        return self.truth, self.mean, self.lower, self.upper

    @property
    def beyond(self) -> Array:
        """How far each truth lies outside its band. NaN at gaps."""
        return np.maximum(np.maximum(self.lower - self.truth, self.truth - self.upper), 0)

    def by_site(self, values: Array) -> Array:
        """(sites,): the mean over each one's truths, and NaN if it has none."""
        known = ~np.isnan(self.truth)
        return np.sum(values, axis=0, where=known) / np.where(known.any(0), known.sum(0), np.nan)

    def metrics(self, guarantee: Guarantee, rival: Array) -> dict[str, Any]:
        """For metrics.json. The verdict takes each site as one case."""
        known = ~np.isnan(self.truth)
        alpha = guarantee.level.alpha
        beyond = self.beyond[known]
        width = (self.upper - self.lower)[known]
        shares = self.by_site(self.beyond == 0)
        return _errors(self.mean[known], self.truth[known]) | {
            "coverage": float(np.mean(beyond == 0)),
            "mean_width": float(width.mean()),
            "interval_score": float(np.mean(width + 2 / alpha * beyond)),
            "promised": judged(shares[~np.isnan(shares)], alpha, guarantee, False, 0),
            "inverse_distance": _errors(rival[known], self.truth[known]),
        }


def _errors(estimate: Array, truth: Array) -> dict[str, Any]:
    errors = np.abs(estimate - truth)
    size = np.linalg.norm(truth)
    return {
        "relative_l2": float(np.linalg.norm(errors) / size) if size else None,
        "rmse": float(np.sqrt(np.mean(errors**2))),
        "mae": float(errors.mean()),
        "max_error": float(errors.max()),
    }

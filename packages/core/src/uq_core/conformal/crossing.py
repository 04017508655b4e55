"""CV+ (Barber et al. 2021): limits from several models, each scored on samples it did not see."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor

import numpy as np

from uq_core.arrays import Array, in_blocks, row_blocks
from uq_core.conformal.ranks import exact
from uq_core.conformal.score import PredictiveDistribution

_MOST_KEPT = 64


def proved_rate(risk: float, samples: int, folds: int) -> float:
    """What their Theorem 4 proves of CV+, where about 1 - risk is usual."""
    of_few_folds = 2 * (1 - 1 / folds) / (samples / folds + 1)
    of_many_folds = (1 - folds / samples) / (folds + 1)
    return max(0.0, 1 - 2 * risk - min(of_few_folds, of_many_folds))


@dataclass(frozen=True, eq=False)
class Margin:
    """Each score puts a candidate limit so many scales from its own model's mean.

    The limit is the candidate of the given rank, counted from the outermost.
    """

    scores: Array  # (models, candidates, *outputs), descending; -inf where a model has fewer
    rank: Array  # ()

    @classmethod
    def widest(cls, thresholds: Array, models: int) -> "Margin":
        """Holds each model's band at these thresholds, and so the band of CV+ too."""
        return cls(np.array([thresholds[None]] * models), np.array(1))

    @classmethod
    def crossed(cls, scores: Array, folds: Array, models: int, alpha: float) -> "Margin":
        """For (samples, values, *outputs) scores. Of each output, `alpha` may be missed."""
        samples, values, *outputs = scores.shape
        # The unseen sample may miss everything, which uses up one sample's worth of the allowance.
        beyond = floor(values * (exact(alpha) * (samples + 1) - 1))
        step = ceil((beyond + 1) / _MOST_KEPT)  # so many scores are stood for by their largest
        kept = np.full((models, beyond // step + 1, *outputs), -np.inf)
        for fold, row in enumerate(kept):
            descending = -np.sort(-scores[folds == fold].reshape(-1, *outputs), axis=0)
            largest = descending[::step][: len(row)]
            row[: len(largest)] = largest
        return cls(kept, np.array(kept.shape[1]))

    def limits(self, each: Sequence[PredictiveDistribution]) -> Sequence[Array]:
        """From each model's (rows, *outputs) prediction, with positive scales, to the limits."""
        scores = self.scores * (1 + 1e-12)  # a truth at the threshold is inside

        def outermost(centres: list[Array], scales: list[Array]) -> Array:
            triples = zip(centres, scales, scores, strict=True)
            candidates = [centre[:, None] + scale[:, None] * own for centre, scale, own in triples]
            return np.sort(np.concatenate(candidates, axis=1), axis=1)[:, -int(self.rank)]

        def of_rows(rows: slice) -> list[Array]:
            some = [own[rows] for own in each]
            lower = -outermost([-own.mean for own in some], [own.scale for own in some])
            return [lower, outermost([own.mean for own in some], [own.above for own in some])]

        count = len(each[0].mean)
        return in_blocks(of_rows, row_blocks(count, scores.size, 2**18), count)

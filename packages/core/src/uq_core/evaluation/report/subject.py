"""What a report is drawn from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.data.geometry import Geometry, Quantity
from uq_core.data.layout import Inputs
from uq_core.evaluation.assessment import Assessment
from uq_core.protocols import Curve

MOST_CHANNELS_DRAWN = 4


@dataclass(frozen=True, eq=False)
class Subject:
    """The test fields, and how their bands did."""

    assessment: Assessment
    geometry: Geometry
    channels: tuple[Quantity, ...]
    # For each of some test samples: its truth, mean, lower and upper limit, (points, channels).
    examples: Callable[[Array], Iterable[Sequence[Array]]]
    times: Array | None = None
    curves: tuple[Curve, ...] = ()
    inputs: Inputs | None = None

    @property
    def drawn(self) -> list[int]:
        """The numbers of the channels that get pictures."""
        present = np.flatnonzero(self.assessment.score.present.any(axis=0))
        return present[:MOST_CHANNELS_DRAWN].tolist()

    @property
    def constant(self) -> Array:
        """(points, channels): the values that never varied in training."""
        return self.assessment.score.present & ~self.assessment.score.counted

    @property
    def missed_share(self) -> Array:
        """(points, channels): the share of each point's truths that were missed; NaN if none."""
        counts = self.assessment.counts
        return self.assessment.misses / np.where(counts > 0, counts, np.nan)

"""All that a study's run folder needs in order to predict."""

from dataclasses import dataclass, replace

from uq_core.arrays import Array
from uq_core.conformal.designs.bands import DesignBands
from uq_core.conformal.designs.trial import HOT_POINTS
from uq_core.conformal.guarantee import Assumptions, Basis, Guarantee
from uq_core.conformal.level import Level, percent
from uq_core.data.designs import DesignForm
from uq_core.data.layout import Layout
from uq_core.models.shapes.encoder import Encoder
from uq_core.models.shapes.likeness import Likeness
from uq_core.sensor.designs.surrogates import Surrogate
from uq_core.sensor.records import History, ModelRecord

SHAPE = "shape"
PARAMETERS = "parameters"


@dataclass(frozen=True, eq=False)
class TrainedStudy:
    """What calibrating again does not change."""

    record: ModelRecord
    history: History
    layout: Layout
    encoder: Encoder
    likeness: Likeness
    surrogates: dict[str, Surrogate]  # by what they are told
    bounds: Array  # (2, channels)
    # Of every design that was simulated, for `uq suggest`.
    parameters: Array  # (designs, parameters)
    outlines: Array  # (designs, probes)

    @property
    def form(self) -> DesignForm:
        assert self.record.designs is not None
        return self.record.designs

    @property
    def folds(self) -> int:
        """1, unless the designs both trained and calibrated."""
        return len(self.surrogates[SHAPE].models)


@dataclass(frozen=True)
class Terms:
    """What was calibrated, and on how many designs."""

    method: str
    claim: str
    level: Level
    risk: float
    designs: int
    best: str  # the surrogate that serves a design to which both apply


@dataclass(frozen=True, eq=False)
class DesignRun:
    """A study's models with their margins."""

    trained: TrainedStudy
    terms: Terms
    bands: dict[str, DesignBands]  # for each surrogate

    @property
    def guarantee(self) -> Guarantee:
        """Of the band on a field."""
        terms = self.terms
        folds = self.trained.folds
        claim = terms.claim
        if folds == 1 and terms.method != "simultaneous":  # each fold has its own hottest points
            claim += (
                f", and on average so do {percent(1 - terms.level.alpha)} of the {HOT_POINTS} "
                "points that are predicted to be highest"
            )
        return Guarantee(
            Basis.THEOREM if folds == 1 else Basis.CROSSED,
            claim,
            terms.level,
            terms.designs,
            rate=1 - terms.risk,
            assumptions=Assumptions(self.trained.record.source.covers),
            folds=folds,
            counted="designs",
        )

    @property
    def quantity_guarantee(self) -> Guarantee:
        """Of the intervals on a peak, a minimum and a mean."""
        level = Level(self.terms.level.alpha)
        rate = 1 - level.alpha
        claim = f"each quantity lies within its interval with probability at least {percent(rate)}"
        return replace(self.guarantee, claim=claim, level=level, rate=rate)

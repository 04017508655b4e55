"""Each kind of prediction as a centre and a scale."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.score import PredictiveDistribution, Score
from uq_core.errors import InputError
from uq_core.io.labels import Labels
from uq_core.io.numeric import FieldShape
from uq_core.workflows.own_model.arguments import (
    require_positive,
    require_same_samples,
    values_of,
)
from uq_core.workflows.own_model.members import Members

# Members that agree at a point, as on a boundary, get this share of their field's usual spread.
_LEAST_SPREAD = 1e-3


class Kind(Enum):
    """What a model gives. A calibration is for one kind."""

    MEAN = "mean"
    SCALE = "scale"
    MEMBERS = "members"
    QUANTILES = "quantiles"

    def __str__(self) -> str:
        words = ("without a scale", "with a scale", "with members alone", "with lower and upper")
        return words[list(Kind).index(self)]


@dataclass(frozen=True, eq=False)
class Flat:
    """Each is (samples, points, channels)."""

    mean: Array  # as the user gave it, or else the middle of the quantiles
    # Of quantiles, their middle and half their distance. Gaps hold stand-ins.
    predicted: PredictiveDistribution
    gaps: Array | None

    def without_gaps(self, values: Array) -> Array:
        """Put NaN wherever there is no prediction."""
        return values if self.gaps is None else np.where(self.gaps, np.nan, values)


@dataclass(frozen=True, eq=False)
class Given:
    """A model's predictions as the user passed them, with any members reduced."""

    kind: Kind
    mean: Any
    scale: Any = None
    lower: Any = None
    upper: Any = None

    @classmethod
    def of(cls, mean: Any, scale: Any, lower: Any, upper: Any, members: Members | None) -> "Given":
        has_quantiles = lower is not None and upper is not None
        spreads = (scale is not None) + (lower is not None or upper is not None) + bool(members)
        if (
            spreads > 1
            or (lower is None) != (upper is None)
            or (mean is None and not has_quantiles)
        ):
            raise InputError(
                "Give a mean, with or without a scale; or members, with no scale; or both lower "
                "and upper quantiles, with or without a mean."
            )
        if members:
            return cls(Kind.MEMBERS, *members.reduced(mean))
        kind = Kind.QUANTILES if has_quantiles else Kind.MEAN if scale is None else Kind.SCALE
        return cls(kind, mean, scale, lower, upper)

    @property
    def template(self) -> Any:
        """The object whose shape and labels the band takes."""
        return self.lower if self.mean is None else self.mean

    def flat(
        self,
        field: FieldShape,
        labels: Labels | None,
        score: Score,
        additive: bool,
        truth: Any = None,
    ) -> Flat:
        """Quantiles that move by an `additive` amount may cross or coincide."""
        given = {"mean": self.mean, "lower": self.lower, "upper": self.upper}
        spread = {"spread": self.scale} if self.kind is Kind.MEMBERS else {}
        require_same_samples(labels, None if spread else self.scale, **given, truth=truth)
        fields = {
            name: _fields(name, own, field, labels)
            for name, own in (given | spread).items()
            if own is not None
        }
        counts = {name: len(own) for name, own in fields.items()}
        if len(set(counts.values())) > 1:
            raise InputError(f"The numbers of samples must be the same, but are {counts}.")
        if self.kind is Kind.QUANTILES:
            centre = np.add(fields["lower"], fields["upper"], dtype=np.float64) / 2
            scale = fields["upper"] - centre
            scale = scale if additive else np.abs(scale)
        elif self.kind is Kind.MEMBERS:
            centre, scale = fields["mean"], fields["spread"]
            scale = np.maximum(scale, _LEAST_SPREAD * _usual(scale, score))
        else:
            centre = fields["mean"]
            scales = values_of("scale", 1.0 if self.scale is None else self.scale, labels)
            scale = field.spread("scale", scales, len(centre))
        if not additive:
            require_positive(_SCALES.get(self.kind, "scale"), scale, score)
        return _with_gaps(fields.get("mean", centre), centre, scale, score)


_SCALES = {Kind.MEMBERS: "The members' spread", Kind.QUANTILES: "upper - lower"}


def _fields(name: str, source: Any, field: FieldShape, labels: Labels | None) -> Array:
    values = values_of(name, source, labels, whole=True)
    if values.ndim == 0 or values.shape[1:] != field.shape:
        raise InputError(
            f"{name} has shape {values.shape}, but the calibration is for samples of shape "
            f"{field.shape} along a first axis. For one sample, pass {name}[None]."
        )
    return field.flatten(values)


def _usual(scale: Array, score: Score) -> Array:
    """(samples, 1, channels): the root mean square of each field's known scales."""
    known = score.counted & ~np.isnan(scale)
    squares = np.square(scale).sum(axis=1, keepdims=True, where=known)
    return np.sqrt(squares / np.maximum(known.sum(axis=1, keepdims=True), 1))


def _with_gaps(mean: Array, centre: Array, scale: Array, score: Score) -> Flat:
    """The stand-in for a scale leaves a floor that is relative to the field's as it would be."""
    if not any(
        np.isnan(own.max(axis=0, initial=0))[score.present].any() for own in (centre, scale)
    ):
        return Flat(mean, PredictiveDistribution(centre, scale), None)
    gaps = np.isnan(centre) | np.isnan(scale)
    usual = _usual(np.where(gaps, np.nan, scale), score)
    scale = np.where(gaps, np.where(usual > 0, usual, 1), scale)
    return Flat(mean, PredictiveDistribution(np.where(gaps, 0, centre), scale), gaps)

"""Whether a design is like those of the study."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array, scattered
from uq_core.conformal.reasons import Cause, Reason
from uq_core.data.geometry import Quantity, described
from uq_core.models.shapes.traits import MEASURES, Traits

_BEYOND_RANGE = 0.1  # as a share of a range
_BEYOND_FURTHEST = 1.25
_BEYOND_MISFIT = 1.5
_ROUNDING = 1e-6
_MESHING = 0.005  # of a box's longest side, or of a typical distance between shapes
_MOST_DETAILS = 8192
_PENALTY = 1e-4  # of the outlines' leading variance


@dataclass(frozen=True, eq=False)
class Likeness:
    """A design is unlike the study if it is further from it than any of the study's own was."""

    ends: Array  # (2, numbers), as seen
    boxes: Array  # (2, 2, axes): the least and the greatest of each side's place
    outlines: Array  # (designs, probes)
    details: Array  # (scales, places, moments)
    furthest: Array  # (1 + scales,): of any design's outline and details from those of the others
    # From an outline to the parameters that go with it, and their largest errors when left out.
    implied: Array  # (probes + 1, parameters)
    misfits: Array

    @classmethod
    def fit(cls, traits: Sequence[Traits], parameters: Array, groups: Array) -> "Likeness":
        numbers = np.array([own.numbers for own in traits])
        ends = np.array([np.fmin.reduce(numbers[:, 0]), np.fmax.reduce(numbers[:, 1])])
        boxes = np.array([own.box for own in traits])
        outlines = np.array([own.outline for own in traits])
        details = np.concatenate([own.details for own in traits], axis=1)
        kept = scattered(details.shape[1], _MOST_DETAILS)
        details = details[:, kept]
        owners = np.repeat(groups, [len(own.places) for own in traits])[kept]
        furthest = np.zeros(1 + len(details))
        for own, group in zip(traits, groups, strict=True):
            of_outline = _nearest(own.outline[None], outlines, groups == group)
            pairs = zip(own.details, details, strict=True)
            of_details = (_nearest(rows, known, owners == group).max() for rows, known in pairs)
            furthest = np.maximum(furthest, [of_outline[0], *of_details])
        boxes = np.array([boxes.min(axis=0), boxes.max(axis=0)])
        return cls(ends, boxes, outlines, details, furthest, *_implied(outlines, parameters))

    def doubts(self, traits: Traits, given: Sequence[Quantity]) -> list[Reason]:
        """`given` names the parameters and the covariates."""
        names = [*(own.label for own in given), *MEASURES]
        reasons = [*self.beyond_range(traits.numbers, names), *self._misplaced(traits.box)]
        reach = _BEYOND_FURTHEST * self.furthest + _MESHING * np.abs(self.details).max()
        distances = np.array(list(map(_nearest, traits.details, self.details))) / reach[1:, None]
        if distances.max() > 1:
            place = traits.places[distances.max(axis=0).argmax()].round(12)
            where = described(list(map(Quantity, "xyz"))[: len(place)], place)
            reasons.append(Reason(Cause.UNLIKE_DETAIL, facts={"place": where}))
        if _nearest(traits.outline[None], self.outlines)[0] > reach[0]:
            reasons.append(Reason(Cause.UNLIKE_SHAPE))
        return reasons or self._mismatched(traits, names)

    def beyond_range(self, numbers: Array, names: Sequence[str]) -> list[Reason]:
        """Check the least and the greatest of the first so many numbers."""
        slack = [_ROUNDING] * (self.ends.shape[1] - len(MEASURES)) + list(MEASURES.values())
        room = _BEYOND_RANGE * np.ptp(self.ends, axis=0) + slack * np.abs(self.ends)
        reasons = []
        for at, name in enumerate(names):
            reasons += _outside(name, numbers[:, at], self.ends[:, at], room[:, at])
        return reasons

    def _misplaced(self, box: Array) -> list[Reason]:
        """A model knows where it is, so even a shifted copy of a shape is new to it."""
        longest = np.max(self.boxes[1, 1] - self.boxes[0, 0])
        room = _BEYOND_RANGE * np.ptp(self.boxes, axis=0) + _MESHING * longest
        reasons = []
        for side, axis in np.ndindex(box.shape):
            name = f"{('least', 'greatest')[side]} {'xyz'[axis]}"
            rooms = np.full(2, room[side, axis])
            reasons += _outside(name, box[[side], axis], self.boxes[:, side, axis], rooms)
        return reasons

    def _mismatched(self, traits: Traits, names: Sequence[str]) -> list[Reason]:
        """A parameter that describes the shape must describe this one."""
        implied = np.r_[traits.outline, 1] @ self.implied
        values = traits.numbers[0, : len(implied)]
        room = (
            _BEYOND_MISFIT * self.misfits + _BEYOND_RANGE * np.ptp(self.ends, axis=0)[: len(values)]
        )
        wrong = np.abs(values - implied) > room + _ROUNDING * np.abs(values)
        each = (
            {"name": names[at], "value": values[at], "implied": implied[at]}
            for at in np.flatnonzero(wrong).tolist()
        )
        return [Reason(Cause.OTHER_MESH, facts=facts) for facts in each]


def _outside(name: str, values: Array, ends: Array, room: Array) -> list[Reason]:
    low, high = ends
    beyond = np.unique(values[(values < low - room[0]) | (values > high + room[1])])
    each = ({"name": name, "value": value, "low": low, "high": high} for value in beyond)
    return [Reason(Cause.UNLIKE_DESIGNS, facts=facts) for facts in each]


def _implied(outlines: Array, parameters: Array) -> tuple[Array, Array]:
    """A ridge regression, whose errors on designs left out follow from its leverages."""
    middle = outlines.mean(axis=0, dtype=np.float64)
    left, strengths, right = np.linalg.svd(outlines - middle, full_matrices=False)
    gains = strengths / (strengths**2 + _PENALTY * strengths[0] ** 2 + _ROUNDING)
    centred = parameters - parameters.mean(axis=0)
    weights = right.T @ (gains[:, None] * (left.T @ centred))
    leverages = left**2 @ (gains * strengths) + 1 / len(outlines)
    errors = (centred - (outlines - middle) @ weights) / np.maximum(1 - leverages, _ROUNDING)[
        :, None
    ]
    intercept = parameters.mean(axis=0) - middle @ weights
    return np.vstack([weights, intercept]), np.abs(errors).max(axis=0)


def _nearest(rows: Array, known: Array, own: Array | slice = slice(0)) -> Array:
    """The distance from each row to the nearest known one, other than its `own`."""
    sizes = np.einsum("ij,ij->i", known, known)
    sizes[own] = np.inf
    to_all = rows @ (-2 * known).T
    to_all += sizes
    return np.linalg.norm(rows - known[to_all.argmin(axis=1)], axis=1)

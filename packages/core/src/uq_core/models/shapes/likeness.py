"""Whether a design is like those of the study."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array, blocks, evenly
from uq_core.conformal.reasons import Cause, Reason
from uq_core.data.geometry import Quantity, described
from uq_core.models.shapes.encoder import View

# What is measured of a shape, after the design's own parameters and covariates.
_MEASURES = ("number of separate surfaces", "boundary's size", "cell size", "extent")
_SLACK = np.array([0, 0.01, 0.15, 0.01])  # as shares of the measure, for what meshing may change
_BEYOND_RANGE = 0.1  # as a share of a range
_BEYOND_FURTHEST = 1.25
_DETAILS = 96  # places on each boundary
_MOST_DETAILS = 16_384
_DETAIL_WIDTHS = slice(1, 4)


@dataclass(frozen=True, eq=False)
class Traits:
    """What is compared between designs."""

    numbers: Array  # (2, parameters + covariates + measures): the least and the greatest of each
    outline: Array
    details: Array  # (places, moments): how the boundary looks from some places on it
    places: Array  # (places, axes), in the mesh's own units

    @classmethod
    def of(cls, view: View) -> "Traits":
        design = view.design
        shape = view.shape
        extent = np.ptp(shape.facets.reshape(-1, shape.facets.shape[2]), axis=0).max()
        measures = [shape.surfaces(), shape.areas.sum(), view.cell_size, extent]
        given = design.covariates[design.inside]
        numbers = [
            np.r_[design.parameters, end(given, axis=0), measures] for end in (np.min, np.max)
        ]
        places = _spread_out(view.moments[0].places * view.moments[0].width, _DETAILS)
        details = [own.at(places) for own in view.moments[_DETAIL_WIDTHS]]
        in_units = places * view.encoder.extent + view.encoder.origin
        return cls(np.array(numbers), view.outline, np.hstack(details).astype(np.float32), in_units)


@dataclass(frozen=True, eq=False)
class Likeness:
    """A design is unlike the study if it is further from it than any of the study's own was."""

    ends: Array  # (2, numbers), as seen
    outlines: Array  # (designs, probes)
    details: Array  # (places, moments)
    furthest: Array  # (2,): of any design's outline and details from those of the others

    @classmethod
    def fit(cls, traits: Sequence[Traits], groups: Array) -> "Likeness":
        numbers = np.array([own.numbers for own in traits])
        ends = np.array([numbers[:, 0].min(axis=0), numbers[:, 1].max(axis=0)])
        outlines = np.array([own.outline for own in traits])
        details = np.concatenate([own.details for own in traits])
        owners = np.repeat(groups, [len(own.details) for own in traits])
        kept = evenly(len(details), _MOST_DETAILS)
        of_outlines = _nearest(outlines, outlines, groups, groups)
        of_details = _nearest(details, details[kept], owners, owners[kept])
        return cls(ends, outlines, details[kept], np.array([of_outlines.max(), of_details.max()]))

    def doubts(self, traits: Traits, given: Sequence[Quantity]) -> list[Reason]:
        """`given` names the parameters and the covariates."""
        names = [*(own.label for own in given), *_MEASURES]
        reasons = self.beyond_range(traits.numbers, names)
        reach = _BEYOND_FURTHEST * self.furthest + 1e-2 * np.abs(self.outlines).max()
        distances = _nearest(traits.details, self.details)
        if distances.max() > reach[1]:
            place = traits.places[distances.argmax()]
            where = described(list(map(Quantity, "xyz"))[: len(place)], place.round(12))
            reasons.append(Reason(Cause.UNLIKE_DETAIL, facts={"place": where}))
        if _nearest(traits.outline[None], self.outlines)[0] > reach[0]:
            reasons.append(Reason(Cause.UNLIKE_SHAPE))
        return reasons

    def beyond_range(self, numbers: Array, names: Sequence[str]) -> list[Reason]:
        """Check the least and the greatest of the first so many numbers."""
        slack = np.r_[np.full(self.ends.shape[1] - len(_SLACK), 1e-6), _SLACK]
        room = _BEYOND_RANGE * np.ptp(self.ends, axis=0) + slack * np.abs(self.ends)
        reasons = []
        for at, name in enumerate(names):
            low, high = self.ends[:, at]
            for value in dict.fromkeys(numbers[:, at].tolist()):
                if not low - room[0, at] <= value <= high + room[1, at]:
                    facts = {"name": name, "value": value, "low": low, "high": high}
                    reasons.append(Reason(Cause.UNLIKE_DESIGNS, facts=facts))
        return reasons


def _spread_out(places: Array, count: int) -> Array:
    """Each is the furthest from those before it, so that no small feature is passed over."""
    from scipy.spatial.distance import cdist

    chosen = [int(places.sum(axis=1).argmin())]
    distances = np.full(len(places), np.inf)
    for _ in range(min(count, len(places)) - 1):
        distances = np.minimum(distances, cdist(places[chosen[-1:]], places, "sqeuclidean")[0])
        chosen.append(int(distances.argmax()))
    return places[chosen]


def _nearest(
    rows: Array, known: Array, groups: Array | None = None, known_groups: Array | None = None
) -> Array:
    """The distance from each row to the nearest known one that is of another group."""
    middle = known.mean(axis=0)
    known = known - middle
    sizes = np.square(known).sum(axis=1)
    squares = np.empty(len(rows))
    for block in blocks(len(rows), 256):
        own = rows[block] - middle
        to_all = sizes - 2 * own @ known.T
        if groups is not None:
            to_all[groups[block, None] == known_groups] = np.inf
        squares[block] = to_all.min(axis=1) + np.square(own).sum(axis=1)
    return np.sqrt(np.maximum(squares, 0))

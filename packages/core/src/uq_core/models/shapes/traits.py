"""What is compared between designs."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.data.shape import Shape
from uq_core.models.shapes.encoder import View

# Each with the share of itself by which meshing alone may change it.
MEASURES = {
    "number of separate surfaces": 0.0,
    "boundary's size": 0.01,
    "cell size": 0.15,
    "opening's boundary": 0.02,
    "opening's irregularity": 0.005,
}
SCALES = 4
_PLACES = 96


@dataclass(frozen=True, eq=False)
class Traits:
    # (2, numbers): the least and the greatest of the parameters, the covariates and the measures.
    numbers: Array
    box: Array  # (2, axes)
    outline: Array
    details: Array  # (scales, places, moments): how the boundary looks from some places on it
    places: Array  # (places, axes), in the mesh's own units

    @classmethod
    def of(cls, view: View) -> "Traits":
        design = view.design
        shape = view.shape
        sizes, roundness = _surfaces(shape)
        measures = [[len(sizes)], [sizes.sum()], [view.cell_size], sizes[1:], roundness[1:]]
        each: list[Array] = [*design.parameters[:, None], *design.covariates[design.inside].T]
        each += map(np.array, measures)
        numbers = [[np.min(own), np.max(own)] if len(own) else [np.nan] * 2 for own in each]
        box = np.array([end(shape.facets, axis=(0, 1)) for end in (np.min, np.max)])
        finest = view.moments[0]
        places = _spread_out(finest.places * finest.width, _PLACES)
        details = np.array([own.at(places) for own in view.moments[:SCALES]], np.float32)
        in_units = places * view.encoder.extent + view.encoder.origin
        return cls(np.transpose(numbers), box, view.outline, details, in_units)


def _surfaces(shape: Shape) -> tuple[Array, Array]:
    """The size of each, the outer one first, and its ratio to a ball's that encloses as much."""
    axes = shape.points.shape[1]
    numbers = shape.surfaces()
    sizes = np.bincount(numbers, shape.areas)
    flux = np.sum((shape.facets[:, 0] - shape.facets[0, 0]) * shape.normals, axis=1)
    volumes = np.abs(np.bincount(numbers, flux)) / axes
    round_ones = np.sqrt(4 * np.pi * volumes) if axes == 2 else np.cbrt(36 * np.pi * volumes**2)
    order = np.argsort(-volumes)
    return sizes[order], (sizes / np.maximum(round_ones, 1e-3 * sizes))[order]


def _spread_out(places: Array, count: int) -> Array:
    """Each is the furthest from those before it, so that no small feature is passed over."""
    from scipy.spatial.distance import cdist

    chosen = [int(places.sum(axis=1).argmin())]
    distances = np.full(len(places), np.inf)
    for _ in range(min(count, len(places)) - 1):
        distances = np.minimum(distances, cdist(places[chosen[-1:]], places, "sqeuclidean")[0])
        chosen.append(int(distances.argmax()))
    return places[chosen]

"""From a design to the numbers that a model takes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uq_core.arrays import Array, blocks, scattered
from uq_core.data.designs import Design, Encoded
from uq_core.data.shape import Shape, place_labels
from uq_core.errors import InputError
from uq_core.models.shapes.moments import Boundary, Moments
from uq_core.models.shapes.spots import Spots, along_edges

SAMPLED_POINTS = 2048
_WIDTHS = 6
_WIDEST = 0.35  # of the study's extent
_NARROWEST = (2e-4, 0.07)
_ORDERS = {2: 3, 3: 2}  # of the moments, by the number of axes
_PROBES = 200
_COMPARED_FACETS = 2000
_POINTS_AT_ONCE = 2**15
# Of the deepest point, in cell radii. So few layers of nodes leave most depths unseen, and a model
# errs there on a finer mesh. So it also trains between them. A shell has no depth.
_THIN = (0.1, 3)


@dataclass(frozen=True, eq=False)
class Encoder:
    """The lengths and places of one study. Those after the first two are in units of its extent."""

    origin: Array  # (axes,)
    extent: Array  # ()
    widths: Array  # ascending, of the bells around each point
    probes: Array  # (probes, axes), over the region in which the designs differ
    probe_width: Array  # ()
    cell_sizes: Array  # (2,): the finest and the coarsest mesh's usual cell

    @classmethod
    def fit(cls, designs: Iterable[Design]) -> "Encoder":
        """A few dozen training designs are enough."""
        samples = []
        cell_sizes = []
        for design in designs:
            shape = Shape.of(design)
            facets = shape.facets[scattered(len(shape.facets), _COMPARED_FACETS)]
            samples.append(facets)
            cell_sizes.append(np.median(shape.sizes))
            _check_axes(design, facets.shape[2], samples[0].shape[2])
        facets = np.concatenate(samples)
        low, high = facets.min(axis=(0, 1)), facets.max(axis=(0, 1))
        origin = (low + high) / 2
        extent = np.max(high - low)
        length = np.quantile(np.linalg.norm(facets[:, 0] - facets[:, 1], axis=1), 0.25)
        widths = np.geomspace(np.clip(0.7 * length / extent, *_NARROWEST), _WIDEST, _WIDTHS)
        probes, spacing = _lattice((_moving(samples) - origin) / extent, widths[0])
        ends = np.array([min(cell_sizes), max(cell_sizes)]) / extent
        return cls(origin, np.array(extent), widths, probes, np.array(1.2 * spacing), ends)

    def view(self, design: Design) -> "View":
        """Prepare a design for encoding."""
        shape = Shape.of(design)
        axes = len(self.origin)
        _check_axes(design, shape.points.shape[1], axes)
        normals = shape.normals / self.extent ** (axes - 1)
        boundary = Boundary.of(self.scaled(shape.facets), normals, (axes - 1) * self.widths[0])
        return View(self, design, shape, boundary)

    def scaled(self, places: Array) -> Array:
        """In units of the extent, about the middle of the study."""
        return (places - self.origin) / self.extent


@dataclass(frozen=True, eq=False)
class View:
    """One design, as an encoder sees it. Points are numbered among those inside the shape."""

    encoder: Encoder
    design: Design
    shape: Shape
    boundary: Boundary

    @cached_property
    def moments(self) -> list[Moments]:
        order = _ORDERS[self.boundary.axes]
        return [Moments.of(self.boundary, width, order) for width in self.encoder.widths]

    @cached_property
    def outline(self) -> Array:
        """The boundary's area and normal, blurred and read at the probes."""
        blurred = Moments.of(self.boundary, float(self.encoder.probe_width), 0)
        return blurred.at(self.encoder.probes).ravel().astype(np.float32)

    @cached_property
    def cell_size(self) -> float:
        return float(np.median(self.shape.sizes))

    @cached_property
    def sample(self) -> Encoded:
        """At all the points of a small mesh, and at some of a large one."""
        return self._at(Spots(self._sampled(SAMPLED_POINTS)))

    def for_training(self, most: int) -> Encoded:
        """At no more than so many places that have a result."""
        assert self.design.values is not None
        values = self.design.values[self.design.inside]
        usable = np.all(np.isfinite(values), axis=1)
        points = self._sampled(most, usable)
        depth = self.boundary.distances(self.encoder.scaled(self.shape.points[points])).max()
        if not _THIN[0] < depth * self.encoder.extent / self.cell_size < _THIN[1]:
            return self._at(Spots(points), values)
        points = self._sampled(most // 2, usable)
        more = along_edges(self.design, self.shape, points, usable)
        starts, ends = np.r_[points, more.starts], np.r_[points, more.ends]
        return self._at(Spots(starts, ends, np.r_[np.zeros(len(points)), more.shares]), values)

    def batches(self) -> Iterator[tuple[Array, Array]]:
        """Yield the numbers of some points with their features, until all have come."""
        count = len(self.shape.points)
        if count <= SAMPLED_POINTS:
            yield self._sampled(count), self.sample.features
            return
        order = self._together(np.arange(count))
        for block in blocks(count, _POINTS_AT_ONCE):
            yield order[block], self._features(Spots(order[block]))

    def _sampled(self, most: int, allowed: Array | None = None) -> Array:
        """As if at random, but the same however the mesh is numbered."""
        order = np.argsort(place_labels(self.shape.points))
        return self._together((order if allowed is None else order[allowed[order]])[:most])

    def _together(self, points: Array) -> Array:
        from scipy.spatial import KDTree

        return points[KDTree(self.shape.points[points], balanced_tree=False).indices]

    def _at(self, spots: Spots, values: Array | None = None) -> Encoded:
        volumes = spots.of(self.shape.sizes) ** self.boundary.axes
        shares = (volumes / volumes.sum()).astype(np.float32)
        values = None if values is None else spots.of(values)
        return Encoded(self.design.parameters, self.outline, self._features(spots), shares, values)

    @cached_property
    def _covariates(self) -> Array:
        return self.design.covariates[self.design.inside]

    def _features(self, spots: Spots) -> Array:
        encoder = self.encoder
        places = encoder.scaled(spots.of(self.shape.points))
        distances = self.boundary.distances(places)
        sizes = spots.of(self.shape.sizes)
        # A solver's result bears traces of its mesh. These columns stay alike if that is refined.
        usual = np.clip(self.cell_size / encoder.extent, *encoder.cell_sizes)
        of_mesh = [
            np.full(len(places), np.log(usual)),
            np.log(sizes / self.cell_size),
            spots.of(self.shape.offsets) / sizes[:, None],
        ]
        of_place = [places, distances, np.log(distances + encoder.widths[0])]
        around = [moments.at(places).astype(np.float32) for moments in self.moments]
        columns = [*of_place, *of_mesh, spots.of(self._covariates), *around]
        return np.column_stack([column.astype(np.float32, copy=False) for column in columns])


def _check_axes(design: Design, axes: int, wanted: int) -> None:
    if axes != wanted:
        raise InputError(
            f"{design.name} is a {axes}-D mesh, but the study's are {wanted}-D. Give meshes of "
            "one kind."
        )


def _moving(samples: list[Array]) -> Array:
    """Places on the boundaries that are clearly away from the next design's boundary."""
    from scipy.spatial import KDTree

    places = [facets.mean(axis=1) for facets in samples]
    away = []
    for own, other in zip(places, places[1:] + places[:1], strict=True):
        tree = KDTree(other)
        distances, nearest = tree.query(own)
        spacing = tree.query(other[nearest], [2])[0][:, 0]
        away.append(own[distances > 1.5 * spacing])
    moving = np.concatenate(away)
    return moving if len(moving) > 10 * len(places) else np.concatenate(places)


def _lattice(places: Array, least: float) -> tuple[Array, float]:
    """Evenly spaced probes over the box that holds these places, and their spacing."""
    low, high = np.quantile(places, [0.002, 0.998], axis=0)
    spacing = float(least)
    while np.prod(counts := np.ceil((high - low) / spacing).astype(int) + 1) > _PROBES:
        spacing *= 1.05
    ticks = map(np.linspace, low, high, counts)
    return np.stack(np.meshgrid(*ticks), axis=-1).reshape(-1, len(low)), spacing

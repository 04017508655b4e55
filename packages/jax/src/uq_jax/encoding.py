"""Between physical units on the full grid and the network's values on its working grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uq_core.arrays import Array, leading_directions, row_blocks
from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.data.geometry import unit_coordinates
from uq_core.data.layout import Histories, Layout
from uq_core.data.scaling import FieldScaling, InputScaling
from uq_core.models import PodModel
from uq_jax.working_grid import WorkingGrid

# Scaled readings grow only logarithmically beyond this, so that one spike cannot swamp the rest.
LINEAR_RANGE = 4.0
# As a share of the typical norm. A field near zero must not outweigh all the others.
NORM_FLOOR = 0.2
PATTERNS = 16
PATTERN_SAMPLES = 2000


@dataclass(frozen=True, eq=False)
class Encoding:
    """The scalings, the working grid and the closed-form start of one model."""

    layout: Layout
    input_scaling: InputScaling
    field_scaling: FieldScaling
    grid: WorkingGrid
    start: PodModel | None = None  # the network learns what this leaves

    def inputs(self, inputs: Array) -> Array:
        """Return float32 of the same shape."""
        scaled = np.empty(inputs.shape, dtype=np.float32)
        for block in row_blocks(len(inputs), int(np.prod(inputs.shape[1:]))):
            scaled[block] = self.input_scaling.apply(inputs[block])
        if isinstance(self.layout.inputs, Histories):
            linear = scaled.clip(-LINEAR_RANGE, LINEAR_RANGE)
            return linear + np.sign(scaled) * np.log1p(np.abs(scaled - linear))
        return scaled

    @cached_property
    def _sources(self) -> tuple[Array, Array]:
        return self.grid.sources(self.field_scaling.varying)

    def at_nodes(self, values: Array) -> Array:
        """Map (..., points, channels) to (..., nodes, channels), with 0 at nodes out of use."""
        points, found = self._sources
        return values[..., points, np.arange(points.shape[1])] * found

    def targets(self, fields: Fields) -> Array:
        """Return scaled (samples, nodes, channels), never holding all the full fields."""
        targets = np.empty((len(fields), *self._sources[0].shape), dtype=np.float32)
        for batch in fields.batches():
            targets[batch] = self.at_nodes(self.field_scaling.apply(fields.take(batch)))
        return targets

    def origin(self, inputs: Array) -> Array:
        """The physical fields that an output of 0 stands for: ([samples,] points, channels)."""
        return self.field_scaling.centre if self.start is None else self.start.predict(inputs).mean

    def remainders(self, samples: Samples) -> Fields:
        """What the network has to learn: the fields, with the mean field in place of the start."""
        fields = samples.targets
        if self.start is None:
            return fields

        def read(rows: Array, points: slice) -> Array:
            left = fields.read(rows) - self.origin(samples.inputs[rows])
            return (left + self.field_scaling.centre)[:, points]

        return Fields(read, np.arange(len(fields)), *fields.shape[1:], np.dtype(np.float64))

    @property
    def _channel_unit(self) -> Array:
        spread = self.field_scaling.channel_spread
        return np.where(spread > 0, spread, 1)

    @property
    def _relative_spread(self) -> Array:
        return self.field_scaling.spread / self._channel_unit

    @cached_property
    def emphasis(self) -> Array:
        """(nodes, channels): what turns a scaled error into a share of its channel's spread."""
        return self.at_nodes(self._relative_spread).astype(np.float32)

    def norms(self, targets: Array, published: bool) -> Array:
        """Return (samples,): the sizes that errors in these scaled targets are relative to.

        The source takes the standardised field's. Otherwise it is the physical field's, counted
        from the lowest value of the mean field so that the zero of the units does not matter.
        """
        centre = self.field_scaling.centre
        rise = np.nan_to_num(centre - np.fmin.reduce(centre, axis=0))
        rise = self.at_nodes(rise / self._channel_unit)
        squares = np.array([np.square(self.emphasis * target + rise).sum() for target in targets])
        if published:
            count = max(1, np.count_nonzero(self.emphasis))
            return (np.sqrt(squares / count) + 1e-8).astype(np.float32)
        typical = np.square(self.emphasis).sum() + np.square(rise).sum()
        return np.sqrt(squares / (typical or 1) + NORM_FLOOR**2).astype(np.float32)

    def interpolation_loss(self, fields: Fields) -> float:
        """The share of these fields' departure from the mean that the working grid cannot carry."""
        scaled = self.field_scaling.apply(fields)
        lost = scaled - self.grid.interpolate(self.at_nodes(scaled))
        size, error = (np.linalg.norm(x * self._relative_spread) for x in (scaled, lost))
        return float(error / (size or 1))

    def features(self, targets: Array, rng: np.random.Generator) -> Array:
        """Return the network's fixed inputs as (*working grid, features).

        These are the coordinates, from 0 to 1. A history says nothing about place, so it also
        gets a constant and the leading patterns of the scaled `targets`.
        """
        columns = [(unit_coordinates(self.layout.geometry)[self.grid.nodes] + 1) / 2]
        if isinstance(self.layout.inputs, Histories):
            chosen = targets[:: -(-len(targets) // PATTERN_SAMPLES)].astype(np.float64)
            nodes = targets.shape[1]
            _, patterns = leading_directions(chosen.mT.reshape(-1, nodes), PATTERNS, rng)
            columns += [np.ones((nodes, 1)), patterns.T * np.sqrt(nodes)]
        return np.hstack(columns).astype(np.float32).reshape(*self.grid.shape, -1)


def global_scalings(samples: Samples) -> tuple[InputScaling, FieldScaling]:
    """The source's standardisation: one mean and deviation a channel, and no logarithm."""
    inputs = samples.inputs.reshape(-1, samples.inputs.shape[-1])
    deviation = inputs.std(axis=0, dtype=np.float64)
    input_scaling = InputScaling(
        inputs.mean(axis=0, dtype=np.float64),
        np.where(np.ptp(inputs, axis=0) > 0, deviation, 1.0),
        logarithmic=False,
    )
    local = FieldScaling.fit(samples.targets)
    present = ~np.isnan(local.centre)
    count = np.maximum(present.sum(axis=0), 1)
    centre = np.nansum(local.centre, axis=0) / count
    spread = np.sqrt(np.nansum(local.spread**2 + (local.centre - centre) ** 2, axis=0) / count)
    return input_scaling, FieldScaling(np.where(present, centre, np.nan), present * spread)

"""Small simulated data sets that any backend should learn in seconds."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.data.geometry import Geometry, Grid, Mesh, Quantity
from uq_core.data.layout import Histories, InputFields, Layout

TRAINING = 160
TEST = 24
GRID = (9, 12)  # odd by even, so that swapped axes show
STEPS = 6
CONSTANT_POINTS = slice(0, 12)
ABSENT_POINTS = slice(-7, None)
CONSTANT = 5.0


@dataclass(frozen=True)
class ToyData:
    """Three random amplitudes make both the inputs and a smooth field, with a little noise.

    Inputs and fields have a spread of about `unit` around `offset`.
    """

    inputs: str
    geometry: str
    several_channels: bool = False  # adds one 10,000 times larger, and a constant one
    holes: bool = False  # constant points, NaN points and a constant input
    input_unit: float = 1.0
    field_unit: float = 1.0
    offset: float = 0.0
    dtype: str = "float32"

    def draw(self) -> tuple[Samples, Array, Array]:
        """Return the training samples, the test inputs and the test fields."""
        rng = np.random.default_rng(0)
        axes = (Quantity("y"), Quantity("x"))
        geometry: Geometry = Grid(axes, (np.linspace(0, 1, GRID[0]), np.linspace(0, 2, GRID[1])))
        if self.geometry == "mesh":
            points = geometry.points
            geometry = Mesh(axes, rng.random((points, 2)), rng.uniform(1, 2, points))
        y, x = geometry.coordinates.T
        modes = np.stack([1 + x / 4, np.cos(np.pi * y), np.sin(np.pi * x)])
        amplitudes = rng.uniform(-1.5, 1.5, (TRAINING + TEST, 3))

        channels = [amplitudes @ modes]
        channels[0] += 0.03 * rng.standard_normal(channels[0].shape)
        if self.several_channels:
            channels += [1e4 * amplitudes[:, ::-1] @ modes, np.full_like(channels[0], CONSTANT)]
        fields = np.stack(channels, axis=-1)

        sensors = tuple(map(Quantity, "abcd"))
        kind: Histories | InputFields = Histories(sensors, STEPS)
        ramp = np.linspace(0.5, 1, STEPS)
        if self.inputs == "field":
            kind = InputFields(sensors, geometry.shape)
            ramp = (1 - y / 2).reshape(geometry.shape)
        readings = np.column_stack([amplitudes, amplitudes.mean(axis=1)])
        inputs = np.einsum("ns,...->n...s", readings, ramp)
        if self.holes:
            fields[:, CONSTANT_POINTS] = CONSTANT
            fields[:, ABSENT_POINTS] = np.nan
            inputs[..., -1] = CONSTANT

        inputs = (self.offset + self.input_unit * inputs).astype(self.dtype, order="C")
        fields = (self.offset + self.field_unit * fields).astype(self.dtype)
        layout = Layout(kind, geometry, tuple(map(Quantity, "uvw"[: len(channels)])))
        training = Samples(layout, inputs[:TRAINING], Fields.from_array(fields[:TRAINING]))
        return training, inputs[TRAINING:], fields[TRAINING:]

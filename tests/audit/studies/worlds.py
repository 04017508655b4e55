"""Simulated design studies: an ideal flow round a cylinder or a sphere, in closed form."""

from dataclasses import dataclass

import meshio
import numpy as np
import pandas as pd
import xarray as xr
from scipy.spatial import Delaunay

from ..registry import Registry, pick

FEATURES = Registry()


@dataclass(frozen=True)
class Body:
    centre: np.ndarray
    radius: float
    inflow: float
    flattening: float = 1.0  # of its mesh alone, for a shape that no study has

    def velocity(self, points):
        offsets = points - self.centre
        axes = len(self.centre)
        distances = np.linalg.norm(offsets, axis=1, keepdims=True)
        along = np.eye(axes)[0]
        doublet = along - axes * offsets * offsets[:, :1] / distances**2
        return self.inflow * (along + doublet * (self.radius / distances) ** axes / (axes - 1))


@dataclass
class StudyWorld:
    kind: str = "remeshed"  # or "morphed" or "grid"
    designs: int = 150
    alpha: float = 0.1
    calibrator: str | None = None
    axes: int = 2
    on_cells: bool = False
    vector: bool = False
    inflows: int = 1  # for each shape; with 0 the inflow is fixed, and there is no table
    unit: float = 1.0  # of length
    origin: float = 0.0
    suggested: int = 0
    cells_across: int = 9

    @classmethod
    def drawn(cls, rng):
        kind = pick(rng, ["remeshed", "remeshed", "morphed", "grid"])
        return cls(kind, pick(rng, [30, 60, 150]), pick(rng, [0.1, 0.2]))

    def body(self, rng):
        inflow = rng.uniform(1, 3) if self.inflows else 2.0
        return Body(rng.uniform(0.42, 0.58, self.axes), rng.uniform(0.15, 0.25), inflow)

    def mesh(self, body, rng, finer=1):
        """The points, in a unit box, and the cells."""
        across = self.cells_across * finer
        if self.kind == "morphed":
            return _ring(body, 4 * (across // 2), across // 2)
        ticks = np.linspace(0, 1, across + 1)
        box = np.stack(np.meshgrid(*[ticks] * self.axes), -1).reshape(-1, self.axes)
        inner = ((box > 0) & (box < 1)) * rng.uniform(-0.2, 0.2, box.shape) / across
        box = (box + inner)[np.linalg.norm(box - body.centre, axis=1) > body.radius + 0.6 / across]
        rim = body.centre + body.radius * _directions(self.axes, across, rng)
        rim[:, 1] = body.centre[1] + body.flattening * (rim[:, 1] - body.centre[1])
        points = np.concatenate([rim, box])
        cells = Delaunay(points).simplices
        sizes = np.abs(np.linalg.det(points[cells[:, 1:]] - points[cells[:, :1]]))
        cells = cells[(cells >= len(rim)).any(axis=1) & (sizes > 1e-12)]
        return points, ("triangle" if self.axes == 2 else "tetra", cells)

    def values(self, body, points):
        velocity = body.velocity(points)
        return velocity if self.vector else np.linalg.norm(velocity, axis=1)

    def design(self, body, rng, results=True, finer=1):
        """A meshio mesh or a DataArray, and the true values in the shape of a band's."""
        if self.kind == "grid":
            ticks = np.linspace(0, 1, 2 * self.cells_across * finer)
            points = np.stack(np.meshgrid(ticks, ticks), -1).reshape(-1, 2)
            outside = np.linalg.norm(points - body.centre, axis=1) < body.radius
            truth = np.where(outside, np.nan, self.values(body, points)).reshape(len(ticks), -1)
            coordinates = {
                "y": self.unit * (ticks + self.origin),
                "x": self.unit * (ticks + self.origin),
            }
            return xr.DataArray(truth if results else 0 * truth, coordinates, name="speed"), truth
        points, (kind, cells) = self.mesh(body, rng, finer)
        truth = self.values(body, points[cells].mean(axis=1) if self.on_cells else points)
        mesh = meshio.Mesh(
            np.pad(self.unit * (points + self.origin), [(0, 0), (0, 3 - self.axes)]),
            [(kind, cells)],
        )
        if results and self.on_cells:
            mesh.cell_data = {"speed": [truth]}
        elif results:
            mesh.point_data = {"speed": truth}
        return mesh, truth

    def write(self, folder, bodies, rng, results=True, first=0):
        """Write a file for each, and return their table and their true values."""
        folder.mkdir(exist_ok=True)
        rows = []
        truths = []
        for number, body in enumerate(bodies, first):
            # One shape gets one mesh, whatever its inflow.
            own = np.random.default_rng(int(body.radius * 1e12))
            design, truth = self.design(body, own, results)
            name = f"design{number}.{'nc' if self.kind == 'grid' else 'vtu'}"
            design.to_netcdf(
                folder / name, engine="h5netcdf"
            ) if self.kind == "grid" else design.write(folder / name)
            rows.append({"file": name} | self.parameters(body))
            truths.append(truth)
        return pd.DataFrame(rows), truths

    def parameters(self, body):
        shape = {"radius": body.radius} if self.kind == "morphed" and self.inflows else {}
        return shape | ({"inflow": body.inflow} if self.inflows else {})

    def study(self, folder, rng):
        """Any suggested designs are all alike and easy, so they would spoil a calibration."""
        shapes = [self.body(rng) for _ in range(self.designs)]
        more = (
            Body(own.centre, own.radius, rng.uniform(1, 3)) for own in shapes * (self.inflows - 1)
        )
        bodies = [*shapes, *more]
        radii = rng.uniform(0.2, 0.201, self.suggested)
        picked = [Body(np.full(self.axes, 0.5), radius, 2.0) for radius in radii]
        if self.kind == "grid":
            fields = xr.concat([self.design(own, rng)[0] for own in bodies], "sample")
            inflows = {"inflow": ("sample", [own.inflow for own in bodies])} if self.inflows else {}
            folder.mkdir()
            xr.Dataset({"speed": fields} | inflows).to_netcdf(
                folder / "study.nc", engine="h5netcdf"
            )
            return
        table = self.write(folder, bodies, rng)[0]
        if self.inflows:
            table.to_csv(folder / "designs.csv", index=False)
        if picked:
            table = self.write(folder, picked, rng, first=len(bodies))[0]
            table.assign(suggested=1).to_csv(folder / "suggested.csv", index=False)


def _directions(axes, across, rng):
    count = 3 * across if axes == 2 else 2 * across**2
    steps = np.arange(count) + rng.random()
    if axes == 2:
        return np.c_[np.cos(2 * np.pi * steps / count), np.sin(2 * np.pi * steps / count)]
    heights = 2 * (np.arange(count) + 0.5) / count - 1
    turns = np.pi * (1 + 5**0.5) * steps
    return np.c_[np.sqrt(1 - heights**2)[:, None] * np.c_[np.cos(turns), np.sin(turns)], heights]


def _ring(body, around, layers):
    """Quadrilaterals from the body to the box."""
    angles = 2 * np.pi * np.arange(around) / around
    directions = np.c_[np.cos(angles), np.sin(angles)]
    box = 0.5 + 0.5 * directions / np.abs(directions).max(axis=1, keepdims=True)
    points = np.linspace(body.centre + body.radius * directions, box, layers + 1).reshape(-1, 2)
    numbers = np.arange(len(points)).reshape(layers + 1, around)
    beside = np.roll(numbers, -1, axis=1)
    cells = np.stack([numbers[:-1], numbers[1:], beside[1:], beside[:-1]], -1).reshape(-1, 4)
    return points, ("quad", cells)


def _on_a_mesh(world):
    return world.kind != "grid"


@FEATURES.add(lambda world: world.kind == "remeshed", 0.25)
def in_space(world, rng):
    world.axes = 3
    world.cells_across = 5


@FEATURES.add(_on_a_mesh, 0.3)
def on_cells(world, rng):
    world.on_cells = True


@FEATURES.add(_on_a_mesh, 0.25)
def a_vector(world, rng):
    world.vector = True


@FEATURES.add(weight=0.4)
def other_inflows(world, rng):
    world.inflows = pick(rng, [0, 2])


@FEATURES.add(weight=0.3)
def other_lengths(world, rng):
    world.unit = pick(rng, [1e-4, 1e3])


@FEATURES.add(_on_a_mesh, 0.3)
def suggested(world, rng):
    world.suggested = world.designs


@FEATURES.add(weight=0.3)
def whole_fields(world, rng):
    world.calibrator = pick(rng, ["functional", "simultaneous"])

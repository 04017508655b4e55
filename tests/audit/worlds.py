"""Simulated worlds. A few drivers move smooth shapes, and each place adds a residual of its own."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.signal import lfilter

from .places import PLACES, Places, bar
from .registry import Registry, pick

WORLDS = Registry()
LEVEL = 120.0
DRIVERS = 3
RUN_STEPS = 10


@dataclass
class World:
    """A plant, its instruments, and how a run is trained on it. Features change these."""

    kind: str  # a dated "record", simulation "runs" in time, or independent "samples"
    places: Places
    sites: list[int]  # the points that have sensors; with none, the drivers are the inputs
    placed: bool  # whether the run knows the sites, or has only a log
    size: int  # steps, runs or samples to train on
    residual: float = 0.2
    memory: float = 0.0  # the drivers' correlation from one step to the next
    channels: tuple[str, ...] = ("T",)
    step: str = "h"
    fine_step: str = ""  # of a log that is finer than the field
    decades: bool = False
    held_edge: bool = False
    ceiling: float | None = None
    rounding: float = 0.0
    noise: float | None = None  # of a reading; None leaves it to the run's default
    window: int = 1
    leads: tuple[int, ...] = ()
    control: bool = False
    names: list[str] = field(default_factory=lambda: list("ABCDEFGHIJKL"))
    sensor_units: str = ""
    log_zone: str = ""
    missing: float | None = None
    split: tuple[int, int, int] | None = None
    test_fault: str = ""
    exportable: bool = True
    settings: dict[str, Any] = field(default_factory=lambda: {"backend": "pod"})

    @property
    def dated(self) -> bool:
        return self.kind == "record"

    @property
    def reads(self) -> list[tuple[int, int]]:
        """The point and the channel of each sensor. A placed one reads every channel."""
        channels = range(len(self.channels))
        if self.placed:
            return [(site, channel) for site in self.sites for channel in channels]
        return [(site, at % len(channels)) for at, site in enumerate(self.sites)]

    @property
    def bound(self) -> float | None:
        """A value at which training data piles up, although no option states it as a bound."""
        return self.ceiling or (LEVEL if self.kind == "runs" else None)

    @property
    def dependence(self) -> float:
        """How many windows in a row count as one, when misses are counted."""
        if not self.dated:
            return 1.0
        return (1 + self.memory**2) / (1 - self.memory**2) + self.memory * max(self.leads or [0])

    def shifted(self, values: np.ndarray, by: np.ndarray) -> np.ndarray:
        """A field that spans decades changes by factors, and any other by amounts."""
        return values * np.exp(by) if self.decades else values + by

    def linear(self, values: np.ndarray) -> np.ndarray:
        """The scale on which `shifted` adds."""
        return np.log(values) if self.decades else values


class Plant:
    """So many steps of a world. Faults edit the arrays before `fields` puts them together."""

    def __init__(self, world: World, steps: int, rng, ages: np.ndarray | None = None) -> None:
        self.world, self.ages = world, ages  # each step's number within its simulation
        shape = (steps, len(world.places.relief), len(world.channels))
        shocks = rng.standard_normal((steps, DRIVERS))
        shocks[1:] *= np.sqrt(1 - world.memory**2)
        self.drivers = lfilter([1], [1, -world.memory], shocks, axis=0)
        if not world.sites:
            self.drivers = rng.uniform(-1.5, 1.5, shocks.shape)
        self.power = rng.uniform(0, 100, steps)
        self.residual = world.residual * rng.standard_normal(shape)
        self.shift = np.zeros(shape)  # a change of the plant, which its sensors read
        self.unseen = np.zeros(shape)  # one that they do not

    def fields(self) -> tuple[np.ndarray, np.ndarray]:
        """What the sensors stand in, and the truth. Both are (steps, places, channels)."""
        world = self.world
        along, across = world.places.scaled[:, -1], world.places.scaled[:, 0]
        shapes = np.array([3 + 0 * along, 2 * along - 1, np.cos(2.5 * across)])
        signs = np.array([[1, 1, 1], [0.5, -1, 1]])[: len(world.channels)]
        values = np.einsum("td,dp,cd->tpc", self.drivers, shapes, signs) + self.residual
        values += world.places.relief[:, None]
        if world.control:
            values += 0.03 * self.power[:, None, None] * along[:, None]
        if world.decades:
            values = np.exp(0.25 * values + 1.2 * self.drivers[:, :1, None])
        elif self.ages is not None:
            growth = 1 - np.exp(-self.ages / 2)
            free = along > 0 if world.held_edge else np.ones(len(along))
            values = LEVEL + (25 + values) * growth[:, None, None] * free[:, None]
        else:
            values += LEVEL
        if world.ceiling:
            values = np.minimum(values, world.ceiling)
        if world.rounding:
            values = world.rounding * np.round(values / world.rounding)
        sensed = world.shifted(values, self.shift)
        return sensed, world.shifted(sensed, self.unseen)

    def read(self, sensed: np.ndarray, noise: np.ndarray, rng) -> np.ndarray:
        """The (steps, sensors) readings."""
        if not self.world.sites:
            return self.drivers.copy()
        exact = np.column_stack([sensed[:, point, channel] for point, channel in self.world.reads])
        return self.world.shifted(exact, noise * rng.standard_normal(exact.shape))


def _instrumented(rng, kind: str, placed: bool, size: int) -> World:
    places = PLACES.one(rng)(rng)
    sensors = min(pick(rng, [2, 4, 6, 6, 8]), places.count // 2)
    sites = sorted(rng.choice(places.count, sensors, replace=False).tolist())
    return World(kind, places, sites, placed, size, noise=None if placed else 0.03)


@WORLDS.add(weight=4)
def logged_record(rng):
    return _instrumented(rng, "record", placed=False, size=500)


@WORLDS.add(weight=3)
def record_with_placed_sensors(rng):
    return _instrumented(rng, "record", placed=True, size=500)


@WORLDS.add(weight=2)
def simulations(rng):
    """Every run starts from the same uniform field, and only ever rises above it."""
    world = _instrumented(rng, "runs", placed=True, size=280)
    world.memory = 0.8
    return world


@WORLDS.add()
def releases(rng):
    """Independent fields whose sizes span several decades."""
    world = _instrumented(rng, "samples", placed=False, size=800)
    world.decades, world.noise = True, 0.01
    return world


@WORLDS.add(weight=0.5)
def design_study(rng):
    """The first parameter stretches the mesh."""
    return World("samples", bar(rng), sites=[], placed=False, size=150)

"""Drawing a story: a few spells of service, with faults, truths and operations."""

from dataclasses import dataclass

import numpy as np

from .faults import PLANT_FAULTS, SENSOR_FAULTS
from .operations import OPERATIONS
from .registry import Entry, pick
from .timeline import PRELUDE
from .truths import FORMS, ROUTES
from .worlds import World

# A spell's first windows are the fair delay, in which its truths arrive. The rest are judged.
SETTLING, JUDGED = 80, 80
_LONGEST_LEAD = 3
SPELL = SETTLING + JUDGED + _LONGEST_LEAD


@dataclass
class Fault:
    entry: Entry
    spells: range
    seed: int  # for its place and its size

    @property
    def windows(self) -> range:
        return range(PRELUDE + SPELL * self.spells.start, PRELUDE + SPELL * self.spells.stop)


@dataclass
class Supply:
    """How a spell's truths come."""

    world: World
    form: Entry
    dated: bool
    batch: int  # how many windows late the earliest truth of each delivery is
    predicted_first: bool
    route: Entry | None = None

    @property
    def whole(self) -> bool:
        return self.form.name == "whole_fields"

    @property
    def probes(self) -> bool:
        # A table has no place for the leads of an undated forecast, nor for a morphed mesh's nodes.
        tabular = (self.dated or not self.world.leads) and self.world.places.kind != "mesh"
        return tabular and self.form.name.startswith("probe")

    def __str__(self) -> str:
        dates = "dated" if self.dated else "undated"
        first = "after their bands" if self.predicted_first else "with no band issued"
        return f"{self.form.name} ({dates}, {self.batch} at a time, {first}, {self.route.name})"


@dataclass
class Spell:
    number: int
    supply: Supply | None
    operation: Entry | None
    history: int  # windows that come with the judged ones of a record
    seed: int

    @property
    def settling(self) -> range:
        start = PRELUDE + SPELL * self.number
        return range(start, start + SETTLING)

    @property
    def judged(self) -> range:
        return range(self.settling.stop, self.settling.stop + JUDGED)


@dataclass
class Story:
    spells: list[Spell]
    plant_faults: list[Fault]
    sensor_faults: list[Fault]

    @property
    def windows(self) -> int:
        return PRELUDE + SPELL * len(self.spells)

    def describe(self, spell: Spell) -> str:
        faults = self.plant_faults + self.sensor_faults
        names = [fault.entry.name for fault in faults if spell.number in fault.spells]
        parts = [", ".join(names) or "sound", str(spell.supply or "no truth")]
        return "; ".join(parts + ([spell.operation.name] if spell.operation else []))


def draw_story(world: World, rng: np.random.Generator) -> Story:
    count = pick(rng, [1, 2, 2, 3])

    def seed() -> int:
        return int(rng.integers(2**32))

    def faults(registry, counts) -> list[Fault]:
        starts = rng.integers(count, size=pick(rng, counts)) * rng.integers(2)
        spans = [range(start, pick(rng, [start + 1, count, count])) for start in starts]
        return [Fault(registry.one(rng, world), span, seed()) for span in spans]

    spells = []
    for number in range(count):
        supply = _supply(world, rng)
        # An operation has something to lose only once truths have come.
        learnt = supply or any(spell.supply for spell in spells)
        operation = OPERATIONS.one(rng, world) if learnt else None
        spells.append(Spell(number, supply, operation, pick(rng, [55, 55, 150]), seed()))
    plant_faults = faults(PLANT_FAULTS, [0, 1, 1, 1, 2])
    sensor_faults = faults(SENSOR_FAULTS, [0, 0, 0, 1, 1, 2]) if len(world.sites) > 1 else []
    return Story(spells, plant_faults, sensor_faults)


def _supply(world: World, rng: np.random.Generator) -> Supply | None:
    if rng.random() < 0.35:
        return None
    dated = world.dated and rng.random() < 0.8
    batch, predicted_first = pick(rng, [(16, True), (16, True), (80, True), (80, False)])
    supply = Supply(world, FORMS.one(rng), dated, batch, predicted_first)
    supply.route = ROUTES.one(rng, supply)
    return supply

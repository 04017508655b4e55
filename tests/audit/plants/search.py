"""One draw of plants: a world, a run, the run as adapted to a few plants, and what is found."""

from collections.abc import Iterator
from unittest import mock

import numpy as np

from ..registry import pick
from ..search import Draw, Find, in_words, workplace
from ..training import train
from .adapting import GIVEN, LOGS, Adapted
from .checks import CHECKS, Plants

_PLANTS = 4


class PlantDraw(Draw):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        rng = np.random.default_rng([seed, 1])
        self.world.test_fault = ""
        self.size = pick(rng, [0, 0.1, 0.3])
        self.given = GIVEN.one(rng, self.world)
        self.log = LOGS.one(rng, self.world)
        self.names += [f"a difference of {self.size}", self.given.name, self.log.name]

    def play(self, replay: int = 0, only: Find | None = None) -> Iterator[Find]:
        report = "uq_core.workflows.adapting.certification.render_adapted"
        with workplace() as folder, mock.patch(report, lambda *_: ""):
            try:
                trained = train(self.world, folder, self._rng("training", replay))
                rng = self._rng("plants", replay)
                adapted = [
                    Adapted.of(trained, self.size, self.given, self.log, rng)
                    for _ in range(_PLANTS)
                ]
            except Exception as error:
                yield Find("adapting", in_words(error))
                return
            measured = "fields" in self.given.name
            yield from self._check(CHECKS, Plants(trained, adapted, measured, not self.size), only)

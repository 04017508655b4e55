"""One draw of a network: a world, a run, an event in service, and what the checks find."""

from collections.abc import Iterator
from unittest import mock

import numpy as np

from ..search import Draw, Find, in_words, workplace
from .checks import CHECKS
from .service import EVENTS, Served
from .worlds import FEATURES, NetworkWorld


class NetworkDraw(Draw):
    def __init__(self, seed: int) -> None:
        self.seed = seed
        rng = np.random.default_rng(seed)
        self.network = NetworkWorld.drawn(rng)
        self.names = ["network"]
        for feature in FEATURES.some(rng, self.network):
            feature(self.network, rng)
            self.names.append(feature.name)
        self.event = EVENTS.one(rng, self.network)

    def play(self, replay: int = 0, only: Find | None = None) -> Iterator[Find]:
        report = "uq_core.workflows.network.certification.render_network"
        with workplace() as folder, mock.patch(report, lambda *_: ""):
            try:
                served = Served.of(self.network, folder, self._rng("training", replay))
            except Exception as error:
                yield Find("training", in_words(error))
                return
            self.event(served, self._rng("event"))
            yield from self._check(CHECKS, served, only)

    def describe(self, find: Find) -> str:
        return (
            f"Seed {self.seed}: {find.check}: {find.complaint}\n"
            f"  world: {self.network}\n  in service: {self.event.name}"
        )

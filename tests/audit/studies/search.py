"""One draw of a design study: a world, a run, and what the checks find."""

from collections.abc import Iterator
from contextlib import nullcontext
from importlib.util import find_spec
from unittest import mock

import numpy as np

from ..search import Draw, Find, in_words, workplace
from .checks import CHECKS, Studied
from .linear import linear_auto
from .worlds import FEATURES, StudyWorld

_SMALL_NETWORK = {"design_steps": 80, "design_width": 24, "design_layers": 2, "design_members": 1}


class StudyDraw(Draw):
    def __init__(self, seed: int) -> None:
        self.seed = seed
        rng = np.random.default_rng(seed)
        self.study = StudyWorld.drawn(rng)
        for feature in FEATURES.some(rng, self.study):
            feature(self.study, rng)
        drawn = rng.choice(["linear", "linear", "auto", "torch"])
        self.model = str(drawn) if find_spec("uq_torch") else "linear"

    def play(self, replay: int = 0, only: Find | None = None) -> Iterator[Find]:
        report = mock.patch("uq_core.workflows.designs.certification.render_study", lambda *_: "")
        backend = "torch" if self.model == "torch" else "auto"
        with (
            workplace() as folder,
            report,
            linear_auto() if self.model == "linear" else nullcontext(),
        ):
            try:
                rng = self._rng("training", replay)
                studied = Studied.of(self.study, folder, rng, backend, **_SMALL_NETWORK)
            except Exception as error:
                yield Find("training", in_words(error))
                return
            yield from self._check(CHECKS, studied, only)

    def describe(self, find: Find) -> str:
        return (
            f"Seed {self.seed}: {find.check}: {find.complaint}\n  world: {self.study}, {self.model}"
        )

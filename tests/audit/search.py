"""One draw: a world and its features, a trained run, a few stories, and what the checks find."""

import tempfile
import traceback
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np

import uq_core as uq

from .checks import RUN_CHECKS, SPELL_CHECKS, ByChance, Wrong
from .features import FEATURES
from .playing import Play
from .stories import Story, draw_story
from .training import Trained, train
from .worlds import WORLDS, World

STORIES = 2  # for each trained run
# Among thousands of statistical checks, some fail by chance. So the same draw is played again on
# fresh training data and fresh service, and such a find counts only if it mostly comes back.
_REPLAYS, _RECURRENCES = 4, 3


@dataclass(frozen=True)
class Find:
    check: str
    complaint: str
    by_chance: bool = False
    story: int | None = None  # None for a check of the run itself
    spell: int = 0


class Draw:
    """All that a seed decides. The data is drawn apart from it, so that it can be drawn again."""

    def __init__(self, seed: int) -> None:
        self.seed, rng = seed, np.random.default_rng(seed)
        kind = WORLDS.one(rng)
        self.world: World = kind(rng)
        self.names = [kind.name]
        for feature in FEATURES.some(rng, self.world):
            feature(self.world, rng)
            self.names.append(feature.name)
        self.stories: list[Story] = [draw_story(self.world, rng) for _ in range(STORIES)]

    def finds(self) -> list[Find]:
        """The first find of each check."""
        finds: dict[str, Find] = {}
        for find in list(self.play()):
            if find.check not in finds and (not find.by_chance or self._recurs(find)):
                finds[find.check] = find
        return list(finds.values())

    def play(self, replay: int = 0, only: Find | None = None) -> Iterator[Find]:
        """Yield each failure of a check, in all stories or in that of an earlier find."""
        with workplace() as folder:
            try:
                trained = train(self.world, folder, self._rng("training", replay))
            except Exception as error:
                yield Find("training", in_words(error))
                return
            yield from self._check(RUN_CHECKS, trained, only)
            for number in range(len(self.stories)):
                if only is None or only.story == number:
                    yield from self._play_story(trained, number, replay, only)

    def describe(self, find: Find) -> str:
        world = self.world
        facts = [f"{world.places.kind} of {world.places.count} points", f"sites {world.sites}"]
        facts += [f"{name}={value}" for name, value in world.settings.items()]
        lines = [
            f"Seed {self.seed}: {find.check}: {find.complaint}",
            f"  world: {', '.join(self.names + facts)}",
        ]
        if find.story is not None:
            story = self.stories[find.story]
            for spell in story.spells[: find.spell + 1]:
                lines.append(f"  story {find.story}, spell {spell.number}: {story.describe(spell)}")
        return "\n".join(lines)

    def _play_story(self, trained: Trained, number: int, replay: int, only) -> Iterator[Find]:
        play = Play(trained, self.stories[number], self._rng("service", number, replay))
        try:
            for spell in play.spells():
                if only is None or only.spell == spell.number:
                    yield from self._check(SPELL_CHECKS, play, only, number, spell.number)
        except Exception as error:
            # With faulty readings, a true field can be so far off that it is taken for a slip.
            excused = "Check its units" in str(error) and not play.knowledge.sound
            if not excused:
                yield Find("service", in_words(error), False, number, play.spell.number)

    def _check(self, registry, subject, only: Find | None, *place: int) -> Iterator[Find]:
        # Each check has a generator of its own, so that adding one leaves the others as they were.
        for check in registry.entries:
            rng = self._rng(check.name, *place)
            chosen = rng.random() < check.weight_for(subject)
            try:
                if chosen and (only is None or only.check == check.name):
                    check(subject, rng)
            except Wrong as wrong:
                yield Find(check.name, str(wrong), isinstance(wrong, ByChance), *place)
            except Exception as error:
                yield Find(check.name, in_words(error), False, *place)

    def _recurs(self, find: Find) -> bool:
        again = 0
        for replay in range(1, _REPLAYS + 1):
            again += any(other.check == find.check for other in list(self.play(replay, find)))
            if again == _RECURRENCES or replay - again > _REPLAYS - _RECURRENCES:
                break
        return again == _RECURRENCES

    def _rng(self, purpose: str, *numbers: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode()), *numbers])


@contextmanager
def workplace() -> Iterator[Path]:
    """A folder for one play. The report is left out, since it is slow to draw."""
    no_report = mock.patch("uq_core.workflows.saving.run_report", lambda *_, **__: "")
    with tempfile.TemporaryDirectory() as folder, no_report, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield Path(folder)


def in_words(error: Exception) -> str:
    """All that the audit sends is valid, so a refusal is a find, as a crash is."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if Path(__file__).parent in Path(frame.filename).parents]
    places = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in (ours[-1], frames[-1])]
    kind = "refused" if isinstance(error, uq.InputError) else type(error).__name__
    return f"{kind} ({', '.join(places)}): {error}"

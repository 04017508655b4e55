"""A check takes its subject and a random generator, and raises `Wrong` if it finds a fault.

Its weight is the chance that it runs, so that slow checks do not starve the others.
"""

import numpy as np

from ..registry import Registry

RUN_CHECKS = Registry()  # of a `Trained`, once
SPELL_CHECKS = Registry()  # of a `Play`, after each spell


class Wrong(Exception):
    """The product gave a wrong answer."""


class ByChance(Wrong):
    """The answer looks wrong, but right code gives such an answer now and then."""


def more_in_doubt(usually: float, in_doubt: float):
    """A weight that is higher where the newest window ought to be outside the promise."""

    def weight(play) -> float:
        plainly_faulty = play.timeline.plainly_faulty(play.spell.judged)[-1]
        return 1 if plainly_faulty else usually if play.answer.within[-1] else in_doubt

    return weight


def require(holds, complaint: str) -> None:
    if not np.all(holds):
        raise Wrong(complaint)


def expect(holds, complaint: str) -> None:
    if not np.all(holds):
        raise ByChance(complaint)


def require_same(ours, theirs, what: str) -> None:
    difference = ours.differs_from(theirs)
    require(not difference, f"{what}: {difference}")

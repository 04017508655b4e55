"""Lists of things that the generator can draw. Each entry is one decorated function."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Weight = float | Callable[[Any], float]


@dataclass(frozen=True)
class Entry:
    """A registered function, which suits only the subjects that `when` accepts.

    Its weight is a number, or a function of the subject.
    """

    function: Callable
    when: Callable[[Any], Any]
    weight: Weight

    @property
    def name(self) -> str:
        return self.function.__name__

    def weight_for(self, subject: Any) -> float:
        if not self.when(subject):
            return 0
        return self.weight(subject) if callable(self.weight) else self.weight

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


class Registry:
    def __init__(self) -> None:
        self.entries: list[Entry] = []

    def add(self, when: Callable[[Any], Any] = lambda _: True, weight: Weight = 1) -> Callable:
        def register(function: Callable) -> Callable:
            self.entries.append(Entry(function, when, weight))
            return function

        return register

    def one(self, rng: np.random.Generator, subject: Any = None) -> Entry:
        """Draw an entry that suits the subject, in proportion to the weights."""
        weights = np.array([entry.weight_for(subject) for entry in self.entries])
        return self.entries[rng.choice(len(weights), p=weights / weights.sum())]

    def some(self, rng: np.random.Generator, subject: Any) -> Iterator[Entry]:
        """Yield each entry that suits the subject, with its weight as the chance.

        Each is tested only when its turn comes, so it sees what the earlier ones changed.
        """
        for entry in self.entries:
            if rng.random() < entry.weight_for(subject):
                yield entry


def pick(rng: np.random.Generator, choices: Sequence) -> Any:
    """Like `rng.choice`, but it leaves the choice's type alone."""
    return choices[rng.integers(len(choices))]

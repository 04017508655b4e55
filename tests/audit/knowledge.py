"""What the product could know by now, and so what it is fair to ask of it."""

from dataclasses import dataclass, field

import numpy as np

from .faults import Effect
from .stories import Spell
from .timeline import Timeline

_ENOUGH_TRUTHS = 40  # at one place, to show how it has changed


@dataclass
class Knowledge:
    timeline: Timeline
    effects: dict[int, Effect] = field(default_factory=dict)  # of the faults now in force
    earlier: dict[int, Effect] = field(default_factory=dict)  # of those in the spell before
    felt: bool = False  # whether this spell's log shows that something is wrong
    seen: np.ndarray | int = 0  # truths at each point since the faults last changed
    seen_whole: bool = False
    # For each window with a truth, oldest first: the share of each channel that its first band
    # missed, if it had one.
    outcomes: list[np.ndarray | None] = field(default_factory=list)
    troubled_truths: bool = False  # whether any truth came during a fault, or just after one
    undated_truths: bool = False
    recalibrated: bool = False

    def begin(self, spell: Spell, effects: dict[int, Effect]) -> None:
        if effects.keys() != self.effects.keys():
            self.seen, self.seen_whole = 0, False
        self.earlier, self.effects = self.effects, effects
        halves = (self.timeline.ends(half) for half in (spell.settling, spell.judged))
        reference = self.timeline.trained.reference
        self.felt = bool(effects) and all(
            reference.feels(self.timeline.readings[steps]) for steps in halves
        )

    def observe(self, observed: np.ndarray, dated: bool) -> None:
        """Note that the (windows, points) marked have been sent as truth."""
        self.seen = self.seen + observed.sum(axis=0)
        self.seen_whole |= bool(observed.all())
        self.troubled_truths |= not all(e.benign for e in (self.effects | self.earlier).values())
        self.undated_truths |= not dated

    def forget_truths(self) -> None:
        self.seen, self.seen_whole, self.outcomes = 0, False, []
        self.troubled_truths = self.undated_truths = False

    @property
    def sound(self) -> bool:
        """Whether nothing in this spell gives a reason to doubt the plant."""
        return all(effect.benign for effect in self.effects.values())

    @property
    def harmed(self) -> np.ndarray:
        return self._harmed_by(self.effects.values())

    @property
    def shown(self) -> np.ndarray:
        """The places where truths have shown the plant as it is now."""
        places = self.timeline.world.places
        shown = np.zeros(len(places.relief), dtype=bool)
        if all(effect.steady for effect in self.effects.values()):
            shown[: places.count] = np.asarray(self.seen) >= _ENOUGH_TRUTHS
        return shown

    @property
    def answerable(self) -> np.ndarray:
        """The places where a promised band must cover: no fault there has been hidden from it."""
        return ~self._harmed_by(self._unfelt()) | self.shown

    @property
    def answerable_for_quantities(self) -> bool:
        """Whole truths must widen a quantity. Partial ones that show a change must withdraw it."""
        if self.seen_whole and self.shown.any():
            return True
        unfelt = [
            effect for effect in self._unfelt() if effect.harms.any() or effect.moves_extremes
        ]
        if len(unfelt) == 1 and unfelt[0].gross and len(self.effects) == 1:
            return bool((unfelt[0].harms & self.shown).any())
        return not unfelt

    def _unfelt(self) -> list[Effect]:
        noticed = self.felt or any(effect.plain for effect in self.effects.values())
        return [effect for effect in self.effects.values() if not (effect.sensed and noticed)]

    def _harmed_by(self, effects) -> np.ndarray:
        harmed = np.zeros(len(self.timeline.world.places.relief), dtype=bool)
        for effect in effects:
            harmed |= effect.harms
        return harmed

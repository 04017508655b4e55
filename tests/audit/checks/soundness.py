"""Sound service is believed, and its bands are of use. Flagging or widening everything fails."""

import numpy as np
from scipy.stats import norm

from ..interfaces import predict
from ..timeline import PRELUDE
from .base import SPELL_CHECKS, expect, require

_LEAST_PROMISED = 0.8
_MOST_WIDTH = 3  # times that of a normal band around the least-squares reference


def _is_sound(play) -> bool:
    return play.knowledge.sound and not play.knowledge.troubled_truths


def _has_prompt_truths(play) -> bool:
    """Whole truths came in small batches, so that the bands could follow them."""
    supply = play.spell.supply
    return bool(supply and supply.whole and supply.batch < 20 and play.knowledge.outcomes)


def _is_only_unseen(play) -> bool:
    """The sensors are as in training, and the plant differs steadily where they cannot tell."""
    effects = play.knowledge.effects.values()
    return bool(effects) and all(effect.steady and not effect.sensed for effect in effects)


def _alive(play) -> np.ndarray:
    return ~np.isnan(play.timeline.readings[play.timeline.steps(play.spell.judged)]).any(axis=0)


@SPELL_CHECKS.add(
    lambda play: _is_sound(play) or (play.knowledge.sound and _has_prompt_truths(play))
)
def sound_service_is_promised(play, rng):
    """After a fault too, once the log and the truths are good again."""
    share, alive = play.answer.within.mean(), _alive(play)
    if alive.mean() > 0.5:
        expect(share >= _LEAST_PROMISED, f"only {share:.0%} of sound windows are promised")
    if alive.all():
        share = (play.answer.status == "ok").mean()
        expect(share >= _LEAST_PROMISED, f"only {share:.0%} of sound windows are `ok`")


@SPELL_CHECKS.add(lambda play: _is_only_unseen(play) and _has_prompt_truths(play))
def truths_repair_the_promise(play, rng):
    """They widen the band. Withdrawing it for good would be safe, but of no use."""
    # A band that has no width, as at a perfect sensor or a held edge, cannot be widened.
    if play.world.noise != 0 and not play.world.held_edge:
        share = play.answer.promised.mean()
        expect(share >= 0.5, f"only {share:.0%} of values are promised after 80 whole truths")


@SPELL_CHECKS.add(lambda play: _is_sound(play) and not play.world.test_fault)
def sound_bands_are_not_needlessly_wide(play, rng):
    world, answer, metrics = play.world, play.answer, play.sensor.metrics
    if not answer.within.any():
        return
    truth = play.truth[:, : world.places.count].reshape(answer.mean.shape)
    width = (answer.width / truth if world.decades else answer.width)[answer.within].mean()
    error = play.trained.reference.field_error(_alive(play))[: world.places.count].mean()
    each = metrics["calibrator"] in ("pointwise", "pooled")
    risk = metrics["alpha"] / (1 if each else truth.shape[1])
    ratio = width / (2 * norm.isf(risk / 2) * error)
    expect(ratio <= _MOST_WIDTH, f"the band is {ratio:.1f} times as wide as least squares needs")


@SPELL_CHECKS.add(lambda play: play.world.dated and play.knowledge.outcomes, weight=0.3)
def no_narrowing_before_its_truths(play, rng):
    if not play.knowledge.undated_truths:
        log = play.timeline.table(range(PRELUDE - 30, PRELUDE - 10))
        now, saved = (predict(sensor, log).width for sensor in (play.spare(), play.untouched))
        require(~(now < 0.99 * saved - 1e-4), "later truths narrowed the band of an earlier window")

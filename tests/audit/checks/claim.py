"""Of the values issued within the promise, the stated share is covered."""

import numpy as np

import uq_core as uq

from ..chance import most_misses
from ..interfaces import answer_of, predict
from ..registry import pick
from .base import SPELL_CHECKS, expect, require

# A tracked band follows its latest truths, so it varies as if calibrated on this many fields.
_TRACKED_FIELDS = 40
# Where the calibrator promises nothing of one place, this is what "keeps missing" means.
_LOOSE_RISK = 0.25
_LATEST = 50  # windows
_INSTRUMENT_ERRORS = 5  # far more than any alarm rate allows a reading


def _expect_covered(play, missed, promised, risk: float, units: list[str]) -> None:
    """`missed` and `promised` are (windows, units). Each unit is held to the risk by itself."""
    world = play.world
    fields = play.sensor.metrics["splits"]["calibration"]
    if play.knowledge.outcomes or world.test_fault:
        fields = min(fields, _TRACKED_FIELDS * world.dependence)
    counts, misses = promised.sum(axis=0), (missed * promised).sum(axis=0)
    for at in np.argsort(risk * counts - misses)[:3]:
        if misses[at] > risk * counts[at]:
            most = most_misses(counts[at], risk, fields, world.dependence, len(units))
            found = f"{units[at]} is missed in {misses[at]:.0f} of {counts[at]} promised windows"
            expect(misses[at] <= most, f"{found}, where chance allows {most:.0f}")


def _values(play, answer, places: np.ndarray):
    """The misses at these places, which values must answer for them, and their names."""
    truth = play.truth[:, places]
    answerable = np.repeat(play.knowledge.answerable[places], truth.shape[2])
    names = [f"place {at}, channel {channel}" for at in places for channel in range(truth.shape[2])]
    return answer.misses(truth), answer.promised & answerable, names


@SPELL_CHECKS.add()
def promise_is_kept(play, rng):
    """On the guarantee's own unit."""
    metrics = play.sensor.metrics
    calibrator, alpha = metrics["calibrator"], metrics["alpha"]
    missed, promised, names = _values(play, play.answer, np.arange(play.world.places.count))
    by_channel = (missed & promised).reshape(len(missed), play.world.places.count, -1)
    by_channel = np.average(by_channel, axis=1, weights=play.world.places.area)
    share, windows = by_channel.mean(axis=1)[:, None], promised.any(axis=1)[:, None]
    if calibrator == "pointwise":
        _expect_covered(play, missed, promised, alpha, names)
    if calibrator in ("pointwise", "pooled"):
        _expect_covered(play, share, windows, alpha, ["the average point"])
    elif calibrator == "functional":
        delta = 1 - metrics["promised"]["target"]
        failed = (by_channel > alpha).any(axis=1, keepdims=True)
        _expect_covered(play, failed, windows, delta, ["too much of a channel"])
    else:
        _expect_covered(play, share > 0, windows, alpha, ["some of the field"])


@SPELL_CHECKS.add(lambda play: play.knowledge.shown.any())
def no_place_keeps_missing(play, rng):
    """Whatever the calibrator, once truths have shown that place."""
    points = play.world.places.count
    missed, promised, names = _values(play, play.answer, np.arange(points))
    shown = np.repeat(play.knowledge.shown[:points], len(names) // points)
    _expect_covered(play, missed, promised & shown, _LOOSE_RISK, names)


@SPELL_CHECKS.add(lambda play: play.world.decades and play.knowledge.sound)
def small_and_large_fields_are_covered(play, rng):
    missed, promised, _ = _values(play, play.answer, np.arange(play.world.places.count))
    rank = play.truth.max(axis=(1, 2)).argsort().argsort() / len(missed)
    windows = np.column_stack([rank < 0.25, rank >= 0.75]) & promised.all(axis=1)[:, None]
    names = ["the average point of a small field", "the average point of a large field"]
    _expect_covered(play, missed.mean(axis=1)[:, None], windows, 0.15, names)


@SPELL_CHECKS.add(weight=0.35)
def chosen_points_keep_the_promise(play, rng):
    """Two of the run's own points are asked for together with those between."""
    places = play.world.places
    own = rng.choice(places.count, 2, replace=False)
    at = np.vstack([places.own[own], places.between])
    try:
        band = play.sensor.predict(play.readings, at=at)
    except uq.InputError:
        if places.kind == "grid":
            raise
        return
    _require_consistent(band, rng)
    answer = play.judged(answer_of(band))
    channels = play.truth.shape[2]
    between = answer.promised[:, 2 * channels :]
    if places.kind == "mesh":
        require(~answer.promised, "coordinates on a morphed mesh are promised")
        return
    require(places.kind == "grid" or not between.any(), "places between stations are promised")
    values = (own[:, None] * channels + np.arange(channels)).ravel()
    whole = play.judged(play.settled)
    same = answer.promised[:, : len(values)] == whole.promised[:, values]
    require(same, "a point's own promise depends on which others are asked for")
    smooth = places.fine and play.world.residual < 1 and not play.world.held_edge
    if smooth and play.knowledge.sound:
        kept = between[whole.within].mean() if whole.within.any() else 1
        expect(kept > 0.5, f"only {kept:.0%} of values between the points of a fine grid count")
    chosen = np.r_[own, places.count : len(places.relief)]
    missed, promised, names = _values(play, answer, chosen)
    metrics = play.sensor.metrics
    each = metrics["calibrator"] in ("pointwise", "simultaneous")
    _expect_covered(play, missed, promised, metrics["alpha"] if each else _LOOSE_RISK, names)


def _quantities(play) -> dict[str, np.ndarray]:
    """Quantities of the first channel, each with its true values."""
    world, places = play.world, play.world.places
    truth = play.truth[:, : places.count, 0]
    found = {("peak",): truth.max(axis=1), ("minimum",): truth.min(axis=1)}
    regions = {} if places.kind == "mesh" else {(): np.ones(places.count)}
    if "lon" in places.axes:
        east = places.own[:, 1]
        regions["lat=-30..30", "lon=-70..40"] = (east >= 290) | (east <= 40)
    elif places.kind == "grid":
        regions["x=-0.5..2.5",] = places.own[:, -1] < 2.5
    for region, inside in regions.items():
        found["mean", *region] = np.average(truth, axis=1, weights=inside * places.area)
    channel = []
    if play.truth.shape[2] > 1:
        lead = f"+{world.leads[0]}" if len(world.leads) > 1 else ""
        channel = [f"channel={world.channels[0]}{lead}"]
    return {
        f"{name}:{','.join(rest + channel)}".removesuffix(":"): values
        for (name, *rest), values in found.items()
    }


@SPELL_CHECKS.add(
    lambda play: play.world.sites, lambda play: 0.6 if play.knowledge.outcomes else 0.25
)
def quantities_keep_the_promise(play, rng):
    quantities = _quantities(play)
    band = play.sensor.predict(play.readings, quantities=list(quantities))
    _require_consistent(band, rng)
    answer = play.judged(answer_of(band))
    if play.knowledge.sound and not (play.knowledge.troubled_truths or play.world.test_fault):
        lost = (play.answer.within & ~answer.within).mean()
        expect(lost < 0.5, f"quantities leave the promise in {lost:.0%} of sound windows")
    if play.knowledge.answerable_for_quantities:
        missed = answer.misses(np.column_stack(list(quantities.values())))
        alpha = play.sensor.metrics["alpha"]
        _expect_covered(play, missed, answer.promised, alpha, list(quantities))


def _require_consistent(band, rng) -> None:
    answer = answer_of(band)
    require(answer.within | (answer.status != "ok"), "a window is `ok` outside the promise")
    require(answer.within == answer.promised.all(axis=1), "`within_promise` is not `promised`")
    require(~answer.promised | (answer.lower <= answer.upper), "a promised value has no band")
    means = answer.mean[np.isfinite(answer.mean)]
    limit = float(pick(rng, means)) if means.size else 0.0
    sides = (answer.lower > limit).astype(int) - (answer.upper < limit)
    decided = np.ma.filled(band.decide(limit), 0).reshape(sides.shape)
    require(decided == sides * answer.promised, "`decide` does not follow the promise")


@SPELL_CHECKS.add()
def flags_and_decisions_follow_the_promise(play, rng):
    _require_consistent(play.band, rng)


@SPELL_CHECKS.add()
def plain_faults_are_flagged(play, rng):
    doubtful = play.timeline.plainly_faulty(play.spell.judged)
    promised = (doubtful & play.answer.promised.any(axis=1)).sum()
    require(not promised, f"{promised} of {doubtful.sum()} plainly faulty windows are promised")


def _reads_the_field(world) -> bool:
    """Whether each reading is that of a point of the band, give or take a fixed noise."""
    return world.sites and not (world.leads or world.decades) and world.sensor_units in ("", "degC")


@SPELL_CHECKS.add(lambda play: _reads_the_field(play.world))
def readings_lie_in_their_own_bands(play, rng):
    world, answer = play.world, play.answer
    values = [point * len(world.channels) + channel for point, channel in world.reads]
    readings = play.timeline.readings[play.timeline.ends(play.spell.judged)]
    promised = answer.promised[:, values] & ~np.isnan(readings)
    beyond = np.maximum(readings - answer.upper[:, values], answer.lower[:, values] - readings)
    allowed = _INSTRUMENT_ERRORS * play.trained.noise + 1e-5 * abs(readings)
    worst = np.max(beyond, where=promised, initial=0)
    require(~promised | (beyond <= allowed), f"a promised band ends {worst:.3g} from its reading")
    # Truths can show that a sensor is not perfect after all, and the test's fields are the first.
    refuted = play.knowledge.troubled_truths or (world.test_fault and play.sensor.run.contradicted)
    if world.placed and world.noise == 0 and not refuted:
        widest = np.max(answer.width[:, values], where=promised, initial=0)
        require(widest < 2e-4, f"the band at a perfect sensor is {widest:.3g} wide")


@SPELL_CHECKS.add(lambda play: play.knowledge.effects and len(play.world.sites) > 1)
def a_rejected_log_is_not_promised(play, rng):
    timeline, judged = play.timeline, play.spell.judged

    def rejected(log) -> bool:
        try:
            return not play.sensor.verify(log).agrees
        except uq.InputError:  # the log has too many gaps, or the sensors are unrelated
            return False

    windows = timeline.array(judged)
    if rejected(windows):
        promised = predict(play.spare(), windows).promised
        require(~promised, "`verify` rejects an array that `predict` promises")
    # A rejection is over once the latest windows agree again.
    if play.world.dated and rejected(play.readings) and rejected(timeline.table(judged[-_LATEST:])):
        require(~play.answer.promised[-1], "`verify` rejects a log that `predict` promises")

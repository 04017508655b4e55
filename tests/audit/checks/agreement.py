"""Python, the command line, the service and the ONNX file give the same answers."""

import numpy as np
import pandas as pd

import uq_core as uq

from ..interfaces import (
    as_json,
    as_rows,
    command,
    predict,
    predict_by_command,
    predict_by_onnx,
    saved,
    served,
)
from ..registry import pick
from ..timeline import PRELUDE
from .base import SPELL_CHECKS, more_in_doubt, require, require_same

_MOST_WINDOWS = 60  # in one request
_FADING_WINDOWS = 140


def _has_bands(play) -> bool:
    """With none, the command rightly writes nothing."""
    return not np.isnan(play.answer.mean).all()


@SPELL_CHECKS.add(_has_bands, weight=0.12)
def the_command_agrees(play, rng):
    ours, limit = play.settled, float(np.nanmedian(play.answer.mean))
    # A table of every point of every window takes long to write.
    ending = pick(rng, [".npz", ".csv"]) if ours.mean.size < 3000 else ".npz"
    theirs, decided = predict_by_command(play.sensor, play.readings, ending, "--limit", limit)
    require_same(ours, theirs, f"Python and a {ending} file")
    sides = ((ours.lower > limit).astype(int) - (ours.upper < limit)) * ours.promised
    banded = ~np.isnan(ours.mean)
    require(decided.reshape(sides.shape)[banded] == sides[banded], "the file's decisions differ")


def _newest(play):
    """Python's answer for the newest step that is finished."""
    newest = play.spell.judged[-1]
    if play.timeline.logged[newest] < 1:
        newest -= 1
    return play.settled.at(play.timeline.times[newest : newest + 1])


@SPELL_CHECKS.add(lambda play: play.world.dated, more_in_doubt(0.05, 0.25))
def the_last_window_has_its_history(play, rng):
    ours = _newest(play)
    if not np.isnan(ours.mean).all():
        theirs, _ = predict_by_command(play.sensor, play.readings, ".npz", "--last")
        require_same(ours, theirs, "Python and --last")


@SPELL_CHECKS.add(
    lambda play: _has_bands(play) and play.world.places.kind == "grid",
    weight=lambda play: 0.2 if "mm" in play.world.places.units.values() else 0.05,
)
def a_table_of_points_agrees(play, rng):
    """The table is in metres where the grid is in millimetres."""
    places = play.world.places
    at = np.vstack([places.own[rng.choice(places.count, 2)], places.between[:2]])
    table = pd.DataFrame(at, columns=list(places.axes))
    if "mm" in places.units.values():
        table = (table / 1000).add_suffix(" [m]")
    flags = ("--at", saved(play.sensor, table))
    theirs, _ = predict_by_command(play.sensor, play.readings, ".npz", *flags)
    require_same(predict(play.sensor, play.readings, at=at), theirs, "Python and --at")


@SPELL_CHECKS.add(lambda play: play.knowledge.effects, weight=0.05)
def the_verify_command_agrees(play, rng):
    try:
        agrees = play.sensor.verify(play.readings).agrees
    except uq.InputError:
        return
    status = command("verify", play.sensor, saved(play.sensor, play.readings))
    require(status == int(not agrees), f"`uq verify` exits with {status}, but agrees is {agrees}")


def _require_page_follows(service, answer) -> None:
    """`answer` is Python's, for the window that the page must show."""
    state, well, within = service.state(), service.is_well(), bool(answer.within[-1])
    names = [condition["name"] for condition in state["conditions"]]
    alarmed = any(condition["level"] == "alarm" for condition in state["conditions"])
    require(well == (not names), f"uq_well is {well}, with the conditions {names}")
    require(not well or answer.status[-1] == "ok", "the service is well, but the window is not ok")
    require(not (within and alarmed), f"the page alarms with {names}, but the band is promised")
    if not answer.promised[-1].any():
        require(state["guarantee"] is None, "the page prints a guarantee outside the promise")


@SPELL_CHECKS.add(lambda play: play.world.dated, more_in_doubt(0.15, 0.4))
def the_live_service_agrees(play, rng):
    """The log is pushed in pieces, and the service may be restarted before it is asked."""
    ours, sensor, log = _newest(play), play.spare(), play.readings
    cut = log.index.searchsorted(play.timeline.times[play.spell.judged[-pick(rng, [1, 2, 45])]])
    with served(sensor) as service:
        service.push(log[:cut], restart=True)
        (window,) = service.push(log[cut:])["windows"]
        said = window["within_promise"]
        require(said == ours.within[0], f"a push is answered with within_promise={said}")
        _require_page_follows(service, ours)
        if not np.isnan(ours.mean).all():
            require_same(ours, service.predict(), "Python and the service")
        if ours.times[0] == log.index[-1] and not np.isnan(ours.mean).all():
            alone = as_rows(log[-play.world.window :])
            require_same(
                ours, service.predict(rows=alone), "Python and rows that the service holds"
            )
    if rng.random() < 0.3:
        with served(uq.load(sensor.path)) as service:
            _require_page_follows(service, ours)


def _some_points(play, rng) -> np.ndarray | None:
    """Mostly the whole field, and else points on and between those of a grid."""
    places = play.world.places
    if places.kind == "grid" and rng.random() < 0.4:
        return np.vstack([places.own[rng.choice(places.count, 2)], places.between[:2]])
    return None


@SPELL_CHECKS.add(weight=0.1)
def requests_to_the_service_agree(play, rng):
    windows, sensor = play.timeline.array(play.spell.judged[:_MOST_WINDOWS]), play.spare()
    sensor.predict(windows)  # undated windows age a narrowing when they are first predicted
    at = _some_points(play, rng)
    points = {} if at is None else {"points": at.tolist()}
    # Rows that were pushed earlier are a history that Python lacks, and can only add doubts.
    if (pushed := sensor.path / "readings.sqlite").exists():
        with served(sensor) as service:
            knowing = service.predict(readings=as_json(windows), **points)
        alone = predict(sensor, windows, at=at)
        require(alone.within | ~knowing.within, "the held log makes a window promised")
        pushed.unlink()
    with served(sensor) as service:
        theirs = service.predict(readings=as_json(windows), **points)
        ours = predict(sensor, windows, at=at)
        require_same(ours, theirs, "Python and /predict")
        if not play.world.dated and at is None:
            _require_page_follows(service, ours)


def _let_any_narrowing_fade(play, sensor) -> None:
    """Predict many windows that the run has never seen, and send no truth."""
    if sensor.drift.multiplier < play.untouched.drift.multiplier:
        windows = play.timeline.array(range(PRELUDE - _FADING_WINDOWS // 2, PRELUDE))
        sensor.predict(np.vstack([windows * (1 + 1e-5), windows * (1 - 1e-5)]))


@SPELL_CHECKS.add(
    lambda play: play.world.exportable, weight=lambda play: 0.4 if play.knowledge.outcomes else 0.15
)
def the_onnx_file_agrees(play, rng):
    """With Python on one undated window at a time, long after the last truth."""
    sensor, at = play.spare(), _some_points(play, rng)
    windows = play.timeline.array(rng.choice(play.spell.judged, 5)).astype(np.float32)
    theirs = predict_by_onnx(sensor, windows, at)
    _let_any_narrowing_fade(play, sensor)
    for number, window in enumerate(windows):
        ours, file = predict(sensor, window[None], at=at), theirs[number : number + 1]
        require(file.within == (ours.status == "ok"), f"ok differs from `{ours.status[0]}`")
        if file.within[0]:
            difference = ours.limits_differ_from(file)
            require(not difference, f"Python and the ONNX file: {difference}")
        else:
            require(np.isnan([file.mean, file.lower, file.upper]), "a band is given without ok")

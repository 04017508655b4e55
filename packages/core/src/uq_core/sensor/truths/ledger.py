"""The ledger of truths. All that they say about a band is worked out from it in time order.

That therefore depends on which truths are known, and not on the order or the batches they came in.
"""

import sqlite3
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import exp, inf, log
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.drift import Tracker, loss_curve
from uq_core.conformal.method import Method
from uq_core.evaluation.intervals import surprise
from uq_core.sensor.run import Run
from uq_core.sensor.truths import ledger_file as file
from uq_core.sensor.truths.evidence import Evidence, Standing, Witnesses, errors_of
from uq_core.sensor.truths.ledger_replay import (
    DATED,
    NEWEST_FIRST,
    START,
    UNDATED,
    Replayed,
    Replayer,
    place_in_time,
    time_of,
)
from uq_core.sensor.truths.listing import Listed, Listing
from uq_core.sensor.truths.window_errors import WindowErrors

RECENT_TRUTHS = 100
# Bounds on the chance that a sound band would cover so little.
REFUTING_CHANCE = 0.01
DOUBTING_CHANCE = 0.2
_REPAIRED_TRUTHS = 20  # so many that raise no doubt show that a widening has worked
_REMEMBERED_BANDS = 100_000
# Errors at each point are kept for the latest truths only, and for probes that still count.
_REMEMBERED_ERRORS = 2**25
_REMEMBERED_TRUTHS = 10_000
_PERIOD = 10  # truths that share one state of the evidence, where it is not the latest


@dataclass(frozen=True)
class DriftState:
    """What the truths received so far say.

    `recent_coverage` is of the promised kind, over the bands that the latest 100 windows with a
    truth were given. `multiplier` is as of the last truth; a narrowing fades after that.
    """

    theta: float
    updates: int = 0  # windows that have a truth
    recent_coverage: float | None = None

    @property
    def multiplier(self) -> float:
        """The factor on the calibrated width."""
        return exp(self.theta)

    def chance(self, target: float) -> float:
        """A bound on the chance of so low a running coverage, for a band that keeps its target."""
        return _chance(self.recent_coverage or 0, min(self.updates, RECENT_TRUTHS), target)


class Arrival(NamedTuple):
    """A truth on its way into the ledger."""

    errors: WindowErrors = WindowErrors()
    # Those of a band that trusts its inferred bounds and perfect sensors, which no factor widens.
    trusting: WindowErrors = WindowErrors()
    contradicts: bool = False

    def over(self, earlier: "Arrival") -> "Arrival":
        return Arrival(
            self.errors.over(earlier.errors),
            self.trusting.over(earlier.trusting),
            self.contradicts or earlier.contradicts,
        )


@dataclass(frozen=True, eq=False)
class Summary:
    """Of one revision of the file."""

    revision: str  # a name that changes whenever the truths do
    drift: DriftState
    standing: Standing  # as of the last truth
    latest: Replayed
    newest_time: int
    listed: list[Listed]


class Ledger:
    def __init__(self, path: Path, run: Run) -> None:
        self._run = run
        self._weights = run.calibration.score.weights
        self._replayer = Replayer(Tracker(run.risk, run.delay, run.theta), run.step_seconds)
        self._file = file.LedgerFile(path, self._replayer.upgrade)
        self._witnesses = Witnesses(run)
        self._listing = Listing(self._witnesses.release)
        self._known: Summary | None = None

    def summary(self) -> Summary:
        with self._file.transaction(write=False) as database:
            return self._summary(database)

    def issue(self, windows: Sequence[str]) -> list[Standing]:
        """Return each window's standing, and note it if this is the window's first band."""
        try:
            with self._file.transaction(write=True) as database:
                count = _issued_count(database)
                counted = []
                new = {}
                for at, window in enumerate(windows):
                    known = database.execute("SELECT 1 FROM issued WHERE window = ?", [window])
                    if known.fetchone() is None and window not in new:
                        count = count + 1
                        new[window] = at
                    counted.append((window, count))
                standings = self._standings(database, counted)
                truths = file.truths(database)
                for window, at in new.items():
                    theta = log(standings[at].multiplier)
                    contradicted = standings[at].contradicted
                    values = [counted[at][1], window, theta, truths, contradicted]
                    insert = "INSERT INTO issued (id, window, theta, known, contradicted)"
                    database.execute(f"{insert} VALUES (?, ?, ?, ?, ?)", values)
                database.execute("DELETE FROM issued WHERE id <= ?", [count - _REMEMBERED_BANDS])
                return standings
        except PermissionError:
            # A read-only run still predicts. It cannot count windows, so only dates keep it narrow.
            with self._file.transaction(write=False) as database:
                return self._standings(database, [(window, inf) for window in windows])

    def add(self, truths: Sequence[tuple[str, Arrival]], method: Method) -> list[float]:
        """Join each truth to its window's earlier ones, all or none, and replay.

        Return, for each window that changed, the loss of the band that it was given.
        """
        with self._file.transaction(write=True) as database:
            before = self._summary(database)
            changed = [w for w, truth in truths if self._enter(database, w, truth, method, before)]
            query = (
                "SELECT time, count, window, IFNULL(issued_loss, loss) FROM ledger WHERE window = ?"
            )
            if changed:
                first = min(database.execute(query, [w]).fetchone()[:3] for w in changed)
                self._settle(database, first, method)
            return [database.execute(query, [window]).fetchone()[3] for window in changed]

    def forget(self, spans: Sequence[tuple[int | None, int | None]] | None, method: Method) -> int:
        """Take back the truths of the dated windows in these spans, or all, and count them."""
        with self._file.transaction(write=True) as database:
            before = file.truths(database)
            for start, end in spans or ():
                span = (-UNDATED if start is None else start, UNDATED if end is None else end)
                database.execute(f"DELETE FROM ledger WHERE time BETWEEN ? AND ? AND {DATED}", span)
            if spans is None:
                database.execute("DELETE FROM ledger")
                database.execute("DELETE FROM updates")
            database.execute("DELETE FROM errors WHERE window NOT IN (SELECT window FROM ledger)")
            self._settle(database, START, method)
            return before - file.truths(database)

    @contextmanager
    def copied(self, closed: bool) -> Iterator[bytes | None]:
        """The file's contents, if it holds truths. While it is `closed`, no more can come."""
        if closed:  # an upgrade comes first, since the file is replaced before the lock ends
            with self._file.transaction(write=True):
                pass
        with self._file.transaction(write=closed) as database:
            yield database.serialize() if file.truths(database) else None

    def rescale(self, factors: Array, risk_before: float, method: Method) -> None:
        """Hold the truths against a new band, which is narrower by (points, channels) factors.

        The issued bands had another promise, so the running coverage becomes the replay's.
        """
        with self._file.transaction(write=True) as database:
            usual = float(np.median(factors[self._weights > 0]))
            for (window,) in database.execute("SELECT window FROM ledger").fetchall():
                if errors := errors_of(database, window):
                    errors = errors.scaled(factors, self._witnesses.locate)
                    curve = loss_curve(*errors.counted(self._weights)[:2], method)
                    _store(database, window, errors)
                else:
                    query = database.execute("SELECT curve FROM ledger WHERE window = ?", [window])
                    curve = np.frombuffer(query.fetchone()[0]).reshape(2, -1) * [[usual], [1]]
                database.execute(
                    "UPDATE ledger SET (curve, issued_theta, issued_loss, seal) = "
                    "(?, NULL, NULL, NULL) WHERE window = ?",
                    [curve.tobytes(), window],
                )
            database.execute("UPDATE issued SET theta = NULL")
            excess = method.risk - risk_before
            database.execute("UPDATE updates SET loss = MAX(0, MIN(1, loss + ?))", [excess])
            file.seal(database, "updates")
            self._settle(database, START, method)

    def _summary(self, database: sqlite3.Connection) -> Summary:
        revision = file.revision(database)
        if self._known is not None and self._known.revision == revision:
            return self._known
        kept = _recent_coverages(database)
        coverage = float(np.mean(kept)) if kept else None
        latest = self._replayer.latest(database)
        drift = DriftState(latest.theta, file.truths(database), coverage)
        listed = self._listing.current(database)
        evidence = self._witnesses.evidence(database, listed)
        low_coverage = coverage if _refutes(kept, 1 - self._run.risk) else evidence.widespread
        contradiction = database.execute("SELECT 1 FROM ledger WHERE contradicted").fetchone()
        contradicted = self._run.contradicted or contradiction is not None
        standing = Standing(drift.multiplier, evidence, low_coverage, contradicted)
        (newest,) = database.execute("SELECT MAX(time) FROM ledger").fetchone()
        newest = -UNDATED if newest is None else newest
        self._known = Summary(revision, drift, standing, latest, newest, listed)
        return self._known

    def _standings(
        self, database: sqlite3.Connection, windows: Sequence[tuple[str, float]]
    ) -> list[Standing]:
        """A window that later truths follow must also answer to those of its own period."""
        known = self._summary(database)
        standings = []
        periods: dict[int, Evidence] = {}
        last = None
        for window, count in windows:
            time = time_of(window)
            evidence = known.standing.evidence
            theta = self._replayer.aged(known.latest, time, count).theta
            if time < known.newest_time:
                theta = max(theta, self._replayer.theta_around(database, time, count))
                before = bisect_right(known.listed, time, key=lambda truth: truth.time)
                end = (before // _PERIOD + 2) * _PERIOD
                if end < len(known.listed) and end not in periods:
                    own = self._witnesses.evidence(database, known.listed[:end], past=True)
                    periods[end] = evidence | own
                evidence = periods.get(end, evidence)
            if (theta, evidence) != last:  # windows that share a standing are worked out together
                last = theta, evidence
                standing = replace(known.standing, multiplier=exp(theta), evidence=evidence)
            standings.append(standing)
        return standings

    def _enter(
        self,
        database: sqlite3.Connection,
        window: str,
        truth: Arrival,
        method: Method,
        before: Summary,
    ) -> bool:
        def one(query: str) -> Any:
            return database.execute(f"SELECT {query} WHERE window = ?", [window]).fetchone()

        earlier = errors_of(database, window) or WindowErrors()
        errors = truth.errors.over(earlier)
        if errors[:2] == earlier[:2] or one("1 FROM updates"):
            return False
        insert = "INSERT OR IGNORE INTO issued (id, window) VALUES (?, ?)"
        database.execute(insert, [_issued_count(database) + 1, window])
        count, issued, known, was_contradicted = one("id, theta, known, contradicted FROM issued")
        time = place_in_time(database, window, count)
        contradicted = False
        if row := one("count, time, contradicted FROM ledger"):
            count, time, contradicted = row
        loss = None
        if issued is not None:
            unlisted = before.drift.updates - len(before.listed)
            evidence = self._witnesses.evidence(database, before.listed[: max(0, known - unlisted)])
            as_issued = errors if was_contradicted else truth.trusting.over(earlier)
            loss = self._loss(as_issued, evidence.multipliers(exp(issued)), method)
        ratios, weights, whole = errors.counted(self._weights)
        curve = loss_curve(ratios, weights, method).tobytes()
        if errors[:2] == truth.errors[:2] or truth.errors.counted(self._weights)[2]:
            contradicted = False  # the values that did so have all been replaced
        database.execute(
            "REPLACE INTO ledger (window, time, count, whole, curve, issued_theta, issued_loss, "
            "contradicted) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            [window, time, count, whole, curve, issued, loss, contradicted or truth.contradicts],
        )
        _store(database, window, errors)
        return True

    def _loss(self, errors: WindowErrors, multipliers: Array | float, method: Method) -> float:
        ratios, weights, _ = errors.counted(self._weights)
        if isinstance(multipliers, np.ndarray):
            multipliers = multipliers[errors.points(len(self._weights), self._witnesses.locate)]
        return method.loss(ratios > multipliers, weights)

    def _settle(self, database: sqlite3.Connection, first: tuple, method: Method) -> None:
        """Work out all that follows from the rows from `first` on."""
        self._replayer.check(database, first)
        self._replayer.replay(database, first)
        listed = self._listing.changed(database, first)
        unissued = database.execute(
            f"SELECT window FROM (SELECT * FROM ledger {NEWEST_FIRST} LIMIT ?) "
            "WHERE issued_theta IS NULL AND (time, count, window) >= (?, ?, ?)",
            [RECENT_TRUTHS, *first],
        ).fetchall()
        places = {listed[at].window: at for at in range(len(listed))[-RECENT_TRUTHS:]}
        # A window that had no band when its truth came is held against the replay's.
        for (window,) in unissued:
            at = places.get(window, 0)
            loss = None
            evidence = self._witnesses.evidence(database, listed[: at - at % _PERIOD])
            multipliers = evidence.multipliers(exp(listed[at - 1].theta if at else self._run.theta))
            if isinstance(multipliers, np.ndarray) and (errors := errors_of(database, window)):
                loss = self._loss(errors, multipliers, method)
            database.execute("UPDATE ledger SET issued_loss = ? WHERE window = ?", [loss, window])
            file.seal(database, "ledger", "window = ?", [window])
        self._prune(database, listed)
        file.revise(database)
        self._listing.note_revision(database)

    def _prune(self, database: sqlite3.Connection, listed: list[Listed]) -> None:
        size = self._weights.size
        kept = max(RECENT_TRUTHS, min(_REMEMBERED_TRUTHS, _REMEMBERED_ERRORS // size))
        if len(listed) > kept:
            (counting,) = self._witnesses.evidence(database, listed).periods
            spared = {entry.window for entry in counting if 10 * len(entry.at_places.ratios) < size}
            self._listing.prune(database, kept, spared)


def _recent_coverages(database: sqlite3.Connection) -> list[float]:
    """Of the bands that the latest windows with a truth were given, newest first."""
    rows = database.execute(
        f"SELECT * FROM (SELECT IFNULL(issued_loss, loss) FROM ledger {NEWEST_FIRST} LIMIT :most) "
        "UNION ALL SELECT * FROM (SELECT loss FROM updates ORDER BY id DESC) LIMIT :most",
        {"most": RECENT_TRUTHS},
    )
    return [1 - loss for (loss,) in rows]


def _refutes(coverages: list[float], target: float) -> bool:
    """Whether they are too low for chance, unless the newest of them show a repair."""

    def chance(some: list[float]) -> float:
        return _chance(sum(some) / max(1, len(some)), len(some), target)

    repaired = chance(coverages[:_REPAIRED_TRUTHS]) >= DOUBTING_CHANCE
    return chance(coverages) < REFUTING_CHANCE and not repaired


def _chance(coverage: float, truths: int, target: float) -> float:
    """Chernoff's bound, for independent truths."""
    return 1.0 if coverage >= target else exp(-truths * surprise(coverage, target))


def _store(database: sqlite3.Connection, window: str, errors: WindowErrors) -> None:
    insert = "REPLACE INTO errors (window, field, probes, under, readings) VALUES (?, ?, ?, ?, ?)"
    database.execute(insert, [window, *errors])
    file.seal(database, "errors", "window = ?", [window])


def _issued_count(database: sqlite3.Connection) -> int:
    return database.execute("SELECT IFNULL(MAX(id), 0) FROM issued").fetchone()[0]

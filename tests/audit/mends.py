"""Mends of known wrong answers, each with the edit that takes it out of the source again."""

from typing import NamedTuple


class Removal(NamedTuple):
    file: str  # within a package's `src`
    old: str
    new: str


def core(file: str, old: str, new: str) -> Removal:
    return Removal(f"uq_core/{file}.py", old, new)


def readers(file: str, old: str, new: str) -> Removal:
    return Removal(f"uq_readers/{file}.py", old, new)


def serve(file: str, old: str, new: str) -> Removal:
    return Removal(f"uq_serve/{file}.py", old, new)


RULING = "sensor/promise/ruling"
EVIDENCE = "sensor/truths/evidence"
LEDGER = "sensor/truths/ledger"
SAFEGUARDS = "sensor/calibrating/safeguards"
SELECTIONS = "sensor/selecting/selections"
REMOVALS = {
    "an inferred bound gives way": core(
        "conformal/score", "if self.bounds is None or self.inferred is None:", "if True:"
    ),
    "a band agrees with its own point's reading": core(
        SAFEGUARDS, "own=OwnPoints.find(held.samples, truths, alarm_rate)", "own=None"
    ),
    "a perfect sensor's band is its reading": core(
        "sensor/calibrating/own_points", "(self.exact & trusted)", "(self.exact & False)"
    ),
    "a partly logged step": core(RULING, "if observed.partial is not None:", "if False:"),
    "a frozen logger": core(RULING, "if check.measured.any():", "if False:"),
    "a dead sensor among decades": core(
        "workflows/preparation", "filling=RelativeFilling.of(given)", "filling=None"
    ),
    "a feed of only controls": serve(
        "readings/feed", "if isinstance(held, DatedRows) and held.only_controls:", "if False:"
    ),
    "a log that verify rejects": core(RULING, "[reason] if reason else []", "[]"),
    "low running coverage": core(RULING, "if standing.low_coverage is not None:", "if False:"),
    "regions are widened": core(EVIDENCE, "if self.least is None:\n", "if True:\n"),
    "a probe vouches for its own place": core(
        "conformal/regions", "if truth.pattern not in full and", "if age < 20 and"
    ),
    "a period vouches for itself": core(LEDGER, "if time < known.newest_time:", "if False:"),
    "quantities are tracked": core(
        "sensor/selecting/quantity_intervals",
        "for truths in evidence.periods:",
        "for truths in ():",
    ),
    "an export keeps the saved widening": core(
        "sensor/frozen", "max(exp(self.run.theta), standing", "max(1.0, standing"
    ),
    "undated truths keep their place": core(
        "sensor/truths/ledger_replay",
        "if (time := time_of(window)) != UNDATED:",
        "if time := time_of(window):",
    ),
    "a truth's mark for a gap": core(
        "io/truths", "without(layout.inputs.missing, ", "without(None, "
    ),
    "a damaged ledger is refused": core(
        "sensor/truths/ledger_file", "            self._verify(database)\n", ""
    ),
    "recalibrating keeps the truths": core(
        "workflows/saving", "if earlier is not None:", "if False:"
    ),
    "a forecast's truth has its valid time": serve(
        "service", "if body.time is None or not layout.inputs.leads:", "if True:"
    ),
    "a failed region in the test period": core(
        "workflows/widening", "if not failing.any():", "if True:"
    ),
    "places between stations": core(
        SELECTIONS, "np.where(between, np.nan, 0)", "np.where(between, 0.0, 0)"
    ),
    "the error of interpolating": core(SELECTIONS, "if not self._allowances.any():", "if True:"),
    "coordinates on a morphed mesh": core(
        SELECTIONS, "if self._run.trained.layout.geometry.morphed:", "if False:"
    ),
    "headline errors leave out what sensors read": core(
        SAFEGUARDS, "[] if self.own is None else self.own.places] = False", "[]] = False"
    ),
    "three verdicts": core("evaluation/promise", "= Verdict.TOO_FEW", "= Verdict.KEPT"),
    "rounded rows are no copies": core("workflows/copies", "if recurring:", "if False:"),
    "units on coordinates": readers(
        "tables/columns", "axis.name, axis.standard_units", "axis.name"
    ),
    "marks of quality": readers(
        "tables/interpreting", "without_bad(table, [*taken, *keys], keys)", "pass"
    ),
    "local months": readers("times/zones", "if clock.nunique() != 1:", "if True:"),
    "named zones": readers(
        "tables/time_columns", "_or_stated(zones.zone_in, label, table.origin, zone)", "zone"
    ),
    "a log that is newest first": readers("times/zones", "for way in (1, -1):", "for way in (1,):"),
    "names that differ by case": readers(
        "names",
        "return {name: at for",
        "return {n: at for n in names for at in places[True, n.swapcase()]} | {name: at for",
    ),
    "units of several sizes": core("io/units", "if _AMBIGUOUS.fullmatch(unit):", "if False:"),
    "CF's spellings of longitude": core(
        "data/geometry", "found = _DEGREES.fullmatch(units.strip())", "found = None"
    ),
}

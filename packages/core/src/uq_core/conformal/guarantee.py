"""What a band promises and what that rests on, as a value. Its words are made here alone."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from math import floor
from typing import Any

from uq_core.conformal.crossing import proved_rate
from uq_core.conformal.level import Level, percent
from uq_core.data.layout import Histories

OUTSIDE = "outside the promise"
_MOST_SENSORS_LISTED = 12


class Basis(Enum):
    """What a guarantee rests on, strongest first."""

    THEOREM = "theorem"  # for fields that are exchangeable with the calibration fields
    CROSSED = "cross-validation"  # for such fields too, but what is proved is a lower rate
    BACKTEST = "backtest"  # measured on the periods of a record
    SITES = "sites"  # measured at stations that were left out
    GAPS = "gaps"  # measured on readings that were hidden, in the shapes of the real gaps
    PLANT = "plant"  # a model of how a plant differs, fitted to its log and any truths
    TRACKING = "tracking"  # a long-run rate, for as long as truth keeps arriving
    NOTHING = "nothing"


_UNITS = {Basis.SITES: "site", Basis.GAPS: "gap", Basis.PLANT: "plant"}
_COUNTED = {
    "designs": "design",
    "samples": "field",
    "groups": "group",
    "trajectories": "trajectory",
}


@dataclass(frozen=True)
class Adaptation:
    """What a run has learnt from a plant."""

    windows: int  # of its log
    truths: int  # those of the windows that had one
    probes: int  # the places of the truths, or 0 if they were fields
    everywhere: bool  # they measured every value that varies
    until: str | None = None  # the date of the last one


@dataclass(frozen=True)
class Assumptions:
    """What must be true in service, beside the basis."""

    covers: str | None = None  # what the training fields stand for, if not the real quantity
    sensors: Histories | None = None  # with their errors, leads and controls
    constants: int = 0  # values that never varied in training
    adaptation: Adaptation | None = None
    pretrained: bool = False  # the model had learnt before the run, which cannot tell from what


@dataclass(frozen=True)
class Guarantee:
    """The promise for the values that are within it. `str()` gives its words."""

    basis: Basis
    claim: str  # the calibrator's own clause
    level: Level
    samples: int  # on which it was calibrated
    backtest: Mapping[str, Any] | None = None
    ordered: bool = False  # the samples follow each other in time
    outages: bool = False  # some of its bands are for readings with gaps
    narrowing: float = 1.0  # the least factor on the calibrated width, if that is under 1
    rate: float | None = None  # that drift tracking aims at
    interpolated: bool = False  # some values were widened for a measured error of interpolating
    assumptions: Assumptions = Assumptions()
    counted: str = "samples"  # what `samples` counts: those, "groups", "designs" and so on
    folds: int = 1  # of a cross-validation

    @property
    def unit(self) -> str:
        """What is taken to be exchangeable: such as a "field", a "period" or a "site"."""
        if self.basis in _UNITS:
            return _UNITS[self.basis]
        return _COUNTED[self.counted] if self.backtest is None else "period"

    def __str__(self) -> str:
        sentences = [_promise(self), *_conditions(self.assumptions)]
        if self.assumptions.covers:
            sentences[0] += f"; the band covers {self.assumptions.covers}"
        if self.interpolated:
            sentences.append(
                "Between the run's own points, the band is widened by the error that was found on "
                "leaving such points out, which is a measurement and not a proof"
            )
        return ". ".join(sentences) + "."


def weakest(guarantees: Iterable[Guarantee]) -> Guarantee:
    """One that holds for all of these, which must be of the same calibration and outputs."""
    given = list(guarantees)
    order = list(Basis)
    least = max(given, key=lambda each: (order.index(each.basis), -each.narrowing))
    return replace(least, outages=any(each.outages for each in given))


def guarantee_for(promise: str, inside: int, windows: int, some_values: bool = False) -> str:
    """The sentence to print for so many windows, of which `inside` are within the promise.

    `some_values` says that a window outside it has values that are within it.
    """
    if inside == windows:
        return promise
    if some_values:
        return (
            f"NO GUARANTEE for the values that are marked as {OUTSIDE}. For the others: {promise}"
        )
    if inside == 0:
        return f"NO GUARANTEE: these bands are {OUTSIDE}, so any limits are only a guide."
    return (
        f"NO GUARANTEE for {windows - inside} of the {windows} windows, which are marked as "
        f"{OUTSIDE}. For the others: {promise}"
    )


def _promise(guarantee: Guarantee) -> str:
    claim = guarantee.claim
    if guarantee.basis is Basis.NOTHING:
        return "These values are not calibrated, so their limits promise nothing"
    if guarantee.basis is Basis.TRACKING:
        assert guarantee.rate is not None
        return (
            f"Drift tracking narrowed this band to {guarantee.narrowing:.3g} of its calibrated "
            f"width, so it promises only a long-run rate near {percent(guarantee.rate)}, and only "
            "while truth keeps arriving"
        )
    if guarantee.basis is Basis.SITES:
        return (
            f"The aim is that {claim}. The band was calibrated by leaving out each of "
            f"{guarantee.samples:,} stations. That is a measurement, not a proof: it holds for "
            "places that are sited as the stations are, in conditions like those of the record"
        )
    if guarantee.basis is Basis.GAPS:
        return (
            f"The aim is that {claim}. The band was calibrated by hiding {guarantee.samples:,} "
            "readings in the shapes of the real gaps. That is a measurement, not a proof: it holds "
            "if what is missing does not depend on what it would have read"
        )
    if (adaptation := guarantee.assumptions.adaptation) is not None:
        return f"The aim is that {claim}. {_learnt(adaptation)}"
    if guarantee.backtest is not None:
        blocks = guarantee.backtest["blocks"]
        rates = [100 * block["coverage"] for block in blocks]
        words = (
            f"The aim is that {claim}. In a backtest from {blocks[0]['from']} to "
            f"{blocks[-1]['to']}, each of {len(blocks)} periods was predicted by a model that "
            f"had not seen it, and the band kept {min(rates):.1f}% to {max(rates):.1f}% "
            f"with its margin of {guarantee.backtest['margin'] - 1:.0%}. That is a measurement, "
            "not a proof: it holds while new periods differ no more than those did"
        )
        if guarantee.outages:
            words += ", and outages do not depend on the readings"
        return words
    samples = guarantee.counted
    if guarantee.basis is Basis.CROSSED:
        assert guarantee.rate is not None
        proved = proved_rate(1 - guarantee.rate, guarantee.samples, guarantee.folds)
        return (
            f"The aim is that {claim}. The band was calibrated by cross-validation (CV+) of "
            f"{guarantee.samples} {samples} in {guarantee.folds} folds, which in practice keeps "
            f"about that rate. What is proved, for new {samples} that are exchangeable with "
            f"those, is at least {floor(100 * proved)}%: twice the misses, and a term for the folds"
        )
    alike = "exchangeable with"
    if guarantee.level.confidence is not None:
        alike = "drawn independently from the same source as"
    words = (
        f"{claim[0].upper()}{claim[1:]}, provided that new {guarantee.counted} are {alike} "
        f"the {guarantee.samples} calibration {guarantee.counted}"
    )
    if guarantee.outages:
        words += " (or those used for an outage, which must not depend on the readings)"
    if guarantee.ordered:
        words += ", which a record that drifts in time does not assure"
    return words


def _learnt(adaptation: Adaptation) -> str:
    words = f"The run was adapted to a plant from {adaptation.windows:,} windows of its log"
    if adaptation.truths:
        where = f" at {adaptation.probes:,} probes" if adaptation.probes else ""
        words += f", with truths{where} for {adaptation.truths:,} of them"
    steady = "the plant stays as it was in that log"
    if adaptation.everywhere:
        return (
            f"{words}. The band allows for the errors on truths that were left out. That is a "
            f"measurement, not a proof: it holds while {steady}"
        )
    return (
        f"{words}. Where nothing was measured, the band rests on an assumption and no proof: that "
        "the plant differs from the training data smoothly, and no more than its sensors and "
        f"probes show. It holds on average over such plants, while {steady}"
    )


def _conditions(assumed: Assumptions) -> Iterable[str]:
    kind = assumed.sensors
    if kind and (kind.instruments or kind.virtual):
        errors = instrument_errors(kind)
        yield f"It allows for sensor {errors}" if errors else "It allows for no sensor error"
    if kind and kind.leads:
        steps = "step" if kind.leads == (1,) else "steps"
        ahead = f"It is a forecast, {' and '.join(map(str, kind.leads))} {steps} after each window"
        yield f"{ahead}, if the controls follow their plan" if kind.controls else ahead
    if assumed.pretrained:
        yield "It assumes that none of the run's data has trained or tuned the model"
    if assumed.constants:
        yield f"It assumes that {assumed.constants:,} values stay as constant as in training"


def instrument_errors(kind: Histories) -> str:
    """The stated errors in words, which are empty if there are none."""
    clock = "s" if kind.step and kind.step.dated else "time units"
    pairs = zip(kind.channels, kind.instruments, strict=False)
    measuring = {sensor: own for sensor, own in pairs if sensor.name not in kind.controls}
    stated = []
    for error in ("noise", "offset", "lag"):
        sizes = [getattr(instrument, error) for instrument in measuring.values()]
        units = [clock if error == "lag" else sensor.units for sensor in measuring]
        texts = [f"{size:g} {unit}".strip() for size, unit in zip(sizes, units, strict=True)]
        if not any(sizes):
            continue
        if len(set(texts)) == 1:
            stated.append(f"{error} of {texts[0]}")
        elif len(texts) > _MOST_SENSORS_LISTED:
            least, most = (texts[sizes.index(pick(sizes))] for pick in (min, max))
            stated.append(f"{error} of {least} to {most}")
        else:
            each = (f"{text} at {s.name}" for text, s in zip(texts, measuring, strict=True))
            stated.append(f"{error} of {', '.join(each)}")
    return "; ".join(stated)

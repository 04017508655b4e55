"""The verdict of `uq verify`."""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.data.layout import Histories, InputFields
from uq_core.errors import InputError
from uq_core.evaluation.intervals import share_interval
from uq_core.inputs.cross_check import LEVEL, CrossCheck

LEAST_WINDOWS = 20
# A sensor disagrees when its share of readings inside the band is surely under this.
_LEAST_SHARE = 0.85
_ADVICE = (
    "Do not rely on this run's bands for this plant. First check those sensors' wiring, units and "
    "positions, and state their real errors with noise, offset and lag. If they are sound, the "
    "plant differs from the training data: train on simulations whose physics spans the plant, or "
    "measure a few more points and feed them to `uq update`."
)


@dataclass(frozen=True)
class Verification:
    """Whether a plant's log behaves like the training data. `str()` says it in words.

    `inside` gives, for each sensor that the others can predict, the share of its readings that lay
    within the 95% band for that prediction.
    """

    inside: dict[str, float]
    disagreeing: tuple[str, ...]
    windows: int

    @property
    def agrees(self) -> bool:
        """Whether no sensor disagrees."""
        return not self.disagreeing

    def __str__(self) -> str:
        shares = [
            f"  {name}: {share:.0%}{' (disagrees)' * (name in self.disagreeing)}"
            for name, share in self.inside.items()
        ]
        verdict = (
            "The log agrees with the run. This tests the field at the sensors only."
            if self.agrees
            else f"The log DISAGREES with the run at {', '.join(self.disagreeing)}. {_ADVICE}"
        )
        head = (
            f"Each sensor was predicted from the others in {self.windows} windows. About "
            f"{LEVEL:.0%} of its readings should lie within the band:"
        )
        return "\n".join([head, *shares, verdict])


def verify(cross: CrossCheck | None, kind: Histories | InputFields, inputs: Array) -> Verification:
    if cross is None or not isinstance(kind, Histories):
        raise InputError(
            "This run cannot be verified. That needs sensors that predict one another, and a run "
            "folder of format 2 or later: if it is older, run again."
        )
    gaps: Array = np.any(np.isnan(inputs[:, -len(cross.weights) :]), axis=1)
    complete = inputs[~gaps.any(axis=1)]
    if len(complete) < LEAST_WINDOWS:
        worst = kind.channels[int(gaps.sum(axis=0).argmax())].name
        raise InputError(
            f"The log has {len(complete)} windows with no gap, but the test needs {LEAST_WINDOWS}. "
            f"Give a longer log{f', with readings of {worst}' * bool(gaps.any())}."
        )
    offsets = np.array([instrument.offset for instrument in kind.instruments] or [0.0])
    shares = (np.abs(cross.errors(complete, offsets)) <= cross.reach).mean(axis=0)
    tested = np.flatnonzero(~np.isnan(cross.reach))
    inside = {kind.channels[at].name: float(shares[at]) for at in tested}
    # Neighbouring windows overlap and err alike, so they are fewer than their number.
    count = max(3, min(len(complete) / len(cross.weights), 4 * len(complete) ** 0.5))
    failed = (name for name in inside if share_interval(inside[name], count)[1] < _LEAST_SHARE)
    return Verification(inside, tuple(failed), len(complete))

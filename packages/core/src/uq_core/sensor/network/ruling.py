"""Where and when a network's promise applies."""

from collections.abc import Iterator

import numpy as np

from uq_core.arrays import Array
from uq_core.conformal.reasons import Cause, Reason
from uq_core.data.geometry import Quantity
from uq_core.data.network import Places
from uq_core.evaluation.verdict import amount
from uq_core.sensor.network.review import Review
from uq_core.sensor.promise.ruling import Ruling

_AROUND_A_FAULT = 2  # reaches
_NO_ALARMS = (Cause.PARTLY_LOGGED, Cause.TOO_LITTLE_LEFT)


def rule(
    review: Review, of_steps: list[list[Reason]], places: Places, inside: Array
) -> Iterator[Ruling]:
    """Weigh each step's readings and each place. Only the places `inside` the domain count."""
    run = review.run
    wanted = places.only(inside)
    far = ~review.near(~np.isnan(review.posterior.reports.values), wanted, 1)
    faults = {
        Cause.STUCK: review.stuck,
        Cause.BEYOND_RANGE: review.impossible,
        Cause.DISAGREES: review.screened.disagreeing,
    }
    around = {cause: review.near(own, wanted, _AROUND_A_FAULT) for cause, own in faults.items()}
    guarantee = run.guarantee
    reach = run.reach

    def at(marks: Array, cause: Cause, sensors: tuple[str, ...] = (), **facts: str) -> list[Reason]:
        if not (count := int(np.count_nonzero(marks))):
            return []
        outputs = marks
        if len(marks) < len(inside):
            # Masked places must not pass for what is left of the promise.
            outputs = np.ones(len(inside), dtype=bool)
            outputs[inside] = marks
        return [Reason(cause, sensors, {"count": count, **facts}, outputs[:, None])]

    def unlike(values: Array, ends: Array, quantity: Quantity) -> list[Reason]:
        low, high = (amount(float(end), quantity.units) for end in ends)
        outside = (values < ends[0]) | (values > ends[1])
        return at(outside, Cause.UNLIKE_STATIONS, name=quantity.name, low=low, high=high)

    lasting = []
    for column, ends in run.ranges.items():
        lasting += unlike(wanted.columns[0, :, column], ends, run.layout.fixed[column])
    for step, whole in enumerate(of_steps):
        reasons = list(whole)
        for cause, marks in faults.items():
            if marks[step].any():
                reasons += at(around[cause][step], cause, review.named(marks[step]))
        alarm = not review.counts[step] or any(own.cause not in _NO_ALARMS for own in reasons)
        if review.counts[step]:
            reasons += [*at(far[step], Cause.FAR, reach=reach), *lasting]
        for number, quantity in enumerate(run.layout.covariates.varying):
            values = wanted.at_steps(slice(step, step + 1)).varying[0, :, number]
            reasons += at(np.isnan(values), Cause.NO_COVARIATE, name=quantity.name)
            reasons += unlike(values, run.usual.varying[:, number], quantity)
        yield Ruling.of(guarantee, reasons, alarm)

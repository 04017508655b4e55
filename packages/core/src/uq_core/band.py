"""What a prediction returns."""

from dataclasses import dataclass

from uq_core.arrays import Array


@dataclass(frozen=True, eq=False)
class Band:
    """Fields in physical units, with samples on the first axis. Limits are inclusive."""

    mean: Array
    lower: Array
    upper: Array
    guarantee: str
    times: Array | None = None  # of each window's last step, where the readings had dates
    # For each sample, why it has no band (its values are then NaN), or "".
    reasons: tuple[str, ...] = ()
    calibrated: bool = True

    @property
    def width(self) -> Array:
        return self.upper - self.lower

    def covers(self, truth: Array) -> Array:
        return (self.lower <= truth) & (truth <= self.upper)

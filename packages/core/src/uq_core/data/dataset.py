"""What a case gives to the pipeline, and the part of it that a backend sees."""

from dataclasses import dataclass

from uq_core.arrays import Array
from uq_core.data.fields import Fields
from uq_core.data.layout import Histories, Layout
from uq_core.data.splits import Split, hold_out


@dataclass(frozen=True)
class Source:
    """Where the data came from, in words that the report and every output file repeat."""

    description: str
    simulated: bool
    # Set where the labels stand in for the real quantity. It completes "The band covers ...".
    covers: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Samples:
    """Inputs and their true fields, in physical units."""

    layout: Layout
    inputs: Array  # (samples, *layout.inputs.shape)
    targets: Fields
    # Ascending datetime64 for samples that are ordered in time; None for exchangeable ones.
    times: Array | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, samples: Array) -> "Samples":
        times = None if self.times is None else self.times[samples]
        return Samples(self.layout, self.inputs[samples], self.targets.take(samples), times)

    def hold_out(self, share: float) -> tuple[Array, Array]:
        """Return the sample numbers to fit on and those to validate on, which do not overlap."""
        inputs = self.layout.inputs
        overlap = inputs.steps - 1 if isinstance(inputs, Histories) else 0
        return hold_out(len(self), share, self.times, overlap)


@dataclass(frozen=True, eq=False)
class Dataset:
    samples: Samples
    split: Split
    source: Source

"""The contracts between cases, backends and the pipeline.

    Case -> Dataset -> Backend.fit -> Model -> PredictiveDistribution -> calibrator -> Band

NumPy arrays in physical units cross every boundary.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from uq_core.arrays import Array
from uq_core.conformal.method import ConformalCalibrator as ConformalCalibrator
from uq_core.conformal.method import FlooredRule as FlooredRule
from uq_core.conformal.method import GapRule as GapRule
from uq_core.conformal.method import PerPointRule as PerPointRule
from uq_core.conformal.method import ShareRule as ShareRule
from uq_core.conformal.score import PredictiveDistribution as PredictiveDistribution
from uq_core.data.dataset import Dataset, Samples
from uq_core.data.designs import Encoded, Study
from uq_core.data.in_memory import InMemory
from uq_core.data.layout import Layout
from uq_core.data.network import Network
from uq_core.data.scaling import FieldScaling
from uq_core.runtime.checkpoint import Checkpoint
from uq_core.runtime.progress import Progress
from uq_core.runtime.team import Team


@runtime_checkable
class Predictor(Protocol):
    """Turns (samples, *input) arrays into a mean and a scale at every point."""

    def predict(self, inputs: Array) -> PredictiveDistribution:
        """Predict each sample by itself: the batch and its order must not matter."""
        ...


@runtime_checkable
class StochasticPredictor(Protocol):
    """Makes random draws of the field, which `MonteCarlo` reduces to a mean and a scale."""

    def draws(self, inputs: Array) -> Iterator[Array]:
        """Yield groups of draws, each (draws, samples, points, channels).

        Draw k of a sample must be the same on every call, whatever the batch.
        """
        ...


@runtime_checkable
class PointPredictor(Protocol):
    """A model that can also predict with its randomness off."""

    def predict_point(self, inputs: Array) -> Array:
        """Return the prediction with all randomness off, where that is not the mean of draws."""
        ...


@runtime_checkable
class DatedPredictor(Protocol):
    """A model with calendar terms. Its plain `predict` serves readings that have no dates."""

    def predict_dated(self, inputs: Array, times: Array) -> PredictiveDistribution:
        """Predict windows whose last steps start at these (samples,) datetime64 times."""
        ...


@dataclass(frozen=True, eq=False)
class ModelState:
    """All that a backend needs to rebuild a model. The run folder stores it."""

    config: Mapping[str, Any]  # JSON values
    arrays: Mapping[str, Array]  # real-valued


@runtime_checkable
class Model(Predictor, Protocol):
    """A predictor that can be saved in a run folder."""

    @property
    def parameters(self) -> int:
        """The number of trained values; of one network, where there are several alike."""
        ...

    def state(self) -> ModelState:
        """Return all that `Backend.restore` needs."""
        ...


@runtime_checkable
class BlockKeeper(Protocol):
    """A model that shares most of its state with the models of its backtest's blocks."""

    def block_state(self, block: Any) -> ModelState:
        """Return what sets a block's model apart, which is saved in place of its whole state."""
        ...

    def restore_block(self, state: ModelState) -> Predictor:
        """Undo `block_state`."""
        ...


@dataclass(frozen=True)
class Curve:
    """Losses after each epoch of one training stage."""

    name: str
    train: tuple[float, ...]
    validation: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Fit:
    """What `Backend.fit` returns."""

    model: Model
    curves: tuple[Curve, ...] = ()
    details: Mapping[str, float | int | str] = field(default_factory=dict)  # for metrics.json
    # Numbers of training samples, and a model that was not fitted on them (it may be `model`).
    # From its errors there, the band learns to be wide where the error is large.
    validation: tuple[Array, Predictor] | None = None
    # A backtest fits five more models. These options repeat this fit's choices in less time.
    block_options: Any = None
    pretrained: bool = False  # it had learnt before, so the promise assumes that was on other data


@dataclass(frozen=True, eq=False)
class FitContext:
    """What `Backend.fit` may need besides the samples and its own options."""

    scaling: FieldScaling  # of the training targets
    seed: int = 0
    device: str = "cpu"  # as `Backend.choose_device` returned it
    alpha: float = 0.05  # the miss rate, for backends that learn a quantile
    progress: Progress = field(default_factory=Progress)
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    team: Team = field(default_factory=Team)
    # Where the backend chooses: its training samples again, with outages in this share of them.
    with_outages: Callable[[float], Samples] | None = None
    # When a backtest's block is fitted. Its scale should rest on this model's typical error: one
    # measured without the block would be smallest just where the block errs most.
    deployed: Any = None


class Backend(Protocol):
    """A family of models. `BackendSpec.implementation` names a class that takes no arguments."""

    def choose_device(self, request: str) -> str:
        """Turn `auto`, `cpu` or `cuda` into `cpu` or `cuda`, or raise `InputError`."""
        ...

    def fit(self, training: Samples, options: Any, context: FitContext) -> Fit:
        """Train. Validation samples come from `training`; no others are ever passed."""
        ...

    def restore(self, state: ModelState, layout: Layout, device: str) -> Model:
        """Rebuild a model from its state, on a device that `choose_device` returned."""
        ...


@runtime_checkable
class DistributedBackend(Protocol):
    """A backend that can train in several processes at once."""

    def joined(self, team: Team, device: str) -> AbstractContextManager[None]:
        """Connect the processes, around `choose_device` and `fit`. `device` is the request."""
        ...


class DesignModel(Protocol):
    """Predicts the points of any design of a study."""

    @property
    def parameters(self) -> int:
        """The number of trained values."""
        ...

    def predict(self, design: Encoded, features: Array) -> PredictiveDistribution:
        """From (points, features) to (points, channels). The batch must not matter."""
        ...

    def state(self) -> ModelState:
        """Return all that `DesignBackend.restore` needs."""
        ...


@dataclass(frozen=True, eq=False)
class DesignContext:
    """What `DesignBackend.fit` may need besides the designs and its own options."""

    seed: int = 0
    device: str = "cpu"
    progress: Progress = field(default_factory=Progress)
    name: str = "Training"  # of this fit, for the progress bar


class DesignBackend(Protocol):
    """A family of models of shapes. `BackendSpec.designs` names a class that takes no arguments."""

    def fit(self, designs: Sequence[Encoded], options: Any, context: DesignContext) -> DesignModel:
        """Train on these designs alone."""
        ...

    def restore(self, state: ModelState, device: str) -> DesignModel:
        """Rebuild a model from its state."""
        ...


def accept_any_count(count: int) -> None:
    """Ask for no least number of calibration samples."""


@dataclass(frozen=True, eq=False)
class CaseContext:
    """What a case may need besides its own options."""

    data: Path | None = None
    progress: Progress = field(default_factory=Progress)
    # Raises `InputError` if so many calibration samples are too few. Call it before slow work.
    require_calibration: Callable[[int], None] = accept_any_count
    may_cross: bool = False  # whether samples that are too few to split can be cross-validated
    learns_shapes: bool = False  # whether the backend takes a `Study`
    objects: InMemory | None = None  # in place of `data`, for a case that has an `object_reader`

    @classmethod
    def of(cls, data: Path | InMemory | None, **others: Any) -> "CaseContext":
        """For data of either kind."""
        return cls(objects=data, **others) if isinstance(data, InMemory) else cls(data, **others)


class Case(Protocol):
    """A source of data. `CaseSpec.implementation` names a function of this form."""

    def __call__(self, options: Any, context: CaseContext) -> Dataset | Network | Study: ...

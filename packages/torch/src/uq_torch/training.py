"""The training loop: schedule, early stopping and resumption."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from math import ceil, cos, isfinite, pi
from time import monotonic
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, distributed, nn

from uq_core.arrays import Array, blocks
from uq_core.errors import InputError
from uq_core.protocols import Curve, FitContext
from uq_core.runtime import OUT_OF_STEP
from uq_torch.adamw import AdamW
from uq_torch.features import with_offsets
from uq_torch.network import DeepONet
from uq_torch.options import TorchOptions
from uq_torch.steps import POINT_BLOCK, BatchLoss, CoefficientLoss
from uq_torch.switches import products
from uq_torch.targets import ScaledTargets
from uq_torch.workers import threads_for

SAVE_EVERY_SECONDS = 3.0
_WARM_UP = 0.05
_PLATEAU_EPOCHS = 10


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Scaled. The tensors are on the device."""

    targets: ScaledTargets
    loss: BatchLoss | CoefficientLoss
    fitted: Array  # sample numbers
    held: Array  # ascending
    inputs: Tensor
    emphasis: Tensor  # (samples,)
    offsets: Tensor  # (patterns, sensors)


class _Share(NamedTuple):
    """One process's part of a batch."""

    rows: Array
    on_device: Tensor | slice
    weights: Tensor  # which make the mean of the parts' losses that of the batch


@dataclass
class EpochLog:
    """The losses of each epoch so far, and the state of the schedule."""

    train: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    plateau_factor: float = 1.0
    start: float | None = None  # the validation loss of a closed-form start

    @property
    def best_epoch(self) -> int:
        """Counted from 1. It is 0 while no epoch has improved on a closed-form start."""
        return int(np.argmin([np.inf if self.start is None else self.start, *self.validation]))

    @property
    def stale_epochs(self) -> int:
        return len(self.validation) - 1 - int(np.argmin(self.validation)) if self.validation else 0


class Trainer:
    """Trains one network, from its checkpoint if there is one."""

    def __init__(
        self, network: DeepONet, data: TrainingData, options: TorchOptions, context: FitContext
    ) -> None:
        self.network = network
        self.data = data
        self.options = options
        self.context = context
        self.steps_an_epoch = ceil(len(data.fitted) / options.batch)
        self.epochs = options.epochs or ceil(options.steps / self.steps_an_epoch)
        self.optimiser = AdamW(network.parameters(), options.weight_decay)
        self.log = EpochLog()
        self.best = self._weights()
        self.device = network.bias.device
        self.rng = torch.Generator(self.device)
        self.loss: nn.Module = data.loss
        if context.team.size > 1:  # then `backward` averages the gradient over the team
            self.loss = nn.parallel.DistributedDataParallel(data.loss)
            self.loss.broadcast_buffers = False  # they are fixed, and have just been sent once
        sizes = {batch.stop - batch.start for batch in blocks(len(data.fitted), options.batch)}
        self._shares = {size: self._share(size) for size in sizes}

    def train(self) -> Curve:
        """Leave the network with the weights, its start's included, that validated best."""
        self._resume()
        self._require_agreement()
        saved = monotonic()
        patience = self.options.patience or max(_PLATEAU_EPOCHS, self.epochs // 2)
        task = self.context.progress.task("Training", self.epochs)
        threads = threads_for(self._largest_product())
        with task as advance, products(self.options.precision, self.device), threads:
            if self.options.starts_from_ridge and not self.log.train:
                self.log.start = float(self._averaged(self._validation_loss()))
            advance(len(self.log.train))
            while len(self.log.train) < self.epochs and self.log.stale_epochs < patience:
                self._run_epoch()
                if monotonic() - saved >= SAVE_EVERY_SECONDS:
                    self._save()
                    saved = monotonic()
                advance(1)
        self._save()
        self.network.load_state_dict(self.best, strict=False)
        return Curve("DeepONet", tuple(self.log.train), tuple(self.log.validation))

    def _largest_product(self) -> int:
        """The multiplications in the largest matrix product of a step."""
        options = self.options
        rows = min(options.points or self.network.points, self.network.points, POINT_BLOCK["cpu"])
        trunk = rows * max(options.trunk) ** 2 if options.basis == "trunk" else 0
        return max(trunk, options.batch * options.hidden**2)

    def _run_epoch(self) -> None:
        epoch = len(self.log.train)
        losses = []
        for step, loss in enumerate(self.gradients(epoch), start=epoch * self.steps_an_epoch):
            self._descend(step)
            losses.append(loss)
        both = torch.stack([torch.stack(losses).mean(), self._validation_loss()])
        train, validation = self._averaged(both).tolist()
        self.log.train.append(train)
        self.log.validation.append(validation)
        if not isfinite(train + validation):
            raise InputError(
                f"Training diverged in epoch {epoch + 1} at learning_rate="
                f"{self.options.learning_rate}. Set a smaller one."
            )
        if self.log.best_epoch == epoch + 1:
            self.best = self._weights()
        if self.log.stale_epochs and self.log.stale_epochs % _PLATEAU_EPOCHS == 0:
            self.log.plateau_factor /= 2

    def gradients(self, epoch: int) -> Iterator[Tensor]:
        """For each batch, leave its gradient in the network and yield this process's loss."""
        data = self.data
        # Seeding each epoch makes a resumed training equal to an unbroken one. Every process
        # draws the whole batch's random numbers, so that their number does not matter either.
        rng = np.random.default_rng([self.context.seed, epoch])
        self.rng.manual_seed(int(rng.integers(2**62)))
        order = rng.permutation(data.fitted)
        starts = rng.integers(data.targets.starts, size=self.steps_an_epoch).tolist()
        batches = (order[batch] for batch in blocks(len(order), self.options.batch))
        own_samples = [batch[self._shares[len(batch)].rows] for batch in batches]
        wanted = data.targets.read(own_samples, starts)
        on_device = torch.from_numpy(order).to(self.device).split(self.options.batch)
        for batch, start, targets in zip(on_device, starts, wanted, strict=True):
            _, own, weights = self._shares[len(batch)]
            inputs = with_offsets(data.inputs[batch], data.offsets, self.rng)[own]
            masks = self.network.draw_masks(self.network.branch.mask_shapes, batch.shape, self.rng)
            self.optimiser.zero_grad()
            loss = self.loss(
                inputs,
                [mask[own] for mask in masks],
                targets,
                data.emphasis[batch][own] * weights,
                data.targets.points(start),
                self.rng,
            )
            loss.backward()
            yield loss.detach()

    def _share(self, count: int) -> _Share:
        team = self.context.team
        places, real = team.padded(count)
        rows = places[team.rank :: team.size]
        weights = np.float32(len(places) / count) * real[team.rank :: team.size]
        own = slice(None) if team.size == 1 else torch.tensor(rows, device=self.device)
        return _Share(rows, own, torch.tensor(weights, device=self.device))

    def _averaged(self, values: Tensor) -> Tensor:
        """The same numbers in every process, so that all take the same decisions from them."""
        if self.context.team.size > 1:
            distributed.all_reduce(values)
        return values / self.context.team.size

    def _require_agreement(self) -> None:
        """Refuse to train unless all processes are at the same place of the same job."""
        if self.context.team.size == 1:
            return
        fingerprint = self.context.checkpoint.fingerprint(len(self.log.train))
        own = torch.tensor(fingerprint, device=self.device)
        everyone = [torch.empty_like(own) for _ in range(self.context.team.size)]
        distributed.all_gather(everyone, own)
        if not all(map(own.equal, everyone)):
            raise InputError(OUT_OF_STEP)

    def _descend(self, step: int) -> None:
        factor = self.log.plateau_factor
        if self.options.schedule == "cosine":
            nn.utils.clip_grad_norm_(self.optimiser.parameters, 1.0, foreach=True)
            done = (step + 0.5) / (self.epochs * self.steps_an_epoch)
            factor = min(done / _WARM_UP, (1 + cos(pi * done)) / 2)
        self.optimiser.step(self.options.learning_rate * factor)

    @torch.no_grad()
    def _validation_loss(self) -> Tensor:
        data = self.data
        held = torch.from_numpy(data.held).to(self.device)
        outputs = torch.cat([self.network.branch(batch) for batch in data.inputs[held].split(256)])
        points = data.targets.validation_points
        truths = data.targets.validation
        return data.loss.of_coefficients(outputs, truths, data.emphasis[held], points)

    def _weights(self) -> dict[str, Tensor]:
        return {name: value.detach().clone() for name, value in self.network.named_parameters()}

    def _save(self) -> None:
        groups = {"now": self._weights(), "best": self.best}
        groups |= {str(at): state for at, state in enumerate(self.optimiser.state)}
        arrays = {
            f"{group}/{name}": value.cpu().numpy()
            for group, tensors in groups.items()
            for name, value in tensors.items()
        }
        self.context.checkpoint.save(arrays, asdict(self.log))

    def _resume(self) -> None:
        saved = self.context.checkpoint.load()
        if saved is None:
            return
        arrays, log = saved
        self.log = EpochLog(**log)
        groups: dict[str, dict[str, Tensor]] = {}
        for key, array in arrays.items():
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = torch.tensor(array, device="cpu")
        self.network.load_state_dict(groups.pop("now"), strict=False)
        self.best = groups.pop("best")
        for at, state in groups.items():
            for name, value in state.items():
                self.optimiser.state[int(at)][name].copy_(value)
        self.context.progress.say(f"Resuming after epoch {len(self.log.train)}.")

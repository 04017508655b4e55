"""The training loop: schedule, early stopping and resumption."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from math import ceil, cos, isfinite, pi
from time import monotonic
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uq_core.arrays import Array, blocks
from uq_core.errors import InputError
from uq_core.protocols import Curve, FitContext
from uq_torch import distributed
from uq_torch.network import DeepONet
from uq_torch.offsets import with_offsets
from uq_torch.options import TorchOptions
from uq_torch.steps import POINT_BLOCK, BatchLoss, CoefficientLoss
from uq_torch.switches import products
from uq_torch.targets import CoefficientTargets, Request, Targets
from uq_torch.workers import threads_for

SAVE_EVERY_SECONDS = 3.0
_WARM_UP = 0.05
_PLATEAU_EPOCHS = 10


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Scaled. The tensors are on the device."""

    targets: Targets | CoefficientTargets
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
class History:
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
        self.network, self.data, self.options, self.context = network, data, options, context
        self.steps_an_epoch = ceil(len(data.fitted) / options.batch)
        self.epochs = options.epochs or ceil(options.steps / self.steps_an_epoch)
        self.optimiser = torch.optim.AdamW(
            network.parameters(), weight_decay=options.weight_decay, fused=True
        )
        self.history = History()
        self.best = self._weights()
        self.device = network.bias.device
        self.rng = torch.Generator(self.device)
        self.loss = distributed.shared(data.loss, context.team)
        self._shares: dict[int, _Share] = {}

    def train(self) -> Curve:
        """Leave the network with the weights, its start's included, that validated best."""
        self._resume()
        history, saved = self.history, monotonic()
        fingerprint = self.context.checkpoint.fingerprint(len(history.train))
        distributed.require_agreement(fingerprint, self.context.team, self.device)
        patience = self.options.patience or max(_PLATEAU_EPOCHS, self.epochs // 2)
        task = self.context.progress.task("Training", self.epochs)
        threads = threads_for(self._largest_product())
        with task as advance, products(self.options.precision, self.device), threads:
            if self.options.starts_from_ridge and not history.train:
                history.start = float(
                    distributed.averaged(self._validation_loss(), self.context.team)
                )
            advance(len(history.train))
            while len(history.train) < self.epochs and history.stale_epochs < patience:
                self._run_epoch()
                if monotonic() - saved >= SAVE_EVERY_SECONDS:
                    self._save()
                    saved = monotonic()
                advance(1)
        self._save()
        self.network.load_state_dict(self.best, strict=False)
        return Curve("DeepONet", tuple(history.train), tuple(history.validation))

    def _largest_product(self) -> int:
        """The multiplications in the largest matrix product of a step."""
        options, points = self.options, self.network.points
        rows = min(options.points or points, points, POINT_BLOCK["cpu"])
        trunk = rows * max(options.trunk) ** 2 if options.basis == "trunk" else 0
        return max(trunk, options.batch * options.hidden**2)

    def _run_epoch(self) -> None:
        history, epoch = self.history, len(self.history.train)
        losses = []
        first = epoch * self.steps_an_epoch
        for step, loss in enumerate(self.gradients(epoch), start=first):
            self._descend(step)
            losses.append(loss)
        both = torch.stack([torch.stack(losses).mean(), self._validation_loss()])
        train, validation = distributed.averaged(both, self.context.team).tolist()
        history.train.append(train)
        history.validation.append(validation)
        if not isfinite(history.train[-1] + history.validation[-1]):
            raise InputError(
                f"Training diverged in epoch {epoch + 1} at learning_rate="
                f"{self.options.learning_rate}. Set a smaller one."
            )
        if history.best_epoch == epoch + 1:
            self.best = self._weights()
        if history.stale_epochs and history.stale_epochs % _PLATEAU_EPOCHS == 0:
            history.plateau_factor /= 2

    def gradients(self, epoch: int) -> Iterator[Tensor]:
        """For each batch, leave its gradient in the network and yield this process's loss."""
        network, data, size = self.network, self.data, self.options.batch
        # Seeding each epoch makes a resumed training equal to an unbroken one. Every process
        # draws the whole batch's random numbers, so that their number does not matter either.
        rng = np.random.default_rng([self.context.seed, epoch])
        self.rng.manual_seed(int(rng.integers(2**62)))
        order = rng.permutation(data.fitted)
        starts = rng.integers(data.targets.starts, size=self.steps_an_epoch).tolist()
        batches = (order[batch] for batch in blocks(len(order), size))
        requests = [
            Request(batch[self._share(len(batch)).rows], start)
            for batch, start in zip(batches, starts, strict=True)
        ]
        on_device = torch.from_numpy(order).to(self.device).split(size)
        for batch, start, targets in zip(
            on_device, starts, data.targets.read(requests), strict=True
        ):
            _, own, weights = self._share(len(batch))
            inputs = with_offsets(data.inputs[batch], data.offsets, self.rng)[own]
            masks = network.draw_masks(network.branch.mask_shapes, (len(batch),), self.rng)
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
        if count not in self._shares:
            team = self.context.team
            places, real = team.padded(count)
            rows = places[team.rank :: team.size]
            weights = np.float32(len(places) / count) * real[team.rank :: team.size]
            own = slice(None) if team.size == 1 else torch.tensor(rows, device=self.device)
            self._shares[count] = _Share(rows, own, torch.tensor(weights, device=self.device))
        return self._shares[count]

    def _descend(self, step: int) -> None:
        if self.options.schedule == "cosine":
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
        self.optimiser.param_groups[0]["lr"] = self.options.learning_rate * self._rate_factor(step)
        self.optimiser.step()

    def _rate_factor(self, step: int) -> float:
        if self.options.schedule == "plateau":
            return self.history.plateau_factor
        done = (step + 0.5) / (self.epochs * self.steps_an_epoch)
        return min(done / _WARM_UP, (1 + cos(pi * done)) / 2)

    @torch.no_grad()
    def _validation_loss(self) -> Tensor:
        network, data, points = self.network, self.data, self.data.targets.validation_points
        held = torch.from_numpy(data.held).to(self.device)
        coefficients = torch.cat([network.branch(batch) for batch in data.inputs[held].split(256)])
        truths = data.targets.validation
        return data.loss.of_coefficients(coefficients, truths, data.emphasis[held], points)

    def _weights(self) -> dict[str, Tensor]:
        return {name: value.detach().clone() for name, value in self.network.named_parameters()}

    def _save(self) -> None:
        groups = {"now": self._weights(), "best": self.best}
        groups |= {str(at): state for at, state in self.optimiser.state_dict()["state"].items()}
        arrays = {
            f"{group}/{name}": value.cpu().numpy()
            for group, tensors in groups.items()
            for name, value in tensors.items()
        }
        self.context.checkpoint.save(arrays, asdict(self.history))

    def _resume(self) -> None:
        saved = self.context.checkpoint.load()
        if saved is None:
            return
        groups = _grouped(saved[0])
        self.history = History(**saved[1])
        self.network.load_state_dict(groups.pop("now"), strict=False)
        self.best = groups.pop("best")
        moments = {int(at): state for at, state in groups.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.context.progress.say(f"Resuming after epoch {len(self.history.train)}.")


def _grouped(arrays: dict[str, Array]) -> dict[str, dict[str, Tensor]]:
    groups: dict[str, dict[str, Tensor]] = {}
    for key, array in arrays.items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = torch.tensor(array, device="cpu")
    return groups

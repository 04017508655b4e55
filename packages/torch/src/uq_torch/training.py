"""The training loop: schedule, early stopping and resumption."""

from dataclasses import asdict, dataclass, field
from math import ceil, cos, isfinite, pi
from time import monotonic

import numpy as np
import torch
from torch import Tensor

from uq_core.arrays import Array
from uq_core.errors import InputError
from uq_core.protocols import Curve, FitContext
from uq_torch.network import DeepONet
from uq_torch.options import TorchOptions
from uq_torch.steps import backpropagate, field_loss

SAVE_EVERY_SECONDS = 3.0
_VALIDATION_POINTS = 2048
_WARM_UP = 0.05
_PLATEAU_EPOCHS = 10


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Scaled, and on the device."""

    inputs: Tensor
    targets: Tensor  # (samples, points, channels)
    emphasis: Tensor  # (samples,)
    counted: Tensor  # (points, channels)
    fitted: Tensor  # sample numbers
    held: Tensor


@dataclass
class History:
    train: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    plateau_factor: float = 1.0

    @property
    def stale_epochs(self) -> int:
        return len(self.validation) - 1 - int(np.argmin(self.validation)) if self.validation else 0


class Trainer:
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
        self.rng = torch.Generator(context.device).manual_seed(context.seed)
        self.useful_points = data.counted.any(dim=1).nonzero()[:, 0]
        shuffled = self.useful_points[self._permutation(len(self.useful_points))]
        self.validation_points = shuffled[:_VALIDATION_POINTS]
        self.validation_targets = data.targets[data.held[:, None], self.validation_points]

    def train(self) -> Curve:
        """Leave the network with the weights of its best epoch on the validation samples."""
        self._resume()
        history, saved = self.history, monotonic()
        patience = self.options.patience or max(_PLATEAU_EPOCHS, self.epochs // 2)
        with self.context.progress.task("Training", self.epochs) as advance:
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

    def _run_epoch(self) -> None:
        data, history, epoch = self.data, self.history, len(self.history.train)
        # Seeding each epoch makes a resumed training equal to an unbroken one.
        self.rng.manual_seed(int(np.random.default_rng([self.context.seed, epoch]).integers(2**62)))
        batches = data.fitted[self._permutation(len(data.fitted))].split(self.options.batch)
        first = epoch * self.steps_an_epoch
        losses = [self._step(batch, step) for step, batch in enumerate(batches, start=first)]
        history.train.append(torch.stack(losses).mean().item())
        history.validation.append(self._validation_loss())
        if not isfinite(history.train[-1] + history.validation[-1]):
            raise InputError(
                f"Training diverged in epoch {epoch + 1} at learning_rate="
                f"{self.options.learning_rate}. Set a smaller one."
            )
        if history.stale_epochs == 0:
            self.best = self._weights()
        elif history.stale_epochs % _PLATEAU_EPOCHS == 0:
            history.plateau_factor /= 2

    def _step(self, batch: Tensor, step: int) -> Tensor:
        data, options, device = self.data, self.options, self.context.device
        inputs = data.inputs[batch]
        if options.offset_noise:
            shape = (len(batch), *[1] * (inputs.ndim - 2), self.network.sensors)
            offsets = options.offset_noise * torch.randn(shape, generator=self.rng, device=device)
            # What all sensors share is signal, and noise there would teach the network to damp it.
            inputs[..., : shape[-1]] += offsets - offsets.mean(dim=-1, keepdim=True)
        if 0 < options.points < self.network.points:
            count = (len(self.useful_points), (options.points,))
            points = self.useful_points[torch.randint(*count, generator=self.rng, device=device)]
            targets = data.targets[batch[:, None], points]
        else:
            points, targets = None, data.targets[batch]

        self.optimiser.zero_grad()
        loss = backpropagate(
            self.network,
            inputs,
            targets,
            data.emphasis[batch],
            data.counted,
            points,
            options.loss,
            self.rng,
        )
        if options.schedule == "cosine":
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
        self.optimiser.param_groups[0]["lr"] = options.learning_rate * self._rate_factor(step)
        self.optimiser.step()
        return loss

    def _rate_factor(self, step: int) -> float:
        if self.options.schedule == "plateau":
            return self.history.plateau_factor
        done = (step + 0.5) / (self.epochs * self.steps_an_epoch)
        return min(done / _WARM_UP, (1 + cos(pi * done)) / 2)

    @torch.no_grad()
    def _validation_loss(self) -> float:
        network, points = self.network, self.validation_points
        batches = self.data.inputs[self.data.held].split(256)
        coefficients = torch.cat([network.branch(batch) for batch in batches])
        errors = network.combine(coefficients, network.trunk(points)) - self.validation_targets
        return field_loss(
            errors * self.data.counted[points],
            self.data.emphasis[self.data.held],
            self.options.loss,
        ).item()

    def _permutation(self, count: int) -> Tensor:
        return torch.randperm(count, generator=self.rng, device=self.context.device)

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
        groups.setdefault(group, {})[name] = torch.tensor(array)
    return groups

"""Training an operator on a study's designs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uq_core.data.designs import Encoded
from uq_core.options import DesignOptions
from uq_core.protocols import DesignContext, DesignModel, ModelState
from uq_torch.designs.model import OperatorModel, new_operator
from uq_torch.designs.network import Architecture, Operator
from uq_torch.designs.soap import Soap
from uq_torch.designs.standards import Standards
from uq_torch.switches import products
from uq_torch.workers import side_by_side

_RATE = 5e-3
_WARM_UP = 50
_WEIGHT_DECAY = 0.03
_SQUARED_BELOW = 0.05  # larger errors, as at a sharp corner, count only by their size
_ERROR_SHARE = 0.1  # of the steps again, to learn the size of the errors
_LEAST_ERROR_STEPS = 200
# The designs of a step, and the points of each. Attention needs many points of a design.
_BATCHES = {False: (512, 1), True: (4, 256)}
_GPU_FACTOR = 8
_STEPS_A_ROUND = 50  # between which the threads meet, so that a run can be interrupted


@dataclass(frozen=True, eq=False)
class _Points:
    """Those of all designs, end to end and standardised."""

    inputs: Tensor
    targets: Tensor
    volumes: Tensor
    starts: Tensor  # (designs,)
    counts: Tensor

    @classmethod
    def of(cls, designs: Sequence[Encoded], standards: Standards, device: str) -> "_Points":
        counts = np.array([len(design.features) for design in designs])
        starts = np.cumsum(counts) - counts
        inputs = np.empty((counts.sum(), len(standards.centre)), np.float32)
        targets = []
        for design, start, count in zip(designs, starts, counts, strict=True):
            inputs[start : start + count] = standards.inputs(design, design.features)
            level, size = standards.level_and_size(design)
            targets.append(((design.values - level) / size).astype(np.float32))
        volumes = np.concatenate([design.volumes for design in designs])
        arrays = inputs, np.concatenate(targets), volumes, starts, counts
        return cls(*(torch.from_numpy(own).to(device) for own in arrays))

    def batch(self, designs: int, points: int, rng: torch.Generator) -> tuple[Tensor, ...]:
        """The inputs, the volumes and the targets at random points of random designs."""
        device = self.inputs.device
        chosen = torch.randint(len(self.starts), (designs, 1), generator=rng, device=device)
        draws = torch.randint(2**40, (designs, points), generator=rng, device=device)
        rows = self.starts[chosen] + draws % self.counts[chosen]
        volumes = functional.normalize(self.volumes[rows], p=1, dim=1)
        return self.inputs[rows], volumes, self.targets[rows]


class _Training:
    """Of one operator: first its values, and then the size of their errors."""

    def __init__(self, operator: Operator, points: _Points, steps: int, seed: int) -> None:
        self.operator = operator
        self.points = points
        self.rng = torch.Generator(points.inputs.device).manual_seed(seed)
        named = operator.named_parameters()
        main = [weight for name, weight in named if not name.startswith("error.")]
        error_steps = max(ceil(_ERROR_SHARE * steps), min(steps // 2, _LEAST_ERROR_STEPS))
        self.steps = steps + error_steps
        self._ahead = chain(
            _descent(self._of_values, main, steps),
            _descent(self._of_errors, operator.error.parameters(), error_steps),
        )

    def proceed(self) -> None:
        """Take some steps. These settings belong to a thread, which may differ each time."""
        device = self.points.inputs.device
        with torch.inference_mode(False), torch.enable_grad(), products("float32", device):
            for _ in islice(self._ahead, _STEPS_A_ROUND):
                pass

    def _batch(self) -> tuple[Tensor, ...]:
        designs, points = _BATCHES[bool(self.operator.attention)]
        designs *= _GPU_FACTOR if self.points.inputs.is_cuda else 1
        return self.points.batch(designs, points, self.rng)

    def _of_values(self) -> Tensor:
        inputs, volumes, targets = self._batch()
        values = self.operator(inputs, volumes)[0]
        return functional.smooth_l1_loss(values, targets, beta=_SQUARED_BELOW)

    def _of_errors(self) -> Tensor:
        """Laplace's likelihood."""
        inputs, volumes, targets = self._batch()
        with torch.no_grad():
            values, states = self.operator(inputs, volumes)
        logarithms = self.operator.log_error(states)
        return torch.mean(logarithms + (values - targets).abs() * torch.exp(-logarithms))


def _descent(loss: Callable[[], Tensor], weights: Iterable[Tensor], steps: int) -> Iterator[None]:
    """Yield after each step."""
    optimiser = Soap(weights, _WEIGHT_DECAY)
    for step in range(steps):
        optimiser.step(loss(), _RATE * min((step + 1) / _WARM_UP, 1 - step / steps))
        yield


class OperatorBackend:
    """Fits and restores the models of a design study."""

    def fit(
        self, designs: Sequence[Encoded], options: DesignOptions, context: DesignContext
    ) -> DesignModel:
        standards = Standards.fit(designs)
        sizes = options.design_width, options.design_layers, options.slices
        architecture = Architecture(len(standards.centre), standards.trend.shape[2], *sizes)
        steps = options.steps_for(len(designs))
        seeds = np.random.SeedSequence(context.seed).generate_state(options.design_members).tolist()
        with torch.inference_mode(False):
            points = _Points.of(designs, standards, context.device)
            operators = [new_operator(architecture, seed).to(context.device) for seed in seeds]
        trainings = [
            _Training(own, points, steps, seed) for own, seed in zip(operators, seeds, strict=True)
        ]
        rounds = ceil(trainings[0].steps / _STEPS_A_ROUND)
        with context.progress.task(context.name, rounds) as advance:
            for _ in range(rounds):
                side_by_side([training.proceed for training in trainings])
                advance(1)
        return OperatorModel([own.requires_grad_(False) for own in operators], standards)

    def restore(self, state: ModelState, device: str) -> DesignModel:
        return OperatorModel.restore(state, device)

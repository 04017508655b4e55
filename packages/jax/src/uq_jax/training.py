"""Training one network: epochs, the choice of the best one, and resumption."""

import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from math import ceil, prod
from typing import Any

import jax
import numpy as np

from uq_core.arrays import Array, blocks
from uq_core.errors import InputError
from uq_core.protocols import Curve, FitContext
from uq_core.runtime import prefixed, unprefixed
from uq_jax.architecture import Architecture
from uq_jax.distributed import DevicePlacement
from uq_jax.losses import Loss
from uq_jax.network import evaluate
from uq_jax.options import JaxOptions
from uq_jax.steps import Epoch, Examples, StepSpec, StepState, advance, mean_loss

SECONDS_BETWEEN_SAVES = 5.0
WARM_UP_SHARE = 0.05
DIVERGED_GROWTH = 100.0
# In hidden values. A CPU is fastest while a layer stays in its cache; a GPU needs only room.
PIECE_VALUES = {"cpu": 2**19, "gpu": 2**26}
# Compiled code cannot be interrupted, so it returns after about a second of CPU work.
CALL_VALUES = 2**25


@dataclass(frozen=True, eq=False)
class Stage:
    """One network to train, with its data and schedule."""

    name: str
    sizes: Architecture
    loss: Loss
    start: Mapping[str, Array]  # the initial weights
    examples: Examples
    validation: Examples  # may hold no samples
    epochs: int
    learning_rate: float


@dataclass
class StageLog:
    """How a stage has gone so far."""

    train: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    first_loss: float | None = None
    kept_epoch: int = 0


def plan_epoch(stage: Stage, index: int, batch: int, seed: int, constant_rate: bool) -> Epoch:
    """Shuffle the samples into batches. Nothing here depends on earlier epochs."""
    count = len(stage.examples.inputs)
    steps = ceil(count / batch)
    order = np.random.default_rng([seed, index, *stage.name.encode()]).permutation(count)
    # The last batch is filled with its own samples, which leaves its largest errors as they are.
    full = (steps - 1) * batch
    samples = np.concatenate([order[:full], np.resize(order[full:], batch)])
    real = (np.arange(steps * batch) < count).reshape(steps, batch)
    elapsed = (index * steps + np.arange(steps) + 0.5) / (stage.epochs * steps)
    schedule = np.minimum(elapsed / WARM_UP_SHARE, (1 - elapsed) / (1 - WARM_UP_SHARE))
    return Epoch(
        samples.reshape(steps, batch).astype(np.int32),
        (real / real.sum(axis=1, keepdims=True)).astype(np.float32),
        (stage.learning_rate * (np.ones(steps) if constant_rate else schedule)).astype(np.float32),
    )


def pieces(sizes: Architecture, batch: int, device: jax.Device) -> int:
    """The fewest equal parts of a batch that are small enough for the device."""
    values = batch * prod(sizes.grid) * sizes.width
    fewest = min(batch, ceil(values / PIECE_VALUES[device.platform]))
    return next(count for count in range(fewest, batch + 1) if batch % count == 0)


class Trainer:
    """Trains the stages of one fit in turn. They share the checkpoint."""

    def __init__(self, options: JaxOptions, context: FitContext, device: jax.Device) -> None:
        self.options = options
        self.context = context
        self.placement = DevicePlacement.of(device, context.team)
        self.arrays, self.logs = context.checkpoint.load() or ({}, {})
        self.saved_at = time.monotonic()
        self.placement.require_agreement(context.checkpoint.fingerprint(self.logs))

    def train(self, stage: Stage) -> tuple[dict[str, Array], Curve, int]:
        """Return the kept weights, the losses, and the epoch that the weights are from."""
        log = StageLog(**self.logs.get(stage.name, {}))
        kept = unprefixed(f"{stage.name}.kept", self.arrays)
        if log.train:
            self.context.progress.say(
                f"Resuming the {stage.name} network after epoch {len(log.train)} of {stage.epochs}."
            )
        if len(log.train) < stage.epochs:
            kept = self._run(stage, log, kept)
        curve = Curve(f"{stage.name} network", tuple(log.train), tuple(log.validation))
        return kept, curve, log.kept_epoch

    def _run(self, stage: Stage, log: StageLog, kept: dict[str, Array]) -> dict[str, Array]:
        published = self.options.published
        batch = min(self.options.batch_size, len(stage.examples.inputs))
        steps = ceil(len(stage.examples.inputs) / batch)
        places, real = self.context.team.padded(batch)
        own = len(places) // self.context.team.size
        values = own * prod(stage.sizes.grid) * stage.sizes.width
        spec = StepSpec(
            stage.sizes,
            stage.loss,
            self.options.weight_decay,
            second_moment_decay=0.999 if published else 0.99,
            pieces=pieces(stage.sizes, own, self.placement.device),
            tf32=self.options.precision == "tf32",
            mesh=self.placement.mesh,
        )
        state = self._first_state(stage, spec, steps)
        examples = self.placement.put(stage.examples)
        name = f"Training the {stage.name} network"
        with self.context.progress.task(name, stage.epochs * steps) as done:
            done(len(log.train) * steps)
            for index in range(len(log.train), stage.epochs):
                epoch = plan_epoch(stage, index, batch, self.context.seed, published)
                shares = epoch.shares[:, places] * real
                on_device = self.placement.put(Epoch(epoch.samples[:, places], shares, epoch.rates))
                for part in blocks(steps, max(1, CALL_VALUES // values)):
                    state = advance(spec, state, examples, on_device, part.start, part.stop)
                    self._check(stage, log, np.array(state.losses)[part])
                    done(part.stop - part.start)
                sizes = np.count_nonzero(epoch.shares, axis=1)
                log.train.append(float(np.average(np.array(state.losses), weights=sizes)))
                if self._is_best(stage, log, state, examples.features):
                    # A copy, since the next step writes over these buffers.
                    kept = {name: np.array(array) for name, array in state.weights.items()}
                    log.kept_epoch = index + 1
                if index + 1 == stage.epochs:
                    self._save(stage, log, kept, None)
                elif time.monotonic() - self.saved_at >= SECONDS_BETWEEN_SAVES:
                    self._save(stage, log, kept, state)
        return kept

    def _first_state(self, stage: Stage, spec: StepSpec, steps: int) -> StepState:
        shapes = jax.eval_shape(spec.optimiser.init, stage.start)
        moments = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        leaves, tree = jax.tree.flatten(
            StepState(stage.start, moments, np.zeros(steps, np.float32))
        )
        if saved := unprefixed(f"{stage.name}.state", self.arrays):
            leaves = [saved[str(index)] for index in range(len(leaves))]
        return self.placement.put(jax.tree.unflatten(tree, map(np.copy, leaves)))

    def _check(self, stage: Stage, log: StageLog, losses: Array) -> None:
        if log.first_loss is None:
            log.first_loss = float(losses[0])
        # The median overlooks a batch with an outlier in it.
        loss = np.median(losses) if np.isfinite(losses).all() else np.inf
        if not loss < DIVERGED_GROWTH * max(1.0, log.first_loss):
            raise InputError(
                f"The {stage.name} network diverged in epoch {len(log.train) + 1}: its loss "
                f"went from {log.first_loss:.3g} to {loss:.3g}. Set learning_rate below "
                f"{self.options.learning_rate:g}, and check the data for extreme values."
            )

    def _is_best(self, stage: Stage, log: StageLog, state: StepState, features: jax.Array) -> bool:
        """Record the validation loss. With nothing to validate on, the latest epoch is the best."""
        if len(stage.validation.inputs) == 0:
            return True
        weights, features = self.placement.own((state.weights, features))
        outputs = evaluate(stage.sizes, weights, stage.validation.inputs, features)
        outputs = jax.device_put(outputs, self.placement.device)
        loss = self.placement.leaders(float(mean_loss(stage.loss, outputs, stage.validation)))
        self._check(stage, log, np.array([loss]))
        log.validation.append(loss)
        return loss == min(log.validation)

    def _save(self, stage: Stage, log: StageLog, kept: dict[str, Array], state: Any) -> None:
        """Keep the stage's place. A finished stage has no state: its weights are enough."""
        leaves = {str(index): np.array(leaf) for index, leaf in enumerate(jax.tree.leaves(state))}
        self.arrays = {
            **{name: a for name, a in self.arrays.items() if not name.startswith(stage.name)},
            **prefixed(f"{stage.name}.kept", kept),
            **prefixed(f"{stage.name}.state", leaves),
        }
        self.logs[stage.name] = asdict(log)
        self.context.checkpoint.save(self.arrays, self.logs)
        self.saved_at = time.monotonic()

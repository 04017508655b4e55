"""The first two stages of UQNO. The third, calibration, is the core's."""

from dataclasses import dataclass
from math import ceil, prod
from typing import NamedTuple

import jax
import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.layout import Histories
from uq_core.data.scaling import InputScaling
from uq_core.errors import InputError
from uq_core.protocols import Fit, FitContext
from uq_jax.architecture import USUAL_LAYERS, Architecture, settle_modes
from uq_jax.encoding import Encoding, global_scalings
from uq_jax.losses import Quantile, RootMeanSquare
from uq_jax.model import UqnoModel
from uq_jax.network import evaluate, initial_weights
from uq_jax.options import JaxOptions
from uq_jax.steps import Examples
from uq_jax.training import Stage, Trainer
from uq_jax.working_grid import WorkingGrid

MOST_EPOCHS = 200  # unless the user sets `epochs`: more would only memorise a small data set
RESIDUAL_RATE = 0.3  # as a share of the base's, for a network that starts from its weights


class Parts(NamedTuple):
    """Disjoint sample numbers."""

    base: Array
    residual: Array
    validation: Array


def divide(training: Samples, options: JaxOptions) -> Parts:
    """Keep samples from the base network, whose errors on its own samples are too small."""
    share = options.residual_share + options.validation_share
    base, unseen = training.hold_out(share)
    held = training.take(unseen)
    independent = len(held) if held.groups is None else len(np.unique(held.groups))
    if options.validation_share == 0 or independent < 4:
        return Parts(base, unseen, unseen[:0])
    residual, validation = held.hold_out(options.validation_share / share)
    return Parts(base, unseen[residual], unseen[validation])


def epoch_counts(parts: Parts, options: JaxOptions) -> tuple[int, int]:
    """Return the epochs of the base network and of the residual one."""

    def epochs(steps: int, samples: Array) -> int:
        return min(MOST_EPOCHS, ceil(steps / ceil(len(samples) / options.batch_size)))

    base = options.epochs or epochs(options.steps, parts.base)
    residual = options.residual_epochs or epochs(options.residual_steps, parts.residual)
    return base, min(residual, options.epochs or residual)


def _choose_encoding(
    training: Samples, parts: Parts, options: JaxOptions, context: FitContext
) -> Encoding:
    layout, full = training.layout, training.layout.geometry.shape
    histories = isinstance(layout.inputs, Histories)
    grid = WorkingGrid.within(full, options.working_points if histories else prod(full))
    if options.recipe == "published":
        return Encoding(layout, *global_scalings(training.take(parts.base)), grid)
    # Scaled point by point, a field is smooth enough for a coarser grid to carry it.
    scaling = context.scaling if histories else context.scaling.per_channel()
    return Encoding(layout, InputScaling.fit(training), scaling, grid)


def _require_usable_inputs(training: Samples, options: JaxOptions) -> None:
    if not np.isfinite(training.inputs).all():
        raise InputError(
            "The training inputs hold NaN or infinity, but the Fourier operator needs a number "
            "everywhere. Fill the gaps, or drop those samples."
        )
    logarithmic = getattr(training.layout.inputs, "logarithmic", False)
    if logarithmic and options.recipe == "tuned" and training.inputs.min() <= 0:
        raise InputError(
            f"The training inputs go down to {training.inputs.min():g}, but inputs marked as "
            "logarithmic must be positive. Correct them, or remove that mark."
        )


@dataclass(frozen=True, eq=False)
class _Problem:
    """What the two stages share."""

    training: Samples
    parts: Parts
    options: JaxOptions
    encoding: Encoding
    features: Array
    sizes: Architecture

    @property
    def published(self) -> bool:
        return self.options.recipe == "published"

    def base_stage(self, targets: Array, rng: np.random.Generator) -> Stage:
        def examples(samples: Array, targets: Array) -> Examples:
            inputs = self.encoding.inputs(self.training.inputs[samples])
            norms = self.encoding.norms(targets, self.published)
            return Examples(inputs, targets, norms, self.encoding.emphasis, self.features)

        validation = self.encoding.targets(self.training.targets.take(self.parts.validation))
        return Stage(
            name="base",
            sizes=self.sizes,
            loss=RootMeanSquare(),
            start=initial_weights(self.sizes, rng),
            examples=examples(self.parts.base, targets),
            validation=examples(self.parts.validation, validation),
            epochs=epoch_counts(self.parts, self.options)[0],
            learning_rate=self.options.learning_rate,
        )

    def residual_stage(
        self, base: dict[str, Array], alpha: float, rng: np.random.Generator, device: jax.Device
    ) -> tuple[Stage, Array]:
        """Also return (points, channels): the scaled error that the stage's targets call 1."""
        errors, squares = self._base_errors(base, self.parts.residual, device)
        validation, _ = self._base_errors(base, self.parts.validation, device)
        if self.published:
            typical, start = np.ones_like(squares), initial_weights(self.sizes, rng)
        else:
            typical = _typical_errors(squares, len(errors), self.encoding.field_scaling.varying)
            # The base's hidden layers already describe the field; only the output starts afresh.
            start = {name: w * (not name.startswith("output.")) for name, w in base.items()}
        used = (self.encoding.emphasis > 0).astype(np.float32)
        unit = np.where(used, self.encoding.at_nodes(typical), 1).astype(np.float32)

        def examples(samples: Array, errors: Array) -> Examples:
            inputs = self.encoding.inputs(self.training.inputs[samples])
            norms = np.ones(len(samples), dtype=np.float32)
            return Examples(inputs, errors / unit, norms, used, self.features)

        stage = Stage(
            name="residual",
            sizes=self.sizes,
            loss=Quantile(alpha, self.published),
            start=start,
            examples=examples(self.parts.residual, errors),
            validation=examples(self.parts.validation, validation),
            epochs=epoch_counts(self.parts, self.options)[1],
            learning_rate=self.options.learning_rate * (1 if self.published else RESIDUAL_RATE),
        )
        return stage, typical

    def _base_errors(
        self, base: dict[str, Array], chosen: Array, device: jax.Device
    ) -> tuple[Array, Array]:
        """Return scaled absolute errors at the nodes, and their sum of squares at every point."""
        samples, encoding = self.training.take(chosen), self.encoding
        scaling = encoding.field_scaling
        at_nodes = np.empty((len(samples), *encoding.emphasis.shape), dtype=np.float32)
        squares = np.zeros(scaling.spread.shape)
        weights, features = jax.device_put((base, self.features), device)
        for batch in samples.targets.batches():
            outputs = evaluate(
                self.sizes, weights, encoding.inputs(samples.inputs[batch]), features
            )
            truth = scaling.apply(samples.targets.take(batch))
            errors = np.abs(truth - encoding.grid.interpolate(outputs)) * scaling.varying
            at_nodes[batch] = encoding.at_nodes(errors)
            squares += np.square(errors).sum(axis=0, dtype=np.float64)
        return at_nodes, squares


def _typical_errors(squares: Array, samples: int, varying: Array) -> Array:
    """The root mean square error at each point. One average sample is added, to keep it above 0."""
    average = squares.sum(axis=0) / np.maximum(varying.sum(axis=0), 1) / samples
    return np.sqrt((squares + average) / (samples + 1)) + 1e-12


def fit(training: Samples, options: JaxOptions, context: FitContext, device: jax.Device) -> Fit:
    _require_usable_inputs(training, options)
    kind, rng = training.layout.inputs, np.random.default_rng(context.seed)
    parts = divide(training, options)
    encoding = _choose_encoding(training, parts, options, context)
    grid = encoding.grid.shape
    modes = settle_modes(options.modes, grid, kind.kind)
    details: dict[str, float | int | str] = {
        **{f"{name}_samples": len(part) for name, part in parts._asdict().items()},
        "working_grid": " x ".join(map(str, grid)),
        "modes": " x ".join(map(str, modes)),
    }
    if grid != encoding.grid.full:
        spread_out = training.targets.take(slice(None, None, ceil(len(training) / 32)))
        details["interpolation_loss"] = lost = encoding.interpolation_loss(spread_out)
        context.progress.say(
            f"Working on a {details['working_grid']} grid, which loses {lost:.2%} of the fields' "
            "variation. Raise working_points for a finer one."
        )
    targets = encoding.targets(training.targets.take(parts.base))
    features = encoding.features(targets, rng)
    histories = isinstance(kind, Histories)
    sizes = Architecture(
        grid=grid,
        modes=modes,
        padding=options.padding,
        width=options.width,
        layers=options.layers or USUAL_LAYERS[kind.kind],
        head=options.head,
        inputs=prod(kind.shape) if histories else len(kind.channels),
        features=features.shape[-1],
        outputs=len(training.layout.channels),
        encoder_width=options.encoder_width if histories else None,
    )
    problem = _Problem(training, parts, options, encoding, features, sizes)
    trainer = Trainer(options, context, device)
    base, base_curve, details["base_epoch"] = trainer.train(problem.base_stage(targets, rng))
    stage, typical = problem.residual_stage(base, context.alpha, rng, device)
    residual, residual_curve, details["residual_epoch"] = trainer.train(stage)
    unit = typical * encoding.field_scaling.spread
    model = UqnoModel(sizes, encoding, features, base, residual, unit, problem.published, device)
    # The mean was fitted on neither part, but the scale was on the residual one.
    unseen = np.union1d(parts.residual, parts.validation)
    return Fit(model, (base_curve, residual_curve), details, (unseen, model))

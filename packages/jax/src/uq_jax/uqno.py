"""The first two stages of UQNO. The third, calibration, is the core's."""

from dataclasses import replace
from math import ceil, prod
from typing import NamedTuple

import jax
import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.layout import Histories
from uq_core.data.scaling import InputScaling
from uq_core.data.splits import hold_out
from uq_core.errors import InputError
from uq_core.protocols import Fit, FitContext
from uq_jax.architecture import Architecture, settle_modes
from uq_jax.encoding import Encoding, global_scalings
from uq_jax.losses import Quantile, RelativeL2
from uq_jax.model import UqnoModel
from uq_jax.network import evaluate, initial_weights
from uq_jax.options import JaxOptions
from uq_jax.steps import Examples
from uq_jax.training import Stage, Trainer
from uq_jax.working_grid import WorkingGrid

USUAL_STEPS = {"field": 16_000, "history": 16_000}
MOST_EPOCHS = 200  # unless the user sets `epochs`: more would only memorise a small data set
RESIDUAL_RATE = 0.3  # as a share of the base's, for a network that starts from its weights


class Parts(NamedTuple):
    """Disjoint sample numbers."""

    base: Array
    residual: Array
    validation: Array


def divide(training: Samples, options: JaxOptions) -> Parts:
    """Keep samples from the base network, whose errors on its own samples are too small."""
    inputs, times = training.layout.inputs, training.times
    gap = inputs.steps - 1 if isinstance(inputs, Histories) else 0
    share = options.residual_share + options.validation_share
    base, unseen = hold_out(len(training), share, times, gap)
    if options.validation_share == 0 or len(unseen) < 4:
        return Parts(base, unseen, unseen[:0])
    times = None if times is None else times[unseen]
    residual, validation = hold_out(len(unseen), options.validation_share / share, times, gap)
    return Parts(base, unseen[residual], unseen[validation])


def epoch_counts(parts: Parts, options: JaxOptions, input_kind: str) -> tuple[int, int]:
    """Return the epochs of the base network and of the residual one."""

    def epochs(steps: int, samples: Array) -> int:
        return min(MOST_EPOCHS, ceil(steps / ceil(len(samples) / options.batch_size)))

    base = options.epochs or epochs(options.steps or USUAL_STEPS[input_kind], parts.base)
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


def _base_errors(
    model: UqnoModel, samples: Samples, weights: dict[str, Array]
) -> tuple[Array, Array]:
    """Return scaled absolute errors at the nodes, and their sum of squares at every point."""
    encoding = model.encoding
    at_nodes = np.empty((len(samples), prod(model.sizes.grid), model.sizes.outputs), np.float32)
    squares = np.zeros(encoding.field_scaling.spread.shape)
    weights, features = jax.device_put((weights, model.features), model.device)
    for batch in samples.targets.batches():
        outputs = evaluate(model.sizes, weights, encoding.inputs(samples.inputs[batch]), features)
        truth = encoding.field_scaling.apply(samples.targets.take(batch))
        errors = np.abs(truth - encoding.grid.interpolate(outputs)) * encoding.field_scaling.varying
        at_nodes[batch] = encoding.at_nodes(errors)
        squares += np.square(errors).sum(axis=0, dtype=np.float64)
    return at_nodes, squares


def _typical_errors(squares: Array, samples: int, varying: Array) -> Array:
    """The root mean square error at each point. One average sample is added, to keep it above 0."""
    average = squares.sum(axis=0) / np.maximum(varying.sum(axis=0), 1) / samples
    return np.sqrt((squares + average) / (samples + 1)) + 1e-12


def fit(training: Samples, options: JaxOptions, context: FitContext, device: jax.Device) -> Fit:
    _require_usable_inputs(training, options)
    kind, published = training.layout.inputs, options.recipe == "published"
    rng = np.random.default_rng(context.seed)
    parts = divide(training, options)
    base_epochs, residual_epochs = epoch_counts(parts, options, kind.kind)
    encoding = _choose_encoding(training, parts, options, context)
    modes = settle_modes(options.modes, encoding.grid.shape, kind.kind)
    targets = encoding.targets(training.targets.take(parts.base))
    features = encoding.features(targets, rng)
    histories = isinstance(kind, Histories)
    sizes = Architecture(
        grid=encoding.grid.shape,
        modes=modes,
        padding=options.padding,
        width=options.width,
        layers=options.layers,
        head=options.head,
        inputs=prod(kind.shape) if histories else len(kind.channels),
        features=features.shape[-1],
        outputs=len(training.layout.channels),
        encoder_width=options.encoder_width if histories else None,
    )

    def examples(samples: Array, targets: Array, emphasis: Array) -> Examples:
        return Examples(encoding.inputs(training.inputs[samples]), targets, emphasis, features)

    trainer = Trainer(options, context, device)
    validation = encoding.targets(training.targets.take(parts.validation))
    base, base_curve, base_epoch = trainer.train(
        Stage(
            name="base",
            sizes=sizes,
            # An anomaly can be near zero, and must not then outweigh all the other samples.
            loss=RelativeL2(floor=1e-8 if published else 1.0),
            start=initial_weights(sizes, rng),
            examples=examples(parts.base, targets, encoding.emphasis),
            validation=examples(parts.validation, validation, encoding.emphasis),
            epochs=base_epochs,
            learning_rate=options.learning_rate,
        )
    )

    scaling = encoding.field_scaling
    model = UqnoModel(sizes, encoding, features, base, base, scaling.spread, published, device)
    errors, squares = _base_errors(model, training.take(parts.residual), base)
    validation, _ = _base_errors(model, training.take(parts.validation), base)
    if published:
        typical, start = np.ones_like(squares), initial_weights(sizes, rng)
    else:
        typical = _typical_errors(squares, len(errors), scaling.varying)
        # The base's hidden layers already describe the field; only the output starts afresh.
        start = {name: w * (not name.startswith("output.")) for name, w in base.items()}
    used = (encoding.emphasis > 0).astype(np.float32)
    unit = np.where(used, encoding.at_nodes(typical), 1).astype(np.float32)
    residual, residual_curve, residual_epoch = trainer.train(
        Stage(
            name="residual",
            sizes=sizes,
            loss=Quantile(context.alpha, published),
            start=start,
            examples=examples(parts.residual, errors / unit, used),
            validation=examples(parts.validation, validation / unit, used),
            epochs=residual_epochs,
            learning_rate=options.learning_rate * (1 if published else RESIDUAL_RATE),
        )
    )
    return Fit(
        replace(model, residual=residual, error_unit=typical * scaling.spread),
        (base_curve, residual_curve),
        {
            "base_samples": len(parts.base),
            "residual_samples": len(parts.residual),
            "validation_samples": len(parts.validation),
            "base_epoch": base_epoch,
            "residual_epoch": residual_epoch,
            "working_grid": " x ".join(map(str, sizes.grid)),
            "modes": " x ".join(map(str, modes)),
        },
    )

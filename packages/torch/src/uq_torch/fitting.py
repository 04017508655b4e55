"""From samples to a trained model: scale, decompose, start in closed form, and train."""

from copy import deepcopy
from dataclasses import replace
from math import sqrt

import numpy as np
import torch

from uq_core.arrays import Array
from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.data.modes import pod_modes
from uq_core.data.scaling import FieldScaling, InputScaling
from uq_core.errors import InputError
from uq_core.protocols import Fit, FitContext
from uq_torch.branches import FieldBranch
from uq_torch.features import history_features, offset_patterns
from uq_torch.model import DropoutModel
from uq_torch.network import DeepONet
from uq_torch.options import TorchOptions
from uq_torch.sampling import FrozenDropout
from uq_torch.start import mode_sizes
from uq_torch.steps import BatchLoss, CoefficientLoss
from uq_torch.switches import products
from uq_torch.targets import ScaledTargets, scaled_fields
from uq_torch.training import Trainer, TrainingData


@torch.inference_mode(False)  # the host may have turned gradients off
@torch.enable_grad()
def fit_model(training: Samples, options: TorchOptions, context: FitContext) -> Fit:
    """Train one `DropoutModel`."""
    for name in ("hysteresis", "recent", "drift_noise"):
        if getattr(options, name) and training.layout.inputs.kind != "history":
            raise InputError(f"{name} is for sensor histories. Leave it out.")
    inputs = InputScaling.fit(training)
    fields = context.scaling if options.scaling == "point" else context.scaling.per_channel()
    scaled = np.ascontiguousarray(history_features(inputs.apply(training.inputs), options))
    fitted, held = parts = training.hold_out(options.validation)
    seed = context.seed
    network, coefficients, offsets = _untrained(training, scaled, parts, fields, options, seed)
    network.to(context.device)
    device = network.bias.device

    def on_device(array: Array) -> torch.Tensor:
        return torch.from_numpy(array).to(device)

    sizes = mode_sizes(coefficients)
    loss: BatchLoss | CoefficientLoss
    if options.basis == "pod":
        values = on_device((coefficients / sizes).astype(np.float32))
        targets = ScaledTargets(values, values[on_device(held)], window=len(sizes))
        weights = (sizes * sqrt(len(sizes) / fields.spread.size)).astype(np.float32)
        loss = CoefficientLoss(network, on_device(weights), options.loss)
    else:
        targets = scaled_fields(training.targets, fields, held, options.points, seed, device)
        bf16 = options.precision == "bf16"
        loss = BatchLoss(network, on_device(fields.varying), options.loss, bf16)
    emphasis = np.ones(len(training), dtype=np.float32)
    if options.loss == "relative":
        emphasis = _inverse_norms(training.targets)
    data = TrainingData(targets, loss, fitted, held, *map(on_device, (scaled, emphasis, offsets)))
    trainer = Trainer(network, data, options, context)
    curve = trainer.train()

    sampler = FrozenDropout.drawn(network, options.passes, seed, options.cache_mb << 20)
    model = DropoutModel(options, sampler, inputs, fields)
    if isinstance(context.deployed, DropoutModel):
        model = replace(model, error=context.deployed.error)
    elif options.starts_from_ridge:
        unseen = training.take(held)
        error = fields.typical_error(
            unseen.targets, lambda rows: model.predict_point(unseen.inputs[rows])
        )
        model = replace(model, error=error.astype(np.float32))
    details = {"epochs": len(curve.train), "best_epoch": trainer.log.best_epoch}
    final = model
    if options.refit and options.basis == "pod" and options.starts_from_ridge:
        final = _refitted(model, data.inputs, coefficients / sizes, fitted)
    return Fit(final, (curve,), details, (held, model))


@torch.no_grad()
def _refitted(
    model: DropoutModel, inputs: torch.Tensor, truths: Array, fitted: Array
) -> DropoutModel:
    """A copy whose start has also learnt from the other samples' (samples, modes) coefficients."""
    sampler = model.sampler
    network = deepcopy(sampler.network, {id(sampler.network.trunk): sampler.network.trunk})
    branch = network.branch
    for layer in branch.modules():
        if isinstance(layer, torch.nn.RNNBase):
            layer.flatten_parameters()  # a copy's weights lie apart, and cuDNN needs one block
    with products("float32", sampler.device):
        misfits = truths - torch.cat([branch(part) for part in inputs.split(256)]).cpu().numpy()
        features = branch.linear_features(inputs).cpu().numpy()
    misfits[fitted] = 0
    assert branch.start is not None
    branch.start.refit(features, misfits)
    return replace(model, sampler=FrozenDropout(network, sampler.masks, sampler.cache_bytes))


def _untrained(
    training: Samples,
    scaled: Array,
    parts: tuple[Array, Array],
    fields: FieldScaling,
    options: TorchOptions,
    seed: int,
) -> tuple[DeepONet, Array, Array]:
    """Return the network at its start, (samples, modes) coefficients and the offset patterns."""
    modes = np.empty((0, 0))
    coefficients = np.zeros((len(training), 1))
    in_basis = options.basis == "pod" or options.starts_from_ridge
    if in_basis or options.drift_noise:
        modes, coefficients = pod_modes(training.targets, fields, options.rank, seed)
    network = DeepONet(training.layout, options, seed, len(modes) if in_basis else 0)
    if not network.mask_shapes:
        raise InputError("This network has no dropout. Set layers to 2 or more.")
    if network.trunk.modes is not None:
        # Each mode carries its own size, so that all coefficients are of order one.
        network.trunk.modes.flatten(0, 1)[:] = torch.from_numpy(modes.T * mode_sizes(coefficients))
    branch = network.branch
    if isinstance(branch, FieldBranch):
        branch.fit_projection(scaled[parts[0]], seed)
    readings = scaled.reshape(len(scaled), -1, scaled.shape[-1])[parts[0], -1]
    sensors = len(training.layout.inputs.channels)
    offsets = offset_patterns(readings[:, :sensors], coefficients[parts[0], 0], options)
    if branch.start is not None:
        with products("float32", network.bias.device):
            features = branch.linear_features(torch.from_numpy(scaled)).numpy()
        field = isinstance(branch, FieldBranch)
        disturbances = features[:0] if field else np.tile(offsets, scaled.shape[1])
        branch.start.fit(features, coefficients, parts, disturbances)
    return network, coefficients, offsets


def _inverse_norms(fields: Fields) -> Array:
    """1 for a typical field, and at most 100 for a nearly empty one."""
    squares = (np.square(fields.read(batch), dtype=np.float64) for batch in fields.batches())
    norms = np.sqrt(np.concatenate([np.nansum(batch, axis=(1, 2)) for batch in squares]))
    return (1 / np.maximum(norms / norms.mean(), 0.01)).astype(np.float32)

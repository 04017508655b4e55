"""The trained network as NumPy arithmetic, which `uq export` can follow.

Values are (samples, draws, ...), with one draw until the first dropout mask.
"""

from collections.abc import Callable
from typing import cast

import numpy as np
import torch
from scipy.special import erf
from torch import Tensor, nn

from uq_core.arrays import Array, blocks
from uq_core.errors import InputError
from uq_core.models import Recurrent
from uq_core.protocols import PredictiveDistribution
from uq_torch.branches import FieldBranch, RecurrentBranch
from uq_torch.learned_scale import LearnedScale
from uq_torch.model import DropoutModel
from uq_torch.options import TorchOptions
from uq_torch.start import RidgeStart
from uq_torch.switches import exact_inference

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": lambda x: x * (1 + erf(x * 0.5**0.5)) / 2,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
}
_GATES = {"gru": [1, 0, 2], "lstm": [0, 3, 1, 2]}  # torch's gates, in ONNX's order
_MOST_BASIS_VALUES = 2**30


def formula(model: DropoutModel | LearnedScale, inputs: Array) -> PredictiveDistribution:
    """Give what `model.predict` gives."""
    if isinstance(model, DropoutModel):
        return _moments(model, inputs)
    dropout, second = _moments(model.base, inputs), model.log_error
    scaled = _coefficients(second, inputs, [])[:, 0] @ _bases(second, [])[0]
    scale = np.exp(_physical(second, scaled)) * model.base.fields.spread
    both = model.base.options.scale == "both"
    return PredictiveDistribution(dropout.mean, np.sqrt(scale * dropout.scale) if both else scale)


def _moments(model: DropoutModel, inputs: Array) -> PredictiveDistribution:
    sampler, spread = model.sampler, model.fields.spread
    split = len(sampler.network.branch.mask_shapes)
    masks = [_array(mask)[:, 0] for mask in sampler.masks[:split]]
    coefficients, bases = _coefficients(model, inputs, masks), _bases(model, sampler.masks[split:])
    if len(bases) > 1:
        draws = (coefficients[:, :, None] @ bases)[:, :, 0]
        mean = draws.mean(axis=1)
        variance = np.square(draws - mean[:, None]).mean(axis=1)
    else:
        centre = coefficients.mean(axis=1)
        mean, spreads = centre @ bases[0], coefficients - centre[:, None]
        if len(bases[0]) < sampler.passes:  # then the covariance is the smaller matrix
            covariance = spreads.swapaxes(1, 2) @ spreads / sampler.passes
            variance = np.maximum((covariance @ bases[0] * bases[0]).sum(axis=1), 0)
        else:
            variance = np.square(spreads @ bases[0]).mean(axis=1)
    variance = variance.reshape(-1, *spread.shape) * spread**2
    scale = np.sqrt(variance if model.error is None else variance + model.error**2)
    return PredictiveDistribution(_physical(model, mean), scale)


def _physical(model: DropoutModel, scaled: Array) -> Array:
    centre, spread = model.fields.centre, model.fields.spread
    offset = centre + spread * _array(model.sampler.network.bias)
    return scaled.reshape(-1, *spread.shape) * spread + offset


def _bases(model: DropoutModel, masks: list[Tensor]) -> Array:
    """(draws, rank, points * channels). The trunk does not depend on the inputs."""
    network = model.sampler.network
    with exact_inference(model.sampler.device):
        values = network.trunk(slice(0, 1), masks).numel() * network.points
        if values > _MOST_BASIS_VALUES:
            raise InputError(
                f"The trunk's basis has {values:,} values over all dropout masks, but at most "
                f"{_MOST_BASIS_VALUES:,} can be exported. Train with --set basis=pod."
            )
        parts = [network.trunk(block, masks).mT for block in blocks(network.points, 1024)]
        bases = _array(torch.cat(parts, dim=-1))
    return bases.reshape(-1, *bases.shape[-2:])


def _coefficients(model: DropoutModel, inputs: Array, masks: list[Array]) -> Array:
    """(samples, draws, rank), from masks of (draws, *shape)."""
    branch, options = model.sampler.network.branch, model.options
    scaled = model.inputs.apply(inputs)
    if isinstance(branch, FieldBranch):
        hidden = features = (scaled.reshape(len(scaled), -1) @ _array(branch.projection))[:, None]
        for depth, layer in enumerate(branch.layers):
            hidden = _ACTIVATIONS[options.activation](_dense(layer, hidden))
            hidden = hidden * masks[depth] if masks else hidden
    else:
        recent = slice(-(options.recent or 0), None)
        features = scaled[:, recent].reshape(len(scaled), 1, -1)
        hidden = _last_state(branch, _with_hysteresis(scaled, options)[:, recent], options, masks)
        if branch.head is None:
            return hidden
        hidden = hidden * masks[-1] if masks else hidden
    learnt = _dense(branch.head, hidden) + _dense(branch.skip, features)
    return learnt if branch.start is None else _started(branch.start, features, learnt)


def _last_state(
    branch: RecurrentBranch, inputs: Array, options: TorchOptions, masks: list[Array]
) -> Array:
    padding = np.zeros((1, branch.padding, inputs.shape[-1]), np.float32)
    hidden = np.concatenate([padding, inputs], axis=1)
    hidden = hidden.reshape(len(inputs), 1, -1, branch.patch * inputs.shape[-1])
    for depth, layer in enumerate(branch.layers):
        hidden = hidden * masks[depth - 1] if masks and depth else hidden
        weights, recurrent, *biases = (_reordered(p, options.cell) for p in layer.parameters())
        series = cast(Recurrent, hidden.reshape(-1, *hidden.shape[2:]))
        states = series.recurrent(options.cell, weights, recurrent, np.concatenate(biases))
        hidden = states.reshape(*hidden.shape[:3], -1)
    centred = hidden[:, :, -1] - hidden[:, :, -1].mean(axis=-1, keepdims=True)
    spread = np.sqrt(np.square(centred).mean(axis=-1, keepdims=True) + branch.norm.eps)
    return centred / spread * _array(branch.norm.weight) + _array(branch.norm.bias)


def _with_hysteresis(histories: Array, options: TorchOptions) -> Array:
    if not options.hysteresis:
        return histories
    radii = 0.5 ** np.arange(options.hysteresis, dtype=np.float32)
    changes = np.diff(histories, axis=1)[..., None]
    stops = [np.zeros((1, 1, histories.shape[2], len(radii)), np.float32)]
    slips = stops.copy()
    for step in range(changes.shape[1]):
        trial = stops[-1] + changes[:, step : step + 1]
        stops.append(np.clip(trial, -radii, radii))
        slips.append(slips[-1] + np.abs(trial - stops[-1]))
    features = np.concatenate(stops, axis=1) / radii, np.log1p(np.concatenate(slips, axis=1))
    flat = (feature.reshape(*histories.shape[:2], -1) for feature in features)
    return np.concatenate([histories, *flat], axis=2)


def _started(start: RidgeStart, features: Array, learnt: Array) -> Array:
    linear, reach = features @ _array(start.weights), _array(start.reach)
    first = linear[..., :1]
    within = np.clip(first, -reach, reach)
    curved = np.concatenate([first, within * (2 * first - within)], axis=2) @ _array(start.parabola)
    return linear + curved + _array(start.intercept) + _array(start.gain) * learnt


def _dense(layer: nn.Module | None, values: Array) -> Array:
    assert isinstance(layer, nn.Linear)
    product = values @ _array(layer.weight).T
    return product if layer.bias is None else product + _array(layer.bias)


def _reordered(parameter: Tensor, cell: str) -> Array:
    gates = np.split(_array(parameter), len(_GATES[cell]))
    return np.concatenate([gates[at] for at in _GATES[cell]])


def _array(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy()

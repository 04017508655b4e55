"""Random sensor offsets in training, which keep a network from leaning on a sensor that drifts."""

import numpy as np
import torch
from torch import Tensor

from uq_core.arrays import Array
from uq_torch.options import TorchOptions


def offset_patterns(readings: Array, leading: Array, options: TorchOptions) -> Array:
    """Return (patterns, sensors). An offset is the sum of a standard normal multiple of each.

    What the sensors share is signal, and noise there would teach the network to damp it. So the
    offsets of `offset_noise` have a mean of zero, and those of `drift_noise` leave the best
    estimate of the field's leading coefficient as it is.

    Args:
        readings: (samples, sensors), scaled, at the last step of each window.
        leading: (samples,), each field's coefficient on the first POD mode.
    """
    sensors = readings.shape[1]
    patterns = [np.empty((0, sensors))]
    if options.offset_noise:
        patterns.append(options.offset_noise * (np.eye(sensors) - 1 / sensors))
    if options.drift_noise:
        signal, centred = leading - leading.mean(), readings - readings.mean(axis=0)
        slopes = signal @ centred / max(signal @ signal, 1e-30)
        scatter = np.maximum((centred - np.outer(signal, slopes)).std(axis=0), 1e-6)
        weights = slopes / scatter**2
        estimate = np.outer(weights, slopes) / max(weights @ slopes, 1e-30)
        patterns.append(options.drift_noise * scatter[:, None] * (np.eye(sensors) - estimate))
    return np.concatenate(patterns).astype(np.float32)


def with_offsets(inputs: Tensor, patterns: Tensor, rng: torch.Generator) -> Tensor:
    """Shift the readings of scaled (samples, ..., features) inputs in place, alike at all steps."""
    if len(patterns):
        shape = (len(inputs), *[1] * (inputs.ndim - 2), len(patterns))
        amounts = inputs.new_empty(shape).normal_(generator=rng)
        inputs[..., : patterns.shape[1]] += amounts @ patterns
    return inputs

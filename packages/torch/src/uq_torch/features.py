"""What the branch reads of a history, and the sensor offsets that disturb it in training."""

import numpy as np
import torch
from torch import Tensor

from uq_core.arrays import Array
from uq_torch.options import TorchOptions


def history_features(histories: Array, options: TorchOptions) -> Array:
    """(samples, steps, sensors) -> (samples, steps read, features), with the readings first."""
    if options.hysteresis:
        histories = np.concatenate([histories, *hysteresis(histories, options.hysteresis)], axis=-1)
    return histories[:, -(options.recent or 0) :]


def hysteresis(histories: Array, octaves: int) -> list[Array]:
    """Return each sensor's stop operators, and log(1 + how far each has slipped).

    A stop operator follows the input's changes but stays within +/- r, as the stress in an elastic,
    perfectly plastic spring does. With r halving from one spread, they show how far back each
    reversal lies, which a recurrent network takes very long to learn from the levels alone.
    """
    changes = np.diff(histories, axis=1)[..., None]
    radii = 0.5 ** np.arange(octaves, dtype=np.float32)
    start = np.zeros((len(histories), 1, histories.shape[2], octaves), dtype=np.float32)
    stops = [start]
    slips = [start]
    for step in range(changes.shape[1]):
        trial = stops[-1] + changes[:, step : step + 1]
        stops.append(np.clip(trial, -radii, radii))
        slips.append(slips[-1] + np.abs(trial - stops[-1]))
    features = np.concatenate(stops, axis=1) / radii, np.log1p(np.concatenate(slips, axis=1))
    return [feature.reshape(*histories.shape[:2], -1) for feature in features]


def offset_patterns(readings: Array, leading: Array, options: TorchOptions) -> Array:
    """Return (patterns, sensors). An offset is the sum of a standard normal multiple of each.

    Offsets keep a network from leaning on a sensor that drifts. What the sensors share is signal,
    and noise there would teach it to damp that. So those of `offset_noise` have a mean of zero, and
    those of `drift_noise` leave the best estimate of the field's leading coefficient as it is.

    Args:
        readings: (samples, sensors), scaled, at the last step of each window.
        leading: (samples,), each field's coefficient on the first POD mode.
    """
    sensors = readings.shape[1]
    patterns = [np.empty((0, sensors))]
    if options.offset_noise:
        patterns.append(options.offset_noise * (np.eye(sensors) - 1 / sensors))
    if options.drift_noise:
        signal = leading - leading.mean()
        centred = readings - readings.mean(axis=0)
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

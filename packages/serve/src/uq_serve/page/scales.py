"""Colour scales that the run alone fixes, so that they hold still from one window to the next."""

import numpy as np

from uq_core import NetworkSensor, Sensor
from uq_core.arrays import Array, evenly
from uq_core.errors import InputError
from uq_core.sensor import read_samples

_MOST_FIELDS = 200
_MOST_VALUES = 2**23
_MEAN_WIDTHS = 3  # at the top of the width's scale


def value_ranges(sensor: Sensor) -> Array:
    """(channels, 2): the span of the stored fields, or in a slim run, an estimate of it."""
    if isinstance(sensor, NetworkSensor):
        return sensor.span[None]
    typical = sensor.mean_field
    fields = [typical]
    try:
        for part in ("calibration", "test"):
            targets = read_samples(sensor.path, sensor.layout, part).targets
            most = max(1, min(_MOST_FIELDS, _MOST_VALUES // typical.size))
            read = targets.read(evenly(len(targets), most))
            fields += [np.fmin.reduce(read), np.fmax.reduce(read)]
    except InputError:
        size = np.sqrt(np.ma.masked_invalid(typical**2).mean(axis=0).filled(0))
        departure = (sensor.metrics["mean_field"]["relative_l2"] or 0) * size
        reach = np.maximum(3 * departure, _MEAN_WIDTHS * _per_channel(sensor, "mean_width"))
        fields += [typical - reach, typical + reach]
    stacked = np.concatenate(fields)
    return np.column_stack([np.fmin.reduce(stacked), np.fmax.reduce(stacked)])


def width_ranges(sensor: Sensor) -> Array:
    """(channels, 2): from 0 to a few times the mean width of the band that was saved."""
    top = _MEAN_WIDTHS * sensor.metrics["saved_multiplier"] * _per_channel(sensor, "mean_width")
    return np.column_stack([np.zeros_like(top), top])


def _per_channel(sensor: Sensor, name: str) -> Array:
    metrics = sensor.metrics
    own = metrics.get("channels", {})
    return np.array([own.get(channel.name, metrics)[name] for channel in sensor.layout.channels])

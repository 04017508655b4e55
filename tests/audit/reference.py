"""What plain least squares can learn from the training data.

It shares no code with the product. It sizes faults, says which of them the sensors can feel, and
says how narrow a band could be.
"""

from dataclasses import dataclass

import numpy as np

from .worlds import World

_WELL_PREDICTED = 0.8  # of a sensor's variance
_FELT_SHARE = 0.3  # of readings inside their 95% band


def _fit(inputs: np.ndarray, outputs: np.ndarray):
    centre = inputs.mean(axis=0)
    weights = np.linalg.lstsq(inputs - centre, outputs - outputs.mean(axis=0), rcond=1e-8)[0]
    return lambda new: outputs.mean(axis=0) + (new - centre) @ weights


@dataclass
class Reference:
    world: World
    readings: np.ndarray  # (steps, sensors), of the sound part of the training data
    fields: np.ndarray  # (steps, places, channels)
    ends: np.ndarray | slice  # the steps that end a window, unlike the first ones of a simulation

    def field_error(self, alive=slice(None)) -> np.ndarray:
        """The (places, channels) root mean square error at the longest lead, from these sensors."""
        lead = max(self.world.leads or [0])
        starts = np.arange(len(self.fields) - lead)
        readings = self.world.linear(self.readings[starts][:, alive])
        fields = self.world.linear(self.fields[starts + lead]).reshape(len(starts), -1)
        errors = fields - _fit(readings, fields)(readings)
        return errors.std(axis=0).reshape(self.fields.shape[1:])

    def sensor_error(self, sensor: int) -> float:
        """The spread of what the other sensors cannot predict of this one."""
        readings = self.world.linear(self.readings)
        others = np.delete(readings, sensor, axis=1)
        errors = readings[:, sensor] - _fit(others, readings[:, sensor])(others)
        return float(errors.std())

    def feels(self, log: np.ndarray) -> bool:
        """Whether, in windows that end with these readings, a sensor is at odds with the rest."""
        log = log[~np.isnan(log).all(axis=1)]
        alive = np.flatnonzero(~np.isnan(log).any(axis=0))
        known = self.readings[self.ends]
        for sensor in alive if len(alive) > 1 and len(log) else ():
            others, own = alive[alive != sensor], known[:, sensor]
            predict = _fit(known[:, others], own)
            usual = own - predict(known[:, others])
            inside = abs(log[:, sensor] - predict(log[:, others])) <= np.quantile(abs(usual), 0.95)
            if usual.var() < (1 - _WELL_PREDICTED) * own.var() and inside.mean() < _FELT_SHARE:
                return True
        return False

"""A model that strays from its own sensors' readings, as a network does beyond its training.

Its error is then taken to vary as the training fields do, and is read off at those sensors. A
linear model never strays: what it makes of sensors that disagree is left to the discrepancy.
"""

from dataclasses import dataclass

import numpy as np

from uq_core.arrays import Array
from uq_core.sensor.calibrating.own_points import OwnPoints
from uq_core.workflows.adapting.usual_errors import UsualErrors

_SIZES = np.geomspace(1e-3, 1, 19)  # of the error, as a share of the fields' spread
_NOISE = 0.1  # as a share of the usual variance of a reading about its prediction
_LEAST_EVIDENCE = 1.0  # in deviance, for each window


@dataclass(frozen=True, eq=False)
class Straying:
    """A stray is a reading less its prediction, beyond what is linear in the readings."""

    weights: Array  # (inputs, strays), on the inputs of the state
    centre: Array  # (inputs,)
    usual: Array  # (strays, strays): their covariance in training
    scales: Array  # (strays,): the usual size of a reading less its prediction, which is their unit
    places: Array  # (strays,), in the flattened field

    @classmethod
    def of(cls, usual: UsualErrors, own: OwnPoints | None) -> "Straying":
        """There are none if too few samples are stored to tell what is linear."""
        inputs = usual.state_inputs(usual.inputs, usual.means[:, usual.places], usual.loads)
        centre = inputs.mean(axis=0)
        inputs = inputs - centre
        places = sensors = np.empty(0, dtype=int)
        if own is not None and len(inputs) > 2 * (len(usual.last) + len(own.places)):
            varying = usual.spread[own.places] > 0
            places, sensors = own.places[varying], own.sensors[varying]
        strays = np.arange(len(places))
        weights = np.zeros((inputs.shape[1], len(places)))
        weights[np.searchsorted(usual.places, places), strays] = -1
        weights[sensors - usual.inputs.shape[-1], strays] = 1
        scales = np.hypot((inputs @ weights).std(axis=0), 1e-4 * usual.spread[places])
        weights /= scales
        readings = slice(len(usual.places), None)
        weights[readings] -= np.linalg.lstsq(inputs[:, readings], inputs @ weights, rcond=1e-6)[0]
        left = inputs @ weights
        covariance = left.T @ left / len(left) + _NOISE * np.eye(len(places))
        return cls(weights, centre, covariance, scales, places)

    def errors(self, usual: UsualErrors, inputs: Array) -> tuple[Array, Array] | None:
        """For a log's state inputs: its strays, and the (strays, values) errors that they imply.

        None if it strays no more than in training.
        """
        strays = (inputs - self.centre) @ self.weights
        moments = strays.T @ strays / len(strays)
        anomalies = usual.means + usual.errors
        anomalies = (anomalies - anomalies.mean(axis=0)) / np.sqrt(len(anomalies))
        at_sensors = anomalies[:, self.places] / self.scales

        def covariance(size: float) -> Array:
            return size**2 * at_sensors.T @ at_sensors + self.usual

        def deviance(size: float) -> float:
            misfit = np.trace(np.linalg.solve(covariance(size), moments))
            return float(np.linalg.slogdet(covariance(size))[1] + misfit)

        size = min(_SIZES, key=deviance)
        if deviance(size) > deviance(0) - _LEAST_EVIDENCE:
            return None
        return strays, size**2 * np.linalg.solve(covariance(size), at_sensors.T) @ anomalies

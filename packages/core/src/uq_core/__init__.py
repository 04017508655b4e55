"""Whole physical fields from a few sensor histories, with calibrated error bands."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from uq_core.band import Band as Band
    from uq_core.errors import InputError as InputError
    from uq_core.errors import NoBandWarning as NoBandWarning
    from uq_core.montecarlo import MonteCarlo as MonteCarlo
    from uq_core.operation.virtual_sensor import VirtualSensor as VirtualSensor
    from uq_core.operation.virtual_sensor import load as load
    from uq_core.own_model.calibration import calibrate as calibrate
    from uq_core.own_model.saving import load_calibration as load_calibration
    from uq_core.pipeline.recalibration import recalibrate as recalibrate
    from uq_core.pipeline.training import run as run
    from uq_core.protocols import ConformalCalibrator as ConformalCalibrator
    from uq_core.protocols import PredictiveDistribution as PredictiveDistribution
    from uq_core.protocols import Predictor as Predictor
    from uq_core.protocols import StochasticPredictor as StochasticPredictor

# Imported on first use, because NumPy alone would take a third of the command's start-up time.
_MODULES = {
    "Band": "band",
    "ConformalCalibrator": "protocols",
    "InputError": "errors",
    "MonteCarlo": "montecarlo",
    "NoBandWarning": "errors",
    "PredictiveDistribution": "protocols",
    "Predictor": "protocols",
    "StochasticPredictor": "protocols",
    "VirtualSensor": "operation.virtual_sensor",
    "calibrate": "own_model.calibration",
    "load": "operation.virtual_sensor",
    "load_calibration": "own_model.saving",
    "recalibrate": "pipeline.recalibration",
    "run": "pipeline.training",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'uq_core' has no attribute '{name}'")
    return getattr(import_module(f"uq_core.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

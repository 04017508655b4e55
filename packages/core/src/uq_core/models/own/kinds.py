"""Telling what kind of model a user has brought."""

import re
from copy import deepcopy
from inspect import ismethod, isroutine
from os import PathLike
from pathlib import PurePath
from textwrap import shorten
from typing import Any

from uq_core.runtime.foreign import is_instance

_MOST_DESCRIBED = 500


def is_estimator(model: Any) -> bool:
    """Whether copies of it can be fitted. A module or a frozen estimator counts as trained."""
    if is_instance(model, "torch.nn", "Module"):
        return False
    if is_instance(model, "sklearn.frozen", "FrozenEstimator"):
        return False
    return not isinstance(model, type) and hasattr(model, "fit") and hasattr(model, "predict")


def is_trained(model: Any) -> bool:
    """Whether it can be called, or has `predict`."""
    return not isinstance(model, type) and (callable(model) or hasattr(model, "predict"))


def unfitted(estimator: Any, seed: int) -> Any:
    """A copy to fit. One of scikit-learn's forgets what it has learnt, and gets a seed."""
    if not is_instance(estimator, "sklearn.base", "BaseEstimator"):
        return deepcopy(estimator)
    from sklearn.base import clone

    copy = clone(estimator)
    unset = [name for name, value in copy.get_params().items() if value is None]
    return copy.set_params(**{name: seed for name in unset if name.endswith("random_state")})


def described(model: Any) -> str:
    """In one line for the run's settings, with no folder and no address in memory."""
    if isinstance(model, str | PathLike):
        return PurePath(model).name
    if ismethod(model):
        return f"{described(model.__self__)}.{model.__name__}"
    if isroutine(model):
        return f"function {model.__name__}"
    if is_instance(model, "sklearn.base", "BaseEstimator") or is_instance(
        model, "torch.nn", "Module"
    ):
        return shorten(re.sub(r" at 0x\w+", "", repr(model)), _MOST_DESCRIBED)
    return type(model).__name__

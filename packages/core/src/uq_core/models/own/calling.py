"""Handing windows to a trained model, and reading fields from what it returns."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain
from textwrap import shorten
from threading import RLock
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.layout import Layout
from uq_core.errors import InputError
from uq_core.protocols import PredictiveDistribution
from uq_core.runtime.foreign import is_instance, numbers

_MODES = RLock()  # a module's training flags are shared by all threads


class Form(StrEnum):
    """How a model takes its inputs. The first that it accepts is used."""

    WINDOWS = "windows"  # (samples, steps, sensors) or (samples, *grid, channels)
    FLAT = "flat"  # (samples, values)
    CHANNELS_FIRST = "channels first"  # (samples, sensors, steps) or (samples, channels, *grid)

    def of(self, inputs: Array) -> Array:
        """The inputs in this form. This is a formula."""
        if self is Form.WINDOWS:
            return inputs
        if self is Form.FLAT:
            return inputs.reshape(len(inputs), -1)
        count, *places, channels = inputs.shape
        return inputs.reshape(count, -1, channels).swapaxes(1, 2).reshape(count, channels, *places)


@dataclass(frozen=True, eq=False)
class Call:
    """Gives a model's (samples, points, channels) mean, and its scale if it has one."""

    model: Any
    form: Form
    layout: Layout

    @classmethod
    def accepted(cls, model: Any, inputs: Array, layout: Layout) -> "Call":
        """Find the form in which the model takes these windows and returns a field for each."""
        failures: dict[Form, Exception] = {}
        for form in Form:
            try:
                (call := cls(model, form, layout))(inputs)
                return call
            except Exception as error:  # each library has its own for a wrong shape
                failures[form] = error
        tried = (
            f"{form.of(inputs).shape}: {shorten(str(error), 200)}"
            for form, error in failures.items()
        )
        names = ", ".join(channel.name for channel in layout.inputs.channels)
        raise InputError(
            f"The model must turn {len(inputs)} windows of {names} into as many fields of shape "
            f"{layout.field_shape}, but does so in none of these shapes. Check the data's options, "
            "or wrap the model in a function, which gets a NumPy array in double precision.\n  "
            + "\n  ".join(tried)
        ) from failures[Form.WINDOWS]

    def __call__(self, inputs: Array) -> tuple[Array, Array | None]:
        output = _output(self.model, self.form.of(inputs).copy())  # a model may work in place
        if not isinstance(output, PredictiveDistribution):
            return self.fields(numbers("its output", output), len(inputs)), None
        mean, scale = (numbers("its output", part) for part in (output.mean, output.scale))
        return self.fields(mean, len(inputs)), self.fields(scale, len(inputs))

    def fields(self, output: Array, count: int) -> Array:
        """Where the shape leaves the order open, it is that of the inputs. This is a formula."""
        geometry = self.layout.geometry
        channels = len(self.layout.channels)
        if _squeezed(output.shape) == (count * geometry.points * channels,):  # as skl2onnx gives
            output = output.reshape(count, -1)
        spaces = (geometry.shape, (geometry.points,))
        last = {_squeezed((*space, channels)) for space in spaces}
        first = {_squeezed((channels, *space)) for space in spaces}
        shape = _squeezed(output.shape[1:])
        flat = _squeezed((geometry.points * channels,))
        if output.shape[:1] != (count,) or shape not in {*last, *first, flat}:
            raise InputError(f"its output has the shape {output.shape}.")
        if shape in first and (shape not in last or self.form is Form.CHANNELS_FIRST):
            return output.reshape(count, channels, -1).swapaxes(1, 2)
        return output.reshape(count, -1, channels)


def parameters_of(model: Any) -> int:
    """The number of trained values, or 0 if the model does not say."""
    if is_instance(model, "torch.nn", "Module"):
        return sum(weights.numel() for weights in model.parameters())
    count = getattr(model, "parameters", 0)
    return count if isinstance(count, int) else 0


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def _output(model: Any, inputs: Array) -> Any:
    if not is_instance(model, "torch.nn", "Module"):
        return getattr(model, "predict", model)(inputs)
    torch = sys.modules["torch"]
    owned = (t for t in chain(model.parameters(), model.buffers()) if t.is_floating_point())
    like = next(owned, torch.empty(0))
    with _evaluating(model), torch.no_grad():
        return model(torch.from_numpy(np.ascontiguousarray(inputs)).to(like))


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    """Turn dropout and batch statistics off, and leave the module as it was found."""
    with _MODES:
        flags = [(part, part.training) for part in module.modules()]
        try:
            for part, _ in flags:
                part.training = False
            yield
        finally:
            for part, flag in flags:
                part.training = flag

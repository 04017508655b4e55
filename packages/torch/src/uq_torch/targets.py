"""The scaled training fields: on the device where they fit, and otherwise streamed from disk."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import prod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from uq_core.arrays import Array
from uq_core.data.fields import Fields
from uq_core.data.scaling import FieldScaling
from uq_core.runtime import DiskArray, scratch

_VALIDATION_POINTS = 2048
_SHARE_OF_FREE_GPU_MEMORY = 0.5


class Request(NamedTuple):
    """The targets that one step needs."""

    samples: Array
    start: int  # of the window of points


class CoefficientTargets:
    """Stands in for `Targets` where the basis is POD modes, and holds only their coefficients."""

    starts = 1
    validation_points = None

    def __init__(self, coefficients: Array, held: Array, device: torch.device) -> None:
        """`coefficients` is (samples, modes)."""
        self._values = torch.from_numpy(coefficients.astype(np.float32)).to(device)
        self.validation = self._values[torch.from_numpy(held).to(device)]

    def points(self, start: int) -> None:
        """Coefficients speak for all points."""

    def read(self, requests: Sequence[Request]) -> Iterator[Tensor]:
        """Yield (samples, modes) on the device, for each request."""
        return (self._values[batch] for batch in _batches(requests, self._values.device))


class Targets:
    """Points are stored in a shuffled order, so a random sample of them is one read a field."""

    def __init__(
        self,
        fields: Fields,
        scaling: FieldScaling,
        held: Array,
        sampled: int,
        seed: int,
        device: torch.device,
    ) -> None:
        """A step takes `sampled` points, or all if that is 0. `held` samples validate."""
        self.device = device
        useful = np.random.default_rng(seed).permutation(
            np.flatnonzero(scaling.varying.any(axis=1))
        )
        whole = not 0 < sampled < fields.points
        self.window, self.starts = (fields.points, 1) if whole else (sampled, len(useful))
        # The order wraps round, so that each point lies in as many windows as any other.
        order = np.arange(fields.points) if whole else np.resize(useful, len(useful) + sampled - 1)
        self._order = None if whole else torch.from_numpy(order).to(device)
        probed = useful[:_VALIDATION_POINTS]
        self.validation_points = torch.from_numpy(probed).to(device)

        self._values = _room((len(fields), len(order), fields.channels), device)
        is_held, validation = np.isin(np.arange(len(fields)), held), []
        for batch in fields.batches():
            scaled = scaling.apply(fields.take(batch))
            validation.append(scaled.take(probed, axis=1)[is_held[batch]])
            if isinstance(self._values, Tensor):
                self._values[batch] = torch.from_numpy(scaled.take(order, axis=1))
            else:
                self._values[batch] = scaled.take(order, axis=1)
        self.validation = torch.from_numpy(np.concatenate(validation)).to(device)

    def points(self, start: int) -> Tensor | None:
        """The points of one window, or None for all of them in their own order."""
        return None if self._order is None else self._order[start : start + self.window]

    def read(self, requests: Sequence[Request]) -> Iterator[Tensor]:
        """Yield (samples, window, channels) on the device, for each request."""
        values = self._values
        if not isinstance(values, Tensor):
            yield from self._streamed(values, requests)
            return
        for batch, (_, start) in zip(_batches(requests, self.device), requests, strict=True):
            yield values[batch, start : start + self.window]

    def _streamed(self, values: DiskArray, requests: Sequence[Request]) -> Iterator[Tensor]:
        def load(request: Request) -> Tensor:
            samples, start = request
            return torch.from_numpy(values[samples, start : start + self.window])

        if self.device.type == "cpu":  # a second thread would only take a core from the training
            yield from map(load, requests)
            return
        side = torch.cuda.Stream(self.device)

        def send(request: Request) -> Tensor:
            with torch.cuda.device(self.device), torch.cuda.stream(side):
                sent = load(request).pin_memory().to(self.device, non_blocking=True)
            side.synchronize()
            return sent

        with ThreadPoolExecutor(1) as loader:
            coming = loader.submit(send, requests[0])
            for following in [*requests[1:], None]:
                ready = coming.result()
                if following is not None:
                    coming = loader.submit(send, following)
                # Otherwise the side stream could reuse this memory while a step still reads it.
                ready.record_stream(torch.cuda.current_stream(self.device))
                yield ready


def _batches(requests: Sequence[Request], device: torch.device) -> Sequence[Tensor]:
    rows = torch.from_numpy(np.concatenate([request.samples for request in requests]))
    return rows.to(device).split([len(request.samples) for request in requests])


def _room(shape: tuple[int, int, int], device: torch.device) -> Tensor | DiskArray:
    if device.type == "cuda":
        fits = 4 * prod(shape) <= _SHARE_OF_FREE_GPU_MEMORY * torch.cuda.mem_get_info(device)[0]
        return (
            torch.empty(shape, dtype=torch.float32, device=device)
            if fits
            else DiskArray(shape, np.float32)
        )
    room = scratch(shape, np.float32)
    return room if isinstance(room, DiskArray) else torch.from_numpy(room)

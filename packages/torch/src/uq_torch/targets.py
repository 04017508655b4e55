"""The scaled training fields: on the device where they fit, and otherwise streamed from disk."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from math import prod

import numpy as np
import torch
from torch import Tensor

from uq_core.arrays import Array
from uq_core.data.fields import Fields
from uq_core.data.scaling import FieldScaling
from uq_core.runtime import DiskArray, scratch

_VALIDATION_POINTS = 2048
_SHARE_OF_FREE_GPU_MEMORY = 0.5


@dataclass(frozen=True, eq=False)
class ScaledTargets:
    """What the network should give. A step takes one window of it, along the second axis."""

    values: Tensor | DiskArray  # fields as (samples, points, channels), or (samples, modes)
    validation: Tensor  # the held samples, at `validation_points`
    window: int
    order: Tensor | None = None  # of the stored points, unless each step takes all of them
    validation_points: Tensor | None = None

    @property
    def starts(self) -> int:
        """The number of different windows."""
        return self.values.shape[1] - self.window + 1

    def points(self, start: int) -> Tensor | None:
        """The points of one window, or None for all of them in their own order."""
        return None if self.order is None else self.order[start : start + self.window]

    def read(self, batches: Sequence[Array], starts: Sequence[int]) -> Iterator[Tensor]:
        """Yield (samples, window, ...) on the device, for each batch and its window's start."""
        device = self.validation.device
        windows = [slice(start, start + self.window) for start in starts]
        if isinstance(self.values, Tensor):
            rows = torch.from_numpy(np.concatenate(batches)).to(device)
            on_device = rows.split([len(batch) for batch in batches])
            return (self.values[at] for at in zip(on_device, windows, strict=True))
        loaded = (torch.from_numpy(self.values[at]) for at in zip(batches, windows, strict=True))
        # On a processor, a second thread would only take a core from the training.
        return loaded if device.type == "cpu" else _sent_ahead(loaded, device)


def scaled_fields(
    fields: Fields, scaling: FieldScaling, held: Array, window: int, seed: int, device: torch.device
) -> ScaledTargets:
    """A step takes `window` points, or all if that is 0. `held` samples validate.

    Points are stored in a shuffled order, so a random sample of them is one read a field.
    """
    useful = np.random.default_rng(seed).permutation(np.flatnonzero(scaling.varying.any(axis=1)))
    whole = not 0 < window < fields.points
    # The order wraps round, so that each point lies in as many windows as any other.
    order = np.arange(fields.points) if whole else np.resize(useful, len(useful) + window - 1)
    probed = useful[:_VALIDATION_POINTS]
    values = _room((len(fields), len(order), fields.channels), device)
    is_held = np.isin(np.arange(len(fields)), held)
    validation = []
    for batch in fields.batches():
        scaled = scaling.apply(fields.take(batch))
        validation.append(scaled.take(probed, axis=1)[is_held[batch]])
        if isinstance(values, Tensor):
            values[batch] = torch.from_numpy(scaled.take(order, axis=1))
        else:
            values[batch] = scaled.take(order, axis=1)
    return ScaledTargets(
        values,
        validation=torch.from_numpy(np.concatenate(validation)).to(device),
        window=fields.points if whole else window,
        order=None if whole else torch.from_numpy(order).to(device),
        validation_points=torch.from_numpy(probed).to(device),
    )


def _sent_ahead(loaded: Iterator[Tensor], device: torch.device) -> Iterator[Tensor]:
    """Read and copy the next targets to the GPU while it works on these."""
    side = torch.cuda.Stream(device)

    def send_next() -> Tensor | None:
        if (values := next(loaded, None)) is not None:
            with torch.cuda.device(device), torch.cuda.stream(side):
                values = values.pin_memory().to(device, non_blocking=True)
            side.synchronize()
        return values

    with ThreadPoolExecutor(1) as loader:
        coming = loader.submit(send_next)
        while (ready := coming.result()) is not None:
            coming = loader.submit(send_next)
            # Otherwise the side stream could reuse this memory while a step still reads it.
            ready.record_stream(torch.cuda.current_stream(device))
            yield ready


def _room(shape: tuple[int, int, int], device: torch.device) -> Tensor | DiskArray:
    if device.type != "cuda":
        room = scratch(shape, np.float32)
        return room if isinstance(room, DiskArray) else torch.from_numpy(room)
    if 4 * prod(shape) > _SHARE_OF_FREE_GPU_MEMORY * torch.cuda.mem_get_info(device)[0]:
        return DiskArray(shape, np.float32)
    return torch.empty(shape, dtype=torch.float32, device=device)

"""The sizes of a network, settled from the options and the grid."""

from dataclasses import dataclass

from uq_core.errors import InputError
from uq_jax.spectral import most_modes

# By the number of axes. The weights grow as the modes to that power.
USUAL_MODES = {"field": (16, 12, 6), "history": (16, 6, 4)}
# A history arrives on the grid as whole patterns, which leaves the layers less to do.
USUAL_LAYERS = {"field": 4, "history": 2}


@dataclass(frozen=True)
class Architecture:
    """All that fixes the shapes of a network's weights."""

    grid: tuple[int, ...]
    modes: tuple[int, ...]
    padding: float
    width: int
    layers: int
    head: int
    inputs: int  # channels of a field, or values in a history
    features: int  # fixed values at each point, such as its coordinates
    outputs: int
    encoder_width: int | None = None  # set for histories


def settle_modes(
    asked: tuple[int, ...] | None, grid: tuple[int, ...], input_kind: str
) -> tuple[int, ...]:
    """Return the modes of each axis: those asked for, or the usual ones as far as they fit."""
    most = tuple(most_modes(size, axis == len(grid) - 1) for axis, size in enumerate(grid))
    if asked is None:
        return tuple(min(USUAL_MODES[input_kind][len(grid) - 1], limit) for limit in most)
    given = ",".join(map(str, asked))
    sizes = " x ".join(map(str, grid))
    if len(asked) not in (1, len(grid)):
        raise InputError(
            f"modes is {given}, but the grid is {sizes}. Give one number, or one for each axis."
        )
    modes = asked * (len(grid) // len(asked))
    if any(count > limit for count, limit in zip(modes, most, strict=True)):
        finer = " A coarsened grid grows with working_points." if input_kind == "history" else ""
        raise InputError(
            f"modes is {given}, but the network's {sizes} grid holds at most "
            f"{','.join(map(str, most))}. Set modes to that or fewer.{finer}"
        )
    return modes

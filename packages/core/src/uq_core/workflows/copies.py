"""Telling a sample that was copied into a later part from a state that really recurs."""

import hashlib
from collections import Counter
from math import ceil, log

import numpy as np
import pandas as pd

from uq_core.arrays import Array
from uq_core.data.dataset import Samples

_FALSE_STRETCHES = 0.01  # so many stretches of a record may be taken for copies by chance
_MOST_RECURRING = 0.7  # keeps the stretch short enough to be found, however coarse the record is
_MOST_ROW_VALUES = 256  # larger samples do not agree in every value by chance


def without_copies(samples: Samples, parts: list[Array]) -> tuple[list[Array], int]:
    """Drop the samples that copy one of an earlier part, and count them.

    A state that really recurs is no copy: a uniform field such as a dry day's, a cycle that a
    record runs through again and again, or a row that rounding makes equal to another.
    """
    rows = np.concatenate(parts)
    states, uniform = _states(samples, rows)
    part = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    if samples.times is not None:
        copied = _in_pasted_stretch(states, part, uniform)
    else:
        _, firsts, numbers = np.unique(states, return_index=True, return_inverse=True)
        copied = (part[firsts][numbers] < part) & ~uniform
        if copied.any() and _near_misses(samples, rows[firsts]) >= copied.sum():
            return parts, 0
    return [rows[(part == at) & ~copied] for at in range(len(parts))], int(copied.sum())


def _states(samples: Samples, rows: Array) -> tuple[Array, Array]:
    """Give equal samples equal numbers, and mark the repeated ones whose fields are uniform."""
    keys = [_digest(samples.inputs[row]) for row in rows]
    uses = Counter(keys)
    uniform = np.zeros(len(rows), dtype=bool)
    for at, row in enumerate(rows):
        if uses[keys[at]] > 1:  # fields are read only where the inputs already match
            field = samples.targets.read(np.array([row]))[0]
            varies = (np.fmax.reduce(field) > np.fmin.reduce(field)).any()
            uniform[at] = len(field) > 1 and not varies
            keys[at] += _digest(field)
    return pd.factorize(np.array(keys, dtype=object))[0], uniform


def _digest(values: Array) -> bytes:
    return hashlib.sha256(values.tobytes()).digest()


def _in_pasted_stretch(states: Array, part: Array, uniform: Array) -> Array:
    """Mark each stretch that the earlier parts hold just once, if it is too long for chance."""
    first = states[part == 0]
    recurring = 1 - len(np.unique(first)) / len(first) if len(first) else 0
    length = 1
    if recurring:
        length = ceil(log(_FALSE_STRETCHES / len(states)) / log(min(recurring, _MOST_RECURRING)))
    # A calm spell repeats one state, and is no likelier a copy for being long.
    starts = (np.diff(states, prepend=-1) != 0) | (np.diff(part, prepend=-1) != 0)
    spells = states[starts].tolist()
    copied = np.zeros(starts.sum(), dtype=bool)
    earlier: Counter[tuple[int, ...]] = Counter()
    for number in np.unique(part):
        own = np.flatnonzero(part[starts] == number)
        stretches = {at: tuple(spells[at : at + length]) for at in range(own[0], own[-1] + 1)}
        for at, stretch in stretches.items():
            if earlier[stretch] == 1:
                copied[at : at + length] = True
        earlier.update(stretches[at] for at in range(own[0], own[-1] + 2 - length))
    copied = copied[np.cumsum(starts) - 1]
    return copied & ~uniform if length == 1 else copied


def _near_misses(samples: Samples, rows: Array) -> int:
    """Count those of some distinct samples that equal another in all but one value.

    Rounding makes more of them than of equal samples, and copying makes none.
    """
    fields = samples.targets.take(rows)
    if samples.inputs[0].size + fields.points * fields.channels > _MOST_ROW_VALUES:
        return 0
    blocks = [values.reshape(len(rows), -1) for values in (samples.inputs[rows], fields.read())]
    columns = np.hstack(blocks).T
    # Each column has its own odd factor, so that equal sums mean equal rows.
    hashes = [pd.util.hash_array(c) * np.uint64(2 * at + 1) for at, c in enumerate(columns)]
    whole = np.sum(hashes, axis=0)
    counts = [len(rows) - len(np.unique(whole - own)) for own in hashes]
    # One column may be all that varies, such as the result of a random simulation.
    return sum(counts) - max(counts)

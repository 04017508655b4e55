"""Large sets of fields in compact form, with a bound on what that form loses."""

import numpy as np

from uq_core.arrays import Array, evenly, row_blocks
from uq_core.data.fields import Factors, Fields

# The largest error allowed, as a share of a channel's spread. No band is narrower than this.
TOLERANCE = 1e-4
LEAST_VALUES = 2**23
_MOST_MODES = 48
_SURVEYED_FIELDS = 192
_SURVEYED_VALUES = 2**25


def compact(fields: Fields) -> Fields:
    """Return the fields as a few modes, or as they are if they are small or that loses too much."""
    small = len(fields) * fields.points * fields.channels < LEAST_VALUES
    found = None if small or fields.factors is not None else _modes(fields)
    if found is None:
        return fields
    origin, unit_modes, spread = found
    modes, absent = (unit_modes * spread).astype(np.float32), np.isnan(origin)
    duals = (unit_modes / spread).reshape(len(modes), -1).T.astype(fields.dtype)
    factors = Factors(origin, modes, np.empty((len(fields), len(modes))), np.zeros(origin.shape))
    compacted, error = Fields.from_factors(factors, fields.dtype), factors.error
    for batch in row_blocks(len(fields), origin.size, values=2**20):
        values = fields.read(batch)
        offsets = values - origin.astype(fields.dtype)
        offsets[:, absent] = 0
        factors.coefficients[batch] = offsets.reshape(len(values), -1) @ duals
        np.subtract(values, compacted.read(batch), out=offsets)
        np.maximum(error, np.abs(offsets, out=offsets).max(axis=0), out=error)
        if not np.all(error <= TOLERANCE * spread, where=~absent):
            return fields
    # Another batch size may round the same sum the other way.
    rounding = 2 * np.finfo(fields.dtype).eps * np.abs(origin) + 1e-6 * spread
    error[:] = np.nan_to_num(error + rounding * modes.any(axis=0))
    return compacted


def _modes(fields: Fields) -> tuple[Array, Array, Array] | None:
    """Return a field, orthonormal modes of the differences from it, and each channel's unit."""
    size = fields.points * fields.channels
    count = min(_SURVEYED_FIELDS, max(16, _SURVEYED_VALUES // size))
    survey = fields.read(evenly(len(fields), count))
    origin = survey[len(survey) // 2].astype(np.float64)
    offsets = np.subtract(survey, origin, out=np.empty(survey.shape, np.float32))
    offsets[:, np.isnan(origin)] = 0
    spread = np.sqrt(offsets.var(axis=0).mean(axis=0, dtype=np.float64))
    if not np.isfinite(spread).all() or not spread.any():
        return None
    spread[spread == 0] = 1
    offsets /= spread.astype(np.float32)
    rows = offsets.reshape(len(survey), size)
    gram = sum(
        (part := rows[:, block].astype(np.float64)) @ part.T
        for block in row_blocks(size, len(rows))
    )
    energies, mixtures = (part[..., ::-1] for part in np.linalg.eigh(gram))
    # The root mean square error that each rank leaves. The largest is many times that.
    left = np.sqrt(np.maximum(energies.sum() - np.cumsum(energies), 0) / rows.size)
    rounding = np.finfo(fields.dtype).eps * np.nanmax(np.abs(origin) / spread) / 2
    rank = 1 + int(np.argmax(left < min(TOLERANCE / 40 + rounding, TOLERANCE / 6)))
    if rank > min(_MOST_MODES, len(rows) // 3):
        return None
    modes = np.hstack(
        [mixtures[:, :rank].T @ rows[:, block] for block in row_blocks(size, len(rows))]
    )
    return origin, (modes / np.sqrt(energies[:rank, None])).reshape(rank, *origin.shape), spread

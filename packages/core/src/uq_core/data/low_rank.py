"""Large sets of fields in compact form, with a bound on what that form loses."""

import numpy as np

from uq_core.arrays import Array, evenly, leading_directions, row_blocks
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
    points, channels = np.nonzero(np.isnan(origin))
    modes = np.empty(0)
    error = np.zeros(origin.shape)
    coefficients = np.zeros((len(fields), _MOST_MODES))
    for batch in row_blocks(len(fields), origin.size, values=2**20):
        values = fields.read(batch)
        offsets = values - origin.astype(fields.dtype)
        offsets[:, points, channels] = 0
        while True:
            rank = len(unit_modes)
            if len(modes) < rank:
                modes = (unit_modes * spread).astype(np.float32)
                duals = (unit_modes / spread).reshape(rank, -1).astype(fields.dtype)
            coefficients[batch, :rank] = offsets.reshape(len(values), -1) @ duals.T
            factors = Factors(origin, modes, coefficients[:, :rank], error)
            misfits = Fields.from_factors(factors, fields.dtype).read(batch)
            np.subtract(values, misfits, out=misfits)
            misfits[:, points, channels] = 0
            largest = np.maximum(misfits.max(axis=0), -misfits.min(axis=0))
            if np.all(largest <= TOLERANCE * spread):
                break
            if rank == _MOST_MODES or not np.isfinite(largest).all():
                return fields
            # A rare field, such as a storm's, that the survey missed adds a mode of its own.
            misfits = misfits / spread
            worst = misfits[np.abs(misfits).max(axis=(1, 2)).argmax()]
            worst -= np.tensordot(np.tensordot(unit_modes, worst), unit_modes, 1)
            unit_modes = np.concatenate([unit_modes, [worst / np.linalg.norm(worst)]])
        np.maximum(error, largest, out=error)
    # Another batch size may round the same sum the other way.
    rounding = 2 * np.finfo(fields.dtype).eps * np.abs(origin) + 1e-6 * spread
    error = np.nan_to_num(error + rounding * modes.any(axis=0))
    factors = Factors(origin, modes, factors.coefficients.copy(), error)
    return Fields.from_factors(factors, fields.dtype)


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
    strengths, modes = leading_directions(rows, _MOST_MODES + 1, np.random.default_rng(0))
    # The root mean square error that each rank leaves. The largest is many times that.
    left = np.sqrt(np.append(np.cumsum(strengths[:0:-1] ** 2)[::-1], 0) / rows.size)
    rounding = np.finfo(fields.dtype).eps * np.nanmax(np.abs(origin) / spread) / 2
    rank = 1 + int(np.argmax(left < min(TOLERANCE / 40 + rounding, TOLERANCE / 6)))
    if rank > min(_MOST_MODES, len(rows) // 3):
        return None
    return origin, modes[:rank].reshape(rank, *origin.shape).astype(np.float64), spread

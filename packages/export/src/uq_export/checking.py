"""Holding an exported file, run by onnxruntime, against the run that it came from."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import onnxruntime

from uq_core import Band
from uq_core.arrays import BLOCK_VALUES, Array, evenly, row_blocks
from uq_core.conformal import PARTS
from uq_core.errors import InputError
from uq_core.sensor import FrozenSensor

TOLERANCE = 0.01  # as a share of the band's width
_LEAST_WINDOWS = 8
_MOST_WINDOWS = 48
_FAULTS = 96


@dataclass(frozen=True)
class Agreement:
    """How the file compared with the run."""

    sound: int  # windows whose bands were compared
    unsound: int  # windows that both refused
    difference: float  # the largest, as a share of the band's width


def check(model: bytes, sensor: FrozenSensor, at: Any) -> Agreement:
    """Raise unless the file says `ok` exactly where the run does, and gives its bands there."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    size = prod(sensor.layout.field_shape)
    usual = sensor.usual_readings(_MOST_WINDOWS).astype(np.float32)
    if not sensor.lasting_reasons(at):
        usual = usual[sensor.is_ok(usual, at)]
    if len(usual) == 0:
        raise InputError(
            "The file cannot be checked, since the run calls none of the trial windows `ok`. "
            "Run again without --slim, on data that has windows with no gap."
        )
    usual = usual[evenly(len(usual), max(_LEAST_WINDOWS, BLOCK_VALUES // size))]
    windows = np.concatenate([usual, _with_faults(usual)[: 4 * len(usual)]])
    expected = sensor.is_ok(windows, at)
    difference = 0.0
    for batch in row_blocks(len(windows), size, BLOCK_VALUES // 4):
        ok, *fields = session.run(["ok", *PARTS], {"readings": windows[batch]})
        if (ok != expected[batch]).any() or not all(np.isnan(f[~ok]).all() for f in fields):
            raise _mismatch("it does not refuse the same windows")
        if ok.any():
            band = sensor.predict(windows[batch][ok], at=at)
            width = _judged_widths(band, windows[batch][ok])
            for part, field in zip(PARTS, fields, strict=True):
                difference = max(difference, _share(field[ok], getattr(band, part), width))
    if difference > TOLERANCE:
        raise _mismatch(f"its values differ by {difference:.1%} of the band's width")
    return Agreement(int(expected.sum()), int((~expected).sum()), difference)


def _judged_widths(band: Band, windows: Array) -> Array:
    """The widths. Where the mean copies a perfect sensor, that reading's rounding is tolerated."""
    width = band.width
    rounding = np.spacing(np.abs(band.mean).astype(np.float32))
    for window in np.flatnonzero(
        (width < rounding / TOLERANCE).reshape(len(width), -1).any(axis=1)
    ):
        away = np.abs(band.mean[window, ..., None] - windows[window].ravel()[-windows.shape[-1] :])
        copies = away.min(axis=-1) <= rounding[window] + width[window]
        width[window] = np.maximum(width[window], copies * rounding[window] / TOLERANCE)
    return width


def _share(ours: Array, theirs: Array, width: Array) -> float:
    """The largest difference beyond the rounding of the last digit, as a share of the width."""
    if (np.isnan(ours) != np.isnan(theirs)).any():
        return np.inf
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = (np.abs(ours - theirs) - np.spacing(np.abs(theirs))) / width
    return float(np.fmax.reduce(shares, axis=None, initial=0))


def _with_faults(usual: Array) -> Array:
    """Each has one sensor with a gap, a wild reading, a repeated one, an offset or a spike."""
    rng = np.random.default_rng(0)
    faulty = usual[np.arange(_FAULTS) % len(usual)]
    spreads = usual.reshape(-1, usual.shape[-1]).std(axis=0)
    for number, window in enumerate(faulty.reshape(_FAULTS, -1, len(spreads))):
        step, at = rng.integers(window.shape)
        error = spreads[at] * rng.choice([-1, 1]) * 10 ** rng.uniform(-1, 1)
        match number % 6:
            case 0:
                window[step, at] = np.nan
            case 1:
                window[step, at] = 1e20
            case 2:
                window[step:, at] = window[step, at]
            case 3:
                window[step, at] += error
            case _:
                window[:, at] += error
    return faulty


def _mismatch(how: str) -> InputError:
    return InputError(
        f"This run cannot be exported: the file would not behave like the run, as {how}. Nothing "
        "was written. Hand the run over with `uq serve`, or train it with another backend."
    )

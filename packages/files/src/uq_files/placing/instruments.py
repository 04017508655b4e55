"""The errors of real instruments, as the options and the positions table state them."""

from dataclasses import replace

import numpy as np

from uq_core.arrays import Array
from uq_core.data.layout import Histories, Instrument
from uq_core.errors import InputError
from uq_core.io import convert
from uq_files.options import FilesOptions
from uq_files.placing.placement import SensorPlacement
from uq_files.placing.positions import ERRORS
from uq_readers import listing, match_names

DEFAULT_NOISE = 0.01  # of a virtual sensor's spread in the training part


def with_instruments(
    sensors: Histories, training: Array, options: FilesOptions, placement: SensorPlacement | None
) -> Histories:
    """State each sensor's errors. `training` holds the (rows, sensors) of the training part."""
    stated = {error: _stated(error, sensors, options, placement) for error in ERRORS}
    if placement is not None:
        spread = np.ma.masked_invalid(training).std(axis=0).filled(0)
        usual = [float(f"{DEFAULT_NOISE * value:.2g}") for value in spread]
        stated["noise"] = np.where(np.isnan(stated["noise"]), usual, stated["noise"])
    values = np.nan_to_num(np.column_stack(list(stated.values())))
    instruments = tuple(Instrument(*row) for row in values.tolist())
    return replace(sensors, instruments=instruments if values.any() else ())


def stated_errors(placement: SensorPlacement, options: FilesOptions) -> dict[str, Array]:
    """Each of ERRORS as (positions, channels), NaN where nothing is stated."""
    stated = {error: _stated(error, placement.histories(), options, placement) for error in ERRORS}
    return {error: values.reshape(len(placement.points), -1) for error, values in stated.items()}


def _stated(
    error: str, sensors: Histories, options: FilesOptions, placement: SensorPlacement | None
) -> Array:
    """(sensors,), NaN where nothing is stated. The option wins over the positions table."""
    names = [sensor.name for sensor in sensors.channels]
    values = np.full(len(names), np.nan)
    spellings = [names]
    each = len(placement.targets.channels) if placement else 1
    if placement is not None:  # a name may also be that of a position, or of a field's channel
        channels = [channel.name for channel in placement.targets.channels]
        spellings += [np.repeat(placement.names, each).tolist(), channels * len(placement.names)]
        if error in placement.errors:
            column, units = placement.errors[error]
            for at, own in enumerate(sensors.channels):
                values[at] = convert(column[at // each], units, own.units, error, difference=True)
    given = [entry.rpartition("=")[::2] for entry in getattr(options, error)]
    if given and not given[0][0]:
        if len(given) not in (1, len(names), len(names) // each):
            raise InputError(
                f"{error} has {len(given)} values, but the sensors are {listing(names)}. Give one "
                f"for all, one for each, or name them, as in --set {error}={names[0]}=0.1."
            )
        return np.repeat([float(number) for _, number in given], len(names) // len(given))
    known = np.array(spellings)
    distinct = np.unique(known).tolist()
    found = match_names((name.strip() for name, _ in given), distinct)
    exact = {name: distinct[at] for name, at in found.items()}
    meant = [((known == exact.get(name.strip())).any(axis=0), name, n) for name, n in given]
    for chosen, name, number in sorted(meant, key=lambda entry: -entry[0].sum()):
        if not chosen.any():
            raise InputError(f"{error} names {name}, but the sensors are {listing(names)}.")
        values[chosen] = float(number)
    return values


def lagged(record: Array, times: Array, sensors: Histories) -> Array:
    """What first-order instruments read of a (steps, ..., sensors) record at (steps,) times.

    Each starts at its first true value. A step of length dt closes dt / (dt + lag) of the gap.
    """
    lags = np.array([instrument.lag for instrument in sensors.instruments])
    if not lags.any():
        return record
    read = np.array(record, dtype=np.float64)
    last = read[0].copy()
    waited = np.zeros(read.shape[1:])
    for true, dt in zip(read[1:], np.diff(times), strict=True):
        waited += dt
        known = ~np.isnan(true)
        behind = lags / np.where(lags > 0, waited + lags, 1) * (true - last)
        np.subtract(true, behind, out=true, where=~np.isnan(last))
        last[known] = true[known]
        waited[known] = 0
    return read

"""Fitting a process to reports whose columns are features."""

from dataclasses import replace

import numpy as np

from uq_core.arrays import Array, scattered
from uq_core.data.network import Reports
from uq_core.models.kriging.kernel import Kernel
from uq_core.models.kriging.likelihood import PRIOR_READINGS, Group, groups_of, likeliest
from uq_core.models.kriging.process import Conditioned, Lasting, Process, standing_still, step_means
from uq_core.models.kriging.reporting import Reporting

_FITTED_VALUES = 20_000
_MOST_GROUPS = 48
_NOISE_VALUES = 200_000
_NOISE_PRIOR = 20  # readings that speak for a station being as good as the others
_SLOPE_PRIOR = 0.3  # deviation, in the kernel's unit


def fit_process(
    reports: Reports, axes: int, lasting: bool, noisy: bool, like: Process | None = None
) -> Process:
    """Fit it, or with `like`, keep that one's kernels and learn only the stations' histories.

    Args:
        lasting: whether to learn each station's mean.
        noisy: whether to learn how much less than the others it has in common with its neighbours.
    """
    stations = reports.stations
    known = ~np.isnan(reports.values)
    varying = np.broadcast_to(stations.varying, (*known.shape, stations.varying.shape[2]))
    # The readings, and then each varying covariate.
    layers = np.where(known, np.stack([reports.values, *np.moveaxis(varying, 2, 0)]), np.nan)
    means = np.array([_station_means(own) for own in layers]) * lasting
    layers -= means[:, None]
    layers -= np.array([step_means(own) for own in layers])
    noise = np.zeros(stations.numbers.max() + 2)
    process = replace(like, noise=noise) if like else _of_steps(layers, reports, axes, noise)
    if lasting:
        own = means[0] - process.slopes @ means[1:]
        process = replace(
            process, lasting=_lasting(own, reports, process, like.lasting if like else None)
        )
    for _ in range(2 * noisy):
        process = replace(process, noise=_station_noise(process, reports))
        if like is None:
            refitted = _of_steps(layers, reports, axes, process.noise, process)
            process = replace(process, kernel=refitted.kernel)
    return process


def _station_means(values: Array) -> Array:
    """A station that reported only in winter is compared with the others' winters."""
    counts = np.maximum(np.count_nonzero(~np.isnan(values), axis=0), 1)
    means = np.zeros(values.shape[1])
    for _ in range(5):
        means = np.nansum(values - step_means(values - means), axis=0) / counts
    return means


def _spread(values: Array) -> float:
    """Of a usual step, so that a few wild ones do not count."""
    squares = step_means(values**2)
    return float(np.sqrt(np.median(squares[squares > 0]))) if squares.any() else 1.0


def _of_steps(
    layers: Array, reports: Reports, axes: int, noise: Array, start: Process | None = None
) -> Process:
    """The kernel and the slopes, each fitted with the other held."""
    spread = _spread(layers[0])
    stations = reports.stations
    steps = scattered(len(reports), max(100, _FITTED_VALUES // len(stations)))
    some = reports.at_steps(steps)
    parts: list[tuple[Array, Array, Array]] = []
    for block, used in standing_still(some):
        features = some.stations.at_steps(block).columns[0]
        for sites in (used[own] for own in groups_of(features[used], axes)):
            values = layers[:, steps[block]][:, :, sites] / spread
            parts.append((features[sites], values, noise[stations.numbers[sites]]))
        if len(parts) >= _MOST_GROUPS:
            break

    def kernel_for(slopes: Array, first: Kernel | None) -> Kernel:
        groups = [Group(at, own[0] - own[1:].T.dot(slopes).T, more) for at, own, more in parts]
        return likeliest(groups, axes, first)

    slopes = start.slopes if start else np.zeros(len(layers) - 1)
    kernel = kernel_for(slopes, start.kernel if start else None)
    if len(slopes) and not start:
        slopes = _slopes(kernel, parts, spread)
        kernel = kernel_for(slopes, kernel)
    return Process(kernel, spread, slopes, noise)


def _slopes(kernel: Kernel, parts: list[tuple[Array, Array, Array]], spread: float) -> Array:
    """Generalised least squares, in which a step weighs less the more it varies."""
    products = np.zeros((len(parts[0][1]),) * 2)
    for features, layers, noise in parts:
        known = ~np.isnan(layers[0])
        reporting = Reporting(kernel.among(features) + np.diag(noise), known)
        solved = np.array([reporting.solve(own) for own in layers])
        squares = PRIOR_READINGS + np.nansum(solved[0] * layers[0], axis=1)
        weights = (PRIOR_READINGS + known.sum(axis=1)) / squares
        products += np.tensordot(solved * weights[:, None], np.nan_to_num(layers), ((1, 2), (1, 2)))
    penalty = np.eye(len(products) - 1) / (_SLOPE_PRIOR * spread) ** 2
    return np.linalg.solve(products[1:, 1:] + penalty, products[1:, 0])


def _lasting(means: Array, reports: Reports, process: Process, like: Lasting | None) -> Lasting:
    counts = np.count_nonzero(~np.isnan(reports.values), axis=0)
    seen = np.flatnonzero(counts)
    features = reports.stations.columns[0, seen]
    means = means[seen] - means[seen].mean()
    noise = process.spread**2 / counts[seen]
    numbers = reports.stations.numbers[seen]
    if like:
        return Lasting(like.kernel, like.spread, numbers, features, means, noise)
    spread = _spread(means[None])
    axes = process.kernel.axes
    groups = [
        Group(features[own], means[None, own] / spread, noise[own] / spread**2)
        for own in groups_of(features, axes)
    ]
    return Lasting(likeliest(groups, axes), spread, numbers, features, means, noise)


def _station_noise(process: Process, reports: Reports) -> Array:
    """Raise the noise of each station by most of what its errors show beyond their variance."""
    some = reports.at_steps(
        scattered(len(reports), max(30, _NOISE_VALUES // len(reports.stations)))
    )
    squares, variances = np.full((2, *some.values.shape), np.nan)
    for steps, used in standing_still(some):
        own = some.at_steps(steps).only(used)
        mean, variance = Conditioned(process, own).left_out
        squares[steps, used] = (own.values - mean) ** 2 / variance
        variances[steps, used] = variance / process.spread**2
    known = ~np.isnan(squares)
    squares /= amplitudes(squares)
    excess = np.nansum((squares - 1) * variances, axis=0) / (known.sum(axis=0) + _NOISE_PRIOR)
    numbers = some.stations.numbers
    noise = np.maximum(process.noise + np.bincount(numbers, 0.7 * excess, len(process.noise)), 0)
    noise[-1] = noise[numbers[known.any(axis=0)]].mean()
    return noise


def amplitudes(squares: Array) -> Array:
    """(steps, 1): the mean of each step's squared standard errors, drawn towards 1."""
    counts = np.count_nonzero(~np.isnan(squares), axis=1, keepdims=True)
    return (PRIOR_READINGS + np.nansum(squares, axis=1, keepdims=True)) / (PRIOR_READINGS + counts)

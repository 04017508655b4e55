"""Fitting a network's model, and choosing its form by the errors at stations that are left out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from uq_core.arrays import scattered
from uq_core.data.geometry import Quantity
from uq_core.data.network import Reports
from uq_core.models.kriging.conditioning import MOST_EXACT
from uq_core.models.kriging.frame import Frame
from uq_core.models.kriging.likelihood import spacing_of
from uq_core.models.kriging.place_model import PlaceModel, Scales
from uq_core.models.kriging.power import Power
from uq_core.models.kriging.process_fitting import fit_process

_LEAST_HISTORY = 8  # readings of a usual station
_JUDGED_STATIONS = 1000
_JUDGED_VALUES = 100_000
_CENTRAL = 0.95  # the level at which bands are compared


@dataclass(frozen=True)
class Choice:
    """All that is chosen, and not fitted. `fit_process` says what the flags mean."""

    power: Power = field(default_factory=Power)
    lasting: bool = False
    noisy: bool = False

    def __str__(self) -> str:
        scale = {1.0: "the readings", 0.5: "square roots", 0.0: "logarithms"}[self.power.exponent]
        learnt = {"mean": self.lasting, "noise": self.noisy}
        history = " and ".join(name for name, used in learnt.items() if used)
        return f"kriging of {scale}" + (f", with each station's own {history}" if history else "")


def fit_model(
    reports: Reports, axes: Sequence[Quantity], choice: Choice, like: PlaceModel | None = None
) -> PlaceModel:
    """With `like`, only the stations' histories are learnt again."""
    scales = like.scales if like else _scales(reports, axes, choice.power)
    scaled = scales.of_reports(reports)
    kernels = like.process if like else None
    spacing = _spacing(scaled, scales.frame.axes)
    if choice.lasting and scaled.stations.moving:  # in service, those that move count as new
        stations = replace(scaled.stations, columns=scaled.stations.first_columns()[None])
        moves = np.isin(np.arange(len(stations)), scaled.stations.movers())
        scaled = Reports(scaled.values, stations).without(moves)
    process = fit_process(scaled, scales.frame.axes, choice.lasting, choice.noisy, kernels)
    return PlaceModel(scales, process, spacing)


def choose(reports: Reports, axes: Sequence[Quantity]) -> Choice:
    """The power by its error and its band, and then the stations' noise by its error."""
    reports = reports.only(reports.reporting)
    counts = np.count_nonzero(~np.isnan(reports.values), axis=0)
    recorded = np.median(counts) >= _LEAST_HISTORY and len(counts) <= MOST_EXACT
    lasting = bool(recorded and len(reports.stations.movers()) <= len(counts) / 4)
    powers = Power.candidates(reports.values)
    if len(counts) > _JUDGED_STATIONS:
        positions = _scales(reports, axes, Power()).of_places(reports.stations).first_columns()
        away = np.linalg.norm(positions - np.nanmedian(positions, axis=0), axis=1)
        reports = reports.only(np.sort(np.argsort(away)[:_JUDGED_STATIONS]))
    judged = reports.at_steps(scattered(len(reports), _JUDGED_VALUES // len(reports.stations)))
    choices = [Choice(power, lasting) for power in powers]
    if len(choices) == 1 and not recorded:
        return choices[0]
    losses = {own: _losses(fit_model(reports, axes, own), judged) for own in choices}
    best = min(choices, key=lambda own: prod(losses[own]))
    noisy = replace(best, noisy=True)
    if recorded and _losses(fit_model(reports, axes, noisy), judged)[0] < losses[best][0]:
        return noisy
    return best


def _scales(reports: Reports, axes: Sequence[Quantity], power: Power) -> Scales:
    known = ~np.isnan(reports.values)
    stations = reports.stations
    used = known if stations.moving else known.any(axis=0, keepdims=True)
    varying = np.broadcast_to(stations.varying, (*known.shape, stations.varying.shape[2]))[known]
    spreads = varying.std(axis=0)
    moments = np.array([varying.mean(axis=0), np.where(spreads > 0, spreads, 1.0)])
    return Scales(Frame.fit(stations.columns[used], axes), power, moments)


def _spacing(reports: Reports, axes: int) -> float:
    known = ~np.isnan(reports.values)
    fullest = int(np.argmax(known.sum(axis=1)))
    features = reports.stations.at_steps(np.array([fullest])).columns[0, known[fullest]]
    return spacing_of(features[:, :axes])


def _losses(model: PlaceModel, reports: Reports) -> tuple[float, float]:
    """The mean squared error and the interval score."""
    posterior = model.given(reports)
    power = model.scales.power
    known = ~np.isnan(reports.values)
    truth = reports.values[known]
    centre = posterior.as_new.mean[known]
    deviation = np.sqrt(posterior.as_new.variance * posterior.amplitudes)[known]
    half = deviation * np.quantile(np.abs(power.forward(truth) - centre) / deviation, _CENTRAL)
    lower, upper = (power.inverse(centre + side * half) for side in (-1, 1))
    beyond = np.maximum(np.maximum(lower - truth, truth - upper), 0)
    square = np.mean((power.mean(centre, deviation) - truth) ** 2)
    return float(square), float(np.mean(upper - lower + 2 / (1 - _CENTRAL) * beyond))

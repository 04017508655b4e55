"""report.html of a network: errors at left-out stations, the width, and where the promise ends."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from uq_core.arrays import Array
from uq_core.data.dataset import Source
from uq_core.data.geometry import Grid, Mesh, Quantity
from uq_core.data.layout import Histories
from uq_core.data.network import NetworkLayout
from uq_core.evaluation.left_out import SiteTest
from uq_core.evaluation.report.drawing import style
from uq_core.evaluation.report.maps import Map
from uq_core.evaluation.report.page import filled
from uq_core.evaluation.report.sections import Panel, Section, coverage_classes
from uq_core.evaluation.report.summary import Summary
from uq_core.evaluation.report.traces import Picks, Trace
from uq_core.evaluation.verdict import Metrics, amount
from uq_core.evaluation.worst_misses import WorstMisses

_PROMISE = {"near enough to a station": "#d1e5f0", "too far from a station": "#f4a582"}
_MOST_MARKED = 1000
_WORST = 3


@dataclass(frozen=True, eq=False)
class Example:
    """One step's band on a grid around the stations. Its first arrays are (points,)."""

    grid: Grid
    mean: Array
    width: Array
    far: Array
    stations: Array  # (stations, columns), of those that report
    names: list[str]
    limits: list[str]  # in words: how far a place may be from a station, and its covariates


def render_network(
    layout: NetworkLayout,
    sites: Array,
    test: SiteTest,
    example: Example,
    metrics: Metrics,
    source: Source,
    history: Any,
) -> str:
    """Return the page as HTML. `sites` are the numbers of the test's stations."""
    stations = layout.geometry
    assert isinstance(stations, Mesh) and stations.names
    order = np.argsort(sites)
    truth, mean, lower, upper = (part[:, order] for part in test.parts)
    test = SiteTest(truth, mean, lower, upper, test.times)
    names = tuple(stations.names[at] for at in sites[order])
    tested = Map(Mesh(stations.axes[:2], stations.coordinates[sites[order], :2], names=names))
    with style():
        errors = list(_at_stations(layout, tested, test, metrics["alpha"]))
        maps = list(_between_stations(layout, example))
    text = "The maps are of the last step at which most stations report. Triangles are stations."
    if others := [*layout.fixed[2:], *layout.covariates.varying]:
        text += (
            f" For these pictures alone, {', '.join(own.name for own in others)} is taken from the "
            "stations nearby."
        )
    sections = [
        Section(
            "How did it do at stations that it had not seen?",
            "Each dot is a station, predicted from the others by a model fitted without it.",
            errors,
        ),
        Section("How wide is the band, and where does the promise end?", text, maps),
    ]
    return filled(
        "network.html.jinja",
        f"Map of {layout.channels[0].name.replace('_', ' ')} from its stations",
        Summary(metrics, layout.channels, source),
        history,
        sections=sections,
        traces=_traces(layout.channels[0], tested, test),
        coastlines=bool(len(Map(example.grid).coast)),
    )


def _traces(channel: Quantity, maps: Map, test: SiteTest) -> dict[str, Any]:
    beyond = test.beyond[..., None]
    values = np.stack(test.parts, axis=1)[..., None].astype(np.float64)
    worst = WorstMisses(beyond.shape[1:])
    for step, parts in enumerate(values):
        places = np.flatnonzero(beyond[step] > 0)
        worst.add(step, places, beyond[step].take(places), parts)
    missed = test.by_site(test.beyond > 0)[:, None]
    picks = Picks.of(maps, missed, worst.sizes, len(values), len(values))
    trace = Trace(0, channel.name, channel.name, channel.units, test.times)
    return picks.packed([trace], values[picks.samples][:, :, picks.points], missed, worst)


def _at_stations(layout: NetworkLayout, maps: Map, test: SiteTest, alpha: float) -> Iterator[Panel]:
    units = layout.channels[0].units
    suffix = f" ({units})" if units else ""
    rmse = np.sqrt(test.by_site((test.mean - test.truth) ** 2))
    bias = test.by_site(test.mean - test.truth)
    worst = np.argsort(-np.nan_to_num(rmse))[:_WORST]
    places = zip(rmse[worst], maps.names(worst, digits=5), strict=True)
    named = "; ".join(f"{amount(error, units)} at {place}" for error, place in places)
    top = float(np.nanquantile(rmse, 0.98))
    yield Panel("Error", maps.field(rmse, f"RMSE{suffix}", 0, top, "magma_r"), f"Worst: {named}.")
    top = float(np.nanquantile(np.abs(bias), 0.98))
    image = maps.field(bias, f"prediction - truth{suffix}", -top, top, "PuOr")
    yield Panel("Mean error", image, "What is peculiar to a site stays with it.")
    image = maps.classes(*coverage_classes(test.by_site(test.beyond > 0), alpha))
    caption = "The promise is an average over sites, so some sites always fall short of it."
    yield Panel("Coverage", image, caption, "coverage")


def _between_stations(layout: NetworkLayout, example: Example) -> Iterator[Panel]:
    positions = tuple(map(tuple, example.stations[:, : len(example.grid.axes)][:, ::-1].tolist()))
    marked = Histories(tuple(map(Quantity, example.names)), 1, positions=positions)
    maps = Map(example.grid, marked if len(positions) <= _MOST_MARKED else None)
    quantity = layout.channels[0]
    ends = float(np.min(example.mean)), float(np.max(example.mean))
    yield Panel("Prediction", maps.field(example.mean, quantity.label, *ends, "viridis"))
    ends = float(np.min(example.width)), float(np.max(example.width))
    image = maps.field(example.width, f"width of {quantity.label}", *ends, "magma")
    yield Panel("Width of the band", image)
    image = maps.classes(example.far.astype(float), _PROMISE)
    caption = (
        f"The promise holds at a place if {', and '.join(example.limits)}. Elsewhere the band is "
        "only a guide."
    )
    yield Panel("Where the promise ends", image, caption)

"""All of the page but its pictures."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from uq_core.evaluation import of_fields, plain_promise
from uq_serve import clock
from uq_serve.messages import views
from uq_serve.messages.replies import as_json, named
from uq_serve.monitoring.conditions import conditions
from uq_serve.monitoring.sensor_states import sensor_states
from uq_serve.page import headings
from uq_serve.page.places import listed_places
from uq_serve.service import Service


class Status:
    """Runs on the queue's one thread."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._sensor_states = lru_cache(1)(sensor_states)

    def state(self) -> bytes:
        """The reply to `/state`."""
        service = self._service
        sensor = service.sensor
        channels = sensor.layout.channels
        service.feed.refresh()
        shown = service.feed.shown
        links = service.link_states()
        verified = shown.verification if shown else None
        widths = (
            np.ma.masked_invalid(shown.band.width.reshape(-1, len(channels))) if shown else None
        )
        guarantee = shown.about.guarantee if shown and shown.band.promised.any() else None
        state = views.State(
            name=sensor.path.resolve().name,
            simulated=sensor.source.simulated,
            source=sensor.source.description,
            channels=named(channels),
            axes=named(sensor.layout.geometry.axes),
            places=self._places,
            conditions=conditions(service.feed, links),
            promise=guarantee and plain_promise(self._metrics, sensor.source.covers),
            guarantee=guarantee,
            sensors=self._sensor_states(shown) if shown else [],
            verified_windows=verified.windows if verified else None,
            drift=service.drift(),
            whole_fields=of_fields(self._metrics),
            tested_coverage=self._tested_coverage(),
            latest=shown.about if shown else None,
            headings=[headings.heading(shown, at) for at in range(len(channels))] if shown else [],
            basis=headings.basis(shown) if shown else "",
            widths=[] if widths is None else widths.mean(axis=0).tolist(),
            pushed=service.feed.follows_rows,
            links=links,
            age_seconds=clock.seconds_since(shown.advanced) if shown else None,
            revision=shown.revision if shown else "",
        )
        return as_json(state)

    @cached_property
    def _places(self) -> list[str]:
        return listed_places(self._service.sensor.layout)

    @cached_property
    def _metrics(self) -> dict[str, Any]:
        return self._service.sensor.metrics

    def _tested_coverage(self) -> list[float | None]:
        """Of the kind that is promised, so that it can be set against the target."""
        channels = self._service.sensor.layout.channels
        if len(channels) == 1 or of_fields(self._metrics):
            return [self._metrics["promised"]["rate"]] * len(channels)
        each = self._metrics.get("channels", {})
        return [each.get(channel.name, {}).get("coverage") for channel in channels]

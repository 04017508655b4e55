"""What Prometheus reads."""

from collections.abc import Iterator, Sequence
from math import nan
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from uq_serve.messages.replies import About, Drift
from uq_serve.messages.views import Condition, ConditionName, LinkState
from uq_serve.readings.shown import Shown

TEXT = "text/plain; version=0.0.4; charset=utf-8"


class ServiceMetrics:
    """Counts as requests come, and reads the rest at each scrape."""

    def __init__(self, simulated: bool) -> None:
        self._simulated = simulated
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, "uq", registry=registry)

        self._requests = counter("requests", "Requests answered", "route", "code")
        self._seconds = Histogram(
            "uq_request_seconds", "Time to the start of a reply", ["route"], registry=registry
        )
        self._windows = counter("windows", "Windows predicted", "status", "has_band")
        self.truths = counter("truths", "Truths received", "outcome")

    def count_request(self, route: str, code: int, seconds: float) -> None:
        self._requests.labels(route, code).inc()
        self._seconds.labels(route).observe(seconds)

    def count_windows(self, about: About) -> None:
        for window in about.windows:
            self._windows.labels(window.status, str(window.has_band).lower()).inc()

    def text(
        self,
        shown: Shown | None,
        conditions: Sequence[Condition],
        drift: Drift,
        queue: int,
        links: Sequence[LinkState],
    ) -> bytes:
        """All metrics, in Prometheus's text format."""
        gauges = CollectorRegistry()

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(name, meaning, labels, "uq", registry=gauges)

        statuses = gauge("latest_status", "1 for the latest window's status", "status")
        has_band = gauge("latest_has_band", "1 if the latest window has a band")
        within = gauge("latest_within_promise", "1 if the guarantee holds for it")
        issued = gauge("latest_issued_timestamp_seconds", "When the last new reading came")
        gauge("well", "1 if the page is green").set(not conditions)
        holds = gauge("condition", "1 for each that holds now", "condition")
        for name in get_args(ConditionName):
            holds.labels(name).set(any(found.name == name for found in conditions))
        faulty = gauge("sensor_faulty", "1 if missing or set aside in it", "sensor")
        disagrees = gauge("sensor_disagrees", "1 if it fails the test of uq verify", "sensor")
        if shown is not None:
            (window,) = shown.about.windows
            for status in ("ok", "degraded", "suspect"):
                statuses.labels(status).set(status == window.status)
            for sensor in shown.sensor.sensors:
                faulty.labels(sensor).set(sensor in window.faulty_sensors)
                disagrees.labels(sensor).set(sensor in shown.disagreeing)
            has_band.set(window.has_band)
            within.set(window.within_promise)
            issued.set(shown.advanced.astype("M8[us]").astype(int) / 1e6)
        gauge("queue_length", "Requests in hand").set(queue)
        gauge("drift_updates", "Truths counted in the run folder").set(drift.updates)
        coverage = nan if drift.recent_coverage is None else drift.recent_coverage
        gauge("recent_coverage", "Over the last 100 truths").set(coverage)
        gauge("target_coverage", "What the calibration promises").set(drift.target)
        gauge("drift_multiplier", "Of the calibrated width").set(drift.multiplier)
        gauge("simulated", "1 if the run was trained on simulated data").set(self._simulated)
        gauges.register(_Links(links))
        return generate_latest(self._registry) + generate_latest(gauges)


class _Links(Collector):
    """The links keep their own counts, which are only passed on."""

    def __init__(self, links: Sequence[LinkState]) -> None:
        self._links = links

    def collect(self) -> Iterator[Metric]:
        role = ["role"]
        connected = GaugeMetricFamily("uq_link_connected", "1 while it is", labels=role)
        age = GaugeMetricFamily("uq_link_age_seconds", "Of its last message", labels=role)
        messages = CounterMetricFamily("uq_link_messages", "Taken or published", labels=role)
        rejected = CounterMetricFamily(
            "uq_link_rejected", "Left out of a source", labels=["reason"]
        )
        for link in self._links:
            connected.add_metric([link.role], link.connected)
            age.add_metric([link.role], nan if link.age_seconds is None else link.age_seconds)
            messages.add_metric([link.role], link.messages)
            for reason, count in link.rejected.items():
                rejected.add_metric([reason], count)
        yield from (connected, age, messages, rejected)

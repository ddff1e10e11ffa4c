"""What the server says of its own work: metrics for Prometheus, and headers on each answer."""

import time
from collections.abc import Iterator, Mapping
from contextvars import ContextVar

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily
from starlette.datastructures import MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pathrec import LiveRuns
from pathrec.web.workers import Workers

_SECONDS = 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60


class Metrics:
    """Labels hold only names that the server knows, and never a client's text."""

    def __init__(self, runs: LiveRuns, workers: Mapping[str, Workers]) -> None:
        self._runs, self._workers = runs, workers
        self._registry = registry = prometheus.CollectorRegistry()

        def counter(name: str, text: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(f"pathrec_{name}", text, labels, registry=registry)

        self._requests = counter("requests", "Requests that were answered.", "route", "status")
        self._latency = prometheus.Histogram(
            "pathrec_request_duration_seconds",
            "The latency of requests.",
            ["route"],
            registry=registry,
            buckets=_SECONDS,
        )
        self._rows = counter("rows", "Recommendations and predictions.", "run")
        self._fallbacks = counter("fallbacks", "Those rows for which the model had nothing personal to go on.", "run")
        self._events = counter("events", "Events that were newly stored.", "dataset")
        prometheus.ProcessCollector(registry=registry)
        registry.register(self)

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._latency.labels(route).observe(seconds)

    def count_rows(self, run: str, rows: int, fallbacks: int) -> None:
        self._rows.labels(run).inc(rows)
        self._fallbacks.labels(run).inc(fallbacks)

    def count_events(self, dataset: str, events: int) -> None:
        self._events.labels(dataset).inc(events)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        following = self._runs.following()
        running = {pool: workers.running for pool, workers in self._workers.items()}
        yield _gauge("running_requests", "Requests that are being worked on.", "pool", running)
        yield _gauge("lag_seconds", "The time since an open run was last known to be current.", "run", following.lags)
        if following.database != "unused":
            yield GaugeMetricFamily("pathrec_database_up", "Whether Neo4j answers.", following.database == "up")

    def response(self) -> Response:
        return Response(prometheus.generate_latest(self._registry), media_type=prometheus.CONTENT_TYPE_LATEST)


def _gauge(name: str, text: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"pathrec_{name}", text, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


_headers: ContextVar[dict[str, str]] = ContextVar("headers")


def answer_headers(headers: Mapping[str, str]) -> None:
    """Add these to the present request's answer, whether or not it succeeds. Any of its threads may."""
    _headers.get().update(headers)


class Measured:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), 500  # an unexpected error is answered further out
        headers: dict[str, str] = {}
        _headers.set(headers)

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(dict(headers))
            await send(message)

        try:
            await self._app(scope, receive, sending)
        finally:
            route = getattr(scope.get("route"), "name", None) or "other"
            self._metrics.count_request(route, status, time.perf_counter() - started)

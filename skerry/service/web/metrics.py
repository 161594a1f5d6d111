"""Prometheus metrics of the runs, the cluster and the HTTP requests."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skerry.service.logs import logger
from skerry.service.models import RunStatus
from skerry.service.runs.supervisor import Supervisor

_RUN_METRICS: dict[str, tuple[type[CounterMetricFamily | GaugeMetricFamily], str]] = {
    "evaluations": (CounterMetricFamily, "Number of evaluations."),
    "failures": (CounterMetricFamily, "Number of failed evaluations."),
    "generations": (CounterMetricFamily, "Number of completed generations."),
    "best": (GaugeMetricFamily, "Best fitness."),
    "workers": (GaugeMetricFamily, "Number of workers."),
    "utilisation": (GaugeMetricFamily, "Fraction of time that the workers were busy."),
}
"""Metric type and help text, by field of `Progress`."""
_CLUSTER_METRICS = {
    "connected": "Whether the service is connected to Ray.",
    "nodes": "Number of live nodes.",
    "cpus": "Total CPUs of the live nodes.",
    "cpus_taken": "CPUs allocated to runs.",
    "gpus": "Total GPUs of the live nodes.",
}
"""Help text, by field of `ClusterView`."""
_API_METHODS = ("GET", "POST", "DELETE")
_MAX_LOGGED_PATH_LENGTH = 200


class MetricsCollector(Collector):
    """Reads the metrics of the runs and the cluster from the supervisor, at each scrape."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor

    def collect(self) -> Iterator[Metric]:
        runs = self._supervisor.runs.values()
        run_counts = Counter(run.record.status for run in runs)
        run_gauge = GaugeMetricFamily("skerry_runs", "Number of runs by state.", labels=["state"])
        for status in get_args(RunStatus):
            run_gauge.add_metric([status], run_counts[status])
        yield run_gauge

        for name, (metric_type, help_text) in _RUN_METRICS.items():
            family = metric_type(f"skerry_run_{name}", help_text, labels=["run", "name"])
            for run in runs:
                value = getattr(run.progress, name, None)
                if run.is_active and value is not None:
                    family.add_metric([run.id, run.record.name], value)
            yield family

        for name, help_text in _CLUSTER_METRICS.items():
            value = getattr(self._supervisor.cluster_view, name)
            yield GaugeMetricFamily(f"skerry_cluster_{name}", help_text, value)


class RequestMetricsMiddleware:
    """ASGI middleware that measures each request's latency, and logs writes and failures."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._latency = Histogram(
            "skerry_request_seconds",
            "Time until the response starts.",
            ["method", "route", "status"],
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time = time.perf_counter()

        async def send_and_record(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._record_request(scope, message["status"], time.perf_counter() - start_time)
            await send(message)

        await self._app(scope, receive, send_and_record)

    def _record_request(self, scope: Scope, status_code: int, seconds: float) -> None:
        method = scope["method"]
        # Any client can choose the method and the path, so the labels must have bounded values.
        method_label = method if method in _API_METHODS else "other"
        route_label = getattr(scope.get("route"), "path", "other")
        self._latency.labels(method_label, route_label, status_code).observe(seconds)
        if method != "GET" or status_code >= 400:
            fields = {
                "method": method,
                "path": scope["path"][:_MAX_LOGGED_PATH_LENGTH],
                "status": status_code,
                "client": scope["client"][0] if scope["client"] else "",
            }
            logger.info("request", extra=fields)

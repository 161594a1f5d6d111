"""The service's connection to the Ray cluster that its runs share."""

import subprocess
import time
from collections.abc import Mapping

from skerry.service.logs import logger
from skerry.service.runs.child_process import ChildProcess
from skerry.service.runs.messages import (
    CONNECTION_LOST_ERROR,
    ClusterReport,
    ConnectionFailed,
    MonitorConfig,
    ResourceDemand,
)

_MONITOR_MODULE = "skerry.service.runs.cluster_monitor"
_RECONNECT_DELAY_SECONDS = 2.0
_EXIT_POLL_SECONDS = 0.02


class ClusterConnection:
    """Runs the cluster monitor process, holds its latest report, and restarts it if it exits.

    Args:
        address: The cluster to join, or None to start a local one.
        environment: Environment variables of the monitor.

    Attributes:
        address: The cluster's address while it is connected, and otherwise None.
        token: Authentication token of a local cluster.
        nodes: Total resources of each live node.
        error: Why the cluster is not connected.
        is_local: Whether the monitor owns the cluster, which then ends with it.
    """

    def __init__(self, address: str | None, environment: Mapping[str, str]) -> None:
        self.address: str | None = None
        self.token: str | None = None
        self.nodes: list[dict[str, float]] = []
        self.error: str | None = None
        self.is_local = address is None
        self._monitor_config = MonitorConfig(ray_address=address)
        self._environment = environment
        self._monitor: ChildProcess | None = None
        self._reconnect_time = 0.0

    def poll(self) -> None:
        """Start the monitor if necessary, and apply its messages."""
        if self._monitor is None:
            if time.monotonic() < self._reconnect_time:
                return
            self._monitor = ChildProcess(_MONITOR_MODULE, self._environment, subprocess.DEVNULL)
            self._monitor.send_message(self._monitor_config)
        has_exited = self._monitor.poll() is not None  # first, so that no last message is missed
        for message in self._monitor.read_messages():
            if isinstance(message, ClusterReport):
                self._apply_report(message)
            elif isinstance(message, ConnectionFailed):
                self._mark_disconnected(message.error)
        if has_exited:
            self._mark_disconnected(self.error or CONNECTION_LOST_ERROR)
            self._monitor.close()
            self._monitor = None
            self._reconnect_time = time.monotonic() + _RECONNECT_DELAY_SECONDS

    def request_resources(self, demand: ResourceDemand) -> None:
        """Pass the total demand of all runs to Ray's autoscaler."""
        if self._monitor and self.address:
            self._monitor.send_message(demand)

    def close(self) -> None:
        """Terminate the monitor, and wait until it exits."""
        if self._monitor:
            self._monitor.terminate()
            while self._monitor.poll() is None:
                time.sleep(_EXIT_POLL_SECONDS)

    def _apply_report(self, report: ClusterReport) -> None:
        if self.address is None or len(report.nodes) != len(self.nodes):
            logger.info("cluster changed", extra={"nodes": len(report.nodes)})
        self.address = report.address
        self.token = report.token
        self.nodes = report.nodes
        self.error = None

    def _mark_disconnected(self, error: str) -> None:
        if error != self.error:
            logger.warning("cluster unavailable", extra={"error": error})
        self.address = None
        self.nodes = []
        self.error = error

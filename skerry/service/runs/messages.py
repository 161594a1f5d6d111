"""The messages between the service and its child processes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

# From the service to a coordinator: its config, and then each new worker quota as an int.


@dataclass(frozen=True)
class CoordinatorConfig:
    """The run that a coordinator executes.

    Attributes:
        files_path: Directory of the uploaded files.
        spec_path: Path of the spec, relative to `files_path`.
        options: Keywords that override the spec's keys.
        elapsed_seconds: Running time of the run's earlier starts.
        ray_token: Authentication token, if the service started Ray itself.
        max_workers: Initial worker quota.
        planned_workers: The quota that the run would have now, if it requested all it can.
    """

    files_path: Path
    spec_path: Path
    store_path: Path
    options: Mapping[str, object]
    elapsed_seconds: float
    ray_address: str
    ray_token: str | None
    max_workers: int
    planned_workers: int


# From a coordinator to the service.


@dataclass(frozen=True)
class WorkersRequested:
    count: int


@dataclass(frozen=True)
class WarningLogged:
    text: str


@dataclass(frozen=True)
class RunEnded:
    """The last message. A run is "interrupted" by a signal, or by the loss of its cluster."""

    outcome: Literal["finished", "failed", "interrupted"]
    error: str | None = None


# From the service to the cluster monitor: its config, and then each new `ResourceDemand`.


@dataclass(frozen=True)
class MonitorConfig:
    """The cluster to join. If `ray_address` is None, the monitor starts a local one."""

    ray_address: str | None


ResourceDemand = list[tuple[dict[str, float], int]]
"""Pairs of one worker's resources, under Ray's names, and the number of such workers."""


# From the cluster monitor to the service.


@dataclass(frozen=True)
class ClusterReport:
    """The address and token of the cluster, and the total resources of each live node."""

    address: str | None
    token: str | None
    nodes: list[dict[str, float]]


@dataclass(frozen=True)
class ConnectionFailed:
    error: str


CONNECTION_LOST_ERROR = "the connection to Ray was lost"

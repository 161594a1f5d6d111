"""The Ray actor that joins the connections of one node's workers into one, to the pool.

It listens on loopback only, and never unpickles a task or a reply.
"""

import contextlib
import math
import pickle
import time

from skerry.workers.pools.ray.connections import (
    LOOPBACK_HOST,
    ConnectionEvent,
    ConnectionInfo,
    ConnectionServer,
)

DELAY_FRACTION = 0.06
"""The part of its task's duration for which a reply may wait for others to share its message."""
MAX_DELAY_SECONDS = 0.06
MIN_DELAY_SECONDS = 0.001
"""The resolution of a selector's timeout."""
WORKERS_PER_WAITING_REPLY = 16
"""Replies are sent once there are two, and one for this many workers of the node. For the same idle
time, a limit on their count gives larger messages than a limit on the delay alone."""

Request = tuple[str, bytes | None, bytes | None]
"""A worker, its task and the task's prefix. Without a task, the worker is to be registered. A
prefix of None repeats the last one that was not empty."""
Report = tuple[str, bytes | ConnectionEvent | ConnectionInfo]
"""A worker, and its reply, the change of its connection, or the result of its registration."""

_POOL = "pool"
_IDLE_POLL_SECONDS = 60.0


class ReportBuffer:
    """The reports for the pool's next message, and the time by which it must be sent."""

    def __init__(self) -> None:
        self.deadline = math.inf
        self._reports: list[Report] = []
        self._start_times: dict[str, float] = {}

    def on_task_started(self, worker: str, now: float) -> None:
        self._start_times[worker] = now

    def add_report(self, report: Report, now: float) -> None:
        self._reports.append(report)
        delay = DELAY_FRACTION * (now - self._start_times.pop(report[0], now))
        count, busy_count = len(self._reports), len(self._start_times)
        is_full = count >= max((count + busy_count) / WORKERS_PER_WAITING_REPLY, 2)
        is_urgent = delay < MIN_DELAY_SECONDS or not isinstance(report[1], bytes)
        can_wait = busy_count and not (is_full or is_urgent)
        self.deadline = min(self.deadline, now + min(delay, MAX_DELAY_SECONDS) if can_wait else now)

    def take_message(self) -> bytes:
        reports, self._reports, self.deadline = self._reports, [], math.inf
        return pickle.dumps(reports, pickle.HIGHEST_PROTOCOL)


class Relay:
    """Forwards each message of `Request`s from the pool, and returns messages of `Report`s."""

    def __init__(self) -> None:
        self._buffer = ReportBuffer()
        self._prefix = b""

    def serve_connection(self, name: str, info: ConnectionInfo) -> None:
        """Forward messages until the connection to the pool ends, and then close the workers'."""
        buffer = self._buffer
        with contextlib.closing(ConnectionServer(LOOPBACK_HOST)) as server:
            server.connect_to_server(_POOL, info)
            while True:
                timeout = min(buffer.deadline - time.monotonic(), _IDLE_POLL_SECONDS)
                for source, event in server.poll(max(timeout, 0)):
                    if source != _POOL:
                        buffer.add_report((source, event), time.monotonic())
                    elif isinstance(event, bytes):
                        self._forward_requests(server, pickle.loads(event))
                    else:
                        return
                if time.monotonic() >= buffer.deadline:
                    server.send_message(_POOL, buffer.take_message())

    def _forward_requests(self, server: ConnectionServer, requests: list[Request]) -> None:
        now = time.monotonic()
        for worker, task, prefix in requests:
            self._prefix = prefix or self._prefix
            if task is None:
                self._buffer.add_report((worker, server.register_worker(worker)), now)
            elif server.is_connected(worker):  # otherwise, its disconnection is reported
                server.send_message(worker, (self._prefix if prefix is None else prefix) + task)
                self._buffer.on_task_started(worker, now)

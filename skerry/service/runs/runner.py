"""The child process that coordinates one run. No other part of the service executes user code.

It reports the number of workers that it requests, its warnings, and how the run ended.
"""

import logging
import os
from pathlib import Path
from typing import TextIO

from skerry.service.runs.child_process import ParentChannel
from skerry.service.runs.messages import (
    CoordinatorConfig,
    RunEnded,
    WarningLogged,
    WorkersRequested,
)
from skerry.shared.errors import SkerryError, WorkerError, format_user_traceback

_MIN_TIME_LIMIT_SECONDS = 1e-6
"""The limit of a run that has no time left, because `seconds` must be positive."""

_Channel = ParentChannel[CoordinatorConfig, int]


class _WarningForwarder(logging.StreamHandler[TextIO]):
    """Writes each log record to standard error, and also sends it to the service."""

    def __init__(self, channel: _Channel) -> None:
        super().__init__()
        self._channel = channel

    def emit(self, record: logging.LogRecord) -> None:
        super().emit(record)
        self._channel.send_message(WarningLogged(text=record.getMessage()))


def main() -> None:
    channel: _Channel = ParentChannel()
    logging.getLogger("skerry").addHandler(_WarningForwarder(channel))
    try:
        _execute_run(channel)
    except KeyboardInterrupt:
        message = RunEnded(outcome="interrupted")
    except (Exception, SystemExit) as error:
        text = str(error) if isinstance(error, SkerryError) else format_user_traceback(error)
        if isinstance(error, WorkerError) and not _is_reachable(channel.config.ray_address):
            message = RunEnded(outcome="interrupted", error=text)
        else:
            message = RunEnded(outcome="failed", error=text)
    else:
        message = RunEnded(outcome="finished")
    channel.send_message(message)


def _execute_run(channel: _Channel) -> None:
    # These imports are slow. Here, a SIGTERM during them is reported as an interruption, and the
    # listener is watching for the service's exit before the slowest ones start.
    from skerry.workers.pools.ray.autoscaling import WorkerQuota

    def request_workers(count: int) -> None:
        channel.send_message(WorkersRequested(count=count))

    def update_quota(max_workers: int) -> None:
        worker_quota.max_worker_count = max_workers

    config = channel.config
    worker_quota = WorkerQuota(
        config.max_workers, request_workers, config.ray_token, config.planned_workers
    )
    channel.start_listener(update_quota)

    from skerry.api.optimize import evolve
    from skerry.api.spec import apply_overrides, read_spec, read_spec_text

    os.chdir((config.files_path / config.spec_path).parent)
    spec_path = Path(config.spec_path.name)
    arguments = apply_overrides(read_spec(spec_path, read_spec_text(spec_path)), config.options)
    arguments |= {
        "store": config.store_path,
        "files": [config.files_path],
        "progress": False,
        "address": None,
    }
    time_limit = arguments.get("seconds")
    if isinstance(time_limit, int | float) and time_limit > 0:
        arguments["seconds"] = max(time_limit - config.elapsed_seconds, _MIN_TIME_LIMIT_SECONDS)
    if arguments.get("workers") != 0:
        from skerry.workers.pools.ray.session import RaySession

        # The Ray pool reuses the current session, and so observes its worker quota.
        RaySession.current = RaySession(config.ray_address, worker_quota)
        arguments["address"] = config.ray_address
    evolve(**arguments)


def _is_reachable(ray_address: str) -> bool:
    from skerry.workers.pools.ray.driver_connection import check_reachable  # slow, as above

    try:
        check_reachable(ray_address)
    except WorkerError:
        return False
    return True


if __name__ == "__main__":
    main()

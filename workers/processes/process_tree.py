"""Finding and killing a process's descendants and its session."""

import contextlib
import os
from collections.abc import Iterable

import psutil

from skerry.shared.operating_system import find_session_id, reap_child


def is_process_running(pid: int) -> bool:
    """Return whether the process exists and is not a zombie."""
    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True


def kill_processes(processes: Iterable[psutil.Process]) -> None:
    """Kill each process, ignoring those that have exited or may not be signaled."""
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def kill_and_reap_descendants() -> None:
    """Kill this process's descendants, and return when all of them have been reaped.

    In a subreaper, this includes orphans that have started their own session.
    """
    with contextlib.suppress(ChildProcessError):  # raised when no child remains
        while True:
            reap_child(blocks=False)  # skips the scan of all processes if there is no child
            kill_processes(psutil.Process().children(recursive=True))
            reap_child(blocks=True)


def kill_descendants_and_session() -> None:
    """Kill this session leader's descendants and the orphans in its session."""
    kill_process_tree(os.getpid())


def kill_process_tree(leader_pid: int) -> None:
    """Kill a session leader, its descendants and the orphans in its session, except this process.

    Nothing is reaped, so other threads may still wait for their own children.
    """
    spared_pids = {os.getpid()}
    while processes := _find_process_tree(leader_pid, spared_pids):
        for process in processes:
            try:
                process.kill()
            except psutil.Error:  # it has exited, or may not be signaled
                spared_pids.add(process.pid)


def _find_process_tree(leader_pid: int, spared_pids: set[int]) -> list[psutil.Process]:
    pids = {pid for pid in psutil.pids() if pid and find_session_id(pid) == leader_pid}
    with contextlib.suppress(psutil.Error):
        leader = psutil.Process(leader_pid)
        pids.update(process.pid for process in [leader, *leader.children(recursive=True)])
    processes = []
    for pid in filter(is_process_running, pids - spared_pids):
        with contextlib.suppress(psutil.Error):
            processes.append(psutil.Process(pid))
    return processes

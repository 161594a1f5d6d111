"""Parent-death detection, process-tree killing and exit codes."""

import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from skerry.shared.operating_system import kill_process_group
from skerry.workers.processes.exit_codes import describe_exit_code
from skerry.workers.processes.parent_death import wait_while_parent_alive
from skerry.workers.processes.process_tree import is_process_running


def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("exit_code", "expected"),
    [(3, "exited with status 3"), (-signal.SIGKILL, "was killed by signal 9 (Killed)")],
)
def test_describe_exit_code_names_status_or_signal(exit_code, expected):
    assert describe_exit_code(exit_code) == expected


def test_wait_while_parent_alive_returns_readable_channels():
    reader, writer = socket.socketpair()
    with reader, writer:
        writer.send(b"x")
        assert wait_while_parent_alive([reader, writer], os.getpid()) == [reader]


def test_wait_while_parent_alive_detects_unreaped_parent_despite_open_channel():
    reader, writer = socket.socketpair()
    with reader, writer, subprocess.Popen(["sleep", "0.1"]) as parent:
        assert wait_while_parent_alive([reader], parent.pid) == []


def test_kill_process_group_kills_background_processes():
    command = ["sh", "-c", "sleep 60 & echo $!"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as leader:
        background_pid = int(leader.stdout.readline())
        assert is_process_running(background_pid)
        kill_process_group(leader.pid)
    wait_until(lambda: not is_process_running(background_pid))


def test_parent_death_signal_kills_orphan(run_script):
    source = """
        import os, time
        from skerry.shared.operating_system import die_with_parent
        reader, writer = os.pipe()
        if not (child_pid := os.fork()):
            die_with_parent()
            os.closerange(0, 3)
            os.write(writer, b"x")
            time.sleep(60)
            os._exit(0)
        os.read(reader, 1)
        print(child_pid)
        """
    child_pid = int(run_script(source).stdout)
    wait_until(lambda: not is_process_running(child_pid))


def test_reaper_cleans_up_after_runner_process_dies(run_script):
    source = """
        import os
        from skerry.workers.processes.subprocess_runner import SubprocessRunner
        runner = SubprocessRunner(None, timeout=60)
        directory = runner.ensure_scratch_directory()
        (directory / "stdin").touch()
        runner.call(["sh", "-c", "setsid sleep 600 & echo $! > pid"], str(directory), "stdin")
        print((directory / "pid").read_text(), directory, flush=True)
        os._exit(0)
        """
    background_pid, directory = run_script(source).stdout.split(maxsplit=1)
    wait_until(lambda: not Path(directory.strip()).exists())
    assert not is_process_running(int(background_pid))

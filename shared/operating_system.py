"""Every call, constant and path that Linux, macOS or Windows lacks.

`tests/invariants/test_portability.py` rejects them in other modules. The functions of the last
section require `CAN_FORK`, and all others work on every system. Each subprocess imports this
module, so keep its imports light.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import socket

IS_WINDOWS = sys.platform == "win32"
IS_MACOS = sys.platform == "darwin"
CAN_FORK = sys.platform == "linux" and hasattr(os, "fork")
"""On macOS, system libraries crash in a child that was forked without an exec."""
HAS_TERMINATION_SIGNAL = not IS_WINDOWS
"""Whether a process can handle the request to terminate that another process sends."""
KILL_SIGNAL: int = getattr(signal, "SIGKILL", 9)

# Files.

HOME_VARIABLE = "USERPROFILE" if IS_WINDOWS else "HOME"
"""The environment variable by which Python expands "~"."""
SHORT_TEMP_DIRECTORY = None if IS_WINDOWS else "/tmp"
"""A directory for Unix sockets, whose paths have about 100 bytes. Windows needs none."""
SHARED_MEMORY_PREFIX = "/dev/shm/"

_POSIX_PREFIXES = (
    *("/proc/", "/sys/", "/dev/", "/etc/", "/run/", "/bin/", "/sbin/", "/lib/", "/lib64/"),
    *("/usr/bin/", "/usr/lib/", "/usr/share/", "/usr/local/bin/", "/usr/local/lib/"),
)
_MACOS_PREFIXES = ("/System/", "/Library/", "/private/etc/", "/opt/homebrew/")
_WINDOWS_PROGRAM_SUFFIXES = (".exe", ".com", ".bat", ".cmd")


def list_system_prefixes() -> tuple[str, ...]:
    """Return the directories of the operating system's own files, with a final separator."""
    if IS_WINDOWS:
        return os.environ.get("SYSTEMROOT", "C:\\Windows") + "\\System32\\", "\\\\.\\"
    return _POSIX_PREFIXES + (_MACOS_PREFIXES if IS_MACOS else ())


def is_executable(path: str) -> bool:
    """Return whether a file is a program. Windows grants the permission for every file."""
    if IS_WINDOWS:
        return path.lower().endswith(_WINDOWS_PROGRAM_SUFFIXES)
    return os.access(path, os.X_OK)


def make_relative_path(path: str | os.PathLike[str], start: str | os.PathLike[str] = ".") -> str:
    """Return `path` relative to `start`, or unchanged if they are on different Windows drives."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return os.fspath(path)


# The machine.


def count_permitted_cores() -> int:
    """Return the cores in the affinity mask. Only Linux reports one."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def has_desktop() -> bool:
    """Return whether opening a browser shows a window, as opposed to occupying the terminal."""
    names = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    return IS_WINDOWS or IS_MACOS or any(name in os.environ for name in names)


def enable_keepalive(connection: "socket.socket", idle_seconds: int) -> None:
    """Send TCP keepalive probes after `idle_seconds` without traffic."""
    import socket

    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if option := getattr(socket, "TCP_KEEPALIVE" if IS_MACOS else "TCP_KEEPIDLE", None):
        with contextlib.suppress(OSError):  # not every version of Windows has the option
            connection.setsockopt(socket.IPPROTO_TCP, option, idle_seconds)


# Processes.

_JOB_EXTENDED_LIMIT_CLASS = 9
_JOB_EXTENDED_LIMIT_WORD_COUNT = 36
_JOB_LIMIT_FLAGS_INDEX = 4
"""The size of a 64-bit JOBOBJECT_EXTENDED_LIMIT_INFORMATION, and its LimitFlags, in DWORDs."""
_JOB_LIMIT_KILL_ON_CLOSE = 0x2000


def format_command_line(*arguments: str | os.PathLike[str]) -> str:
    """Join and quote `arguments` for this system's shell."""
    import shlex
    import subprocess

    join = subprocess.list2cmdline if IS_WINDOWS else shlex.join
    return join([os.fspath(argument) for argument in arguments])


def get_session_options(inherited_socket: "socket.socket") -> dict[str, Any]:
    """Return the `Popen` keywords for a child that inherits a socket and receives no Ctrl-C."""
    if not IS_WINDOWS:
        return {"pass_fds": [inherited_socket.fileno()], "start_new_session": True}
    import subprocess

    inherited_socket.set_inheritable(True)
    attributes = {"handle_list": [inherited_socket.fileno()]}
    startup_info = vars(subprocess)["STARTUPINFO"](lpAttributeList=attributes)
    return get_process_group_options() | {"startupinfo": startup_info}


def open_inherited_socket(descriptor: int) -> "socket.socket":
    """Return the socket of `get_session_options`, which this process's children do not inherit."""
    import socket

    if IS_WINDOWS:  # duplicating the handle registers it with this process's Winsock
        channel = socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM)
        with contextlib.suppress(OSError):
            socket.close(descriptor)
    else:
        channel = socket.socket(fileno=descriptor)
    channel.set_inheritable(False)
    return channel


def get_process_group_options() -> dict[str, Any]:
    """Return the `Popen` keywords for a child that leads a new process group."""
    if not IS_WINDOWS:
        return {"process_group": 0}
    import subprocess

    return {"creationflags": vars(subprocess)["CREATE_NEW_PROCESS_GROUP"]}


def find_session_id(pid: int) -> int | None:
    """Return the pid of a process's session leader, or None if that is unknown, as on Windows."""
    with contextlib.suppress(OSError):
        if hasattr(os, "getsid"):
            return int(os.getsid(pid))
    return None


def kill_process_group(leader_pid: int) -> None:
    """Kill the remaining members of a process group. On Windows, kill only its leader."""
    with contextlib.suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(leader_pid, KILL_SIGNAL)
        else:
            os.kill(leader_pid, KILL_SIGNAL)


def kill_descendants_on_exit() -> None:
    """On Windows, have the system kill this process's descendants, however it ends.

    This takes the place of a session, by which orphans are found on the other systems.
    """
    import ctypes

    if not hasattr(ctypes, "WinDLL"):
        return
    kernel = ctypes.WinDLL("kernel32")
    kernel.CreateJobObjectW.restype = kernel.GetCurrentProcess.restype = ctypes.c_void_p
    job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))  # closed when this process ends
    limits = (ctypes.c_uint32 * _JOB_EXTENDED_LIMIT_WORD_COUNT)()
    limits[_JOB_LIMIT_FLAGS_INDEX] = _JOB_LIMIT_KILL_ON_CLOSE
    kernel.SetInformationJobObject(job, _JOB_EXTENDED_LIMIT_CLASS, limits, ctypes.sizeof(limits))
    kernel.AssignProcessToJobObject(job, ctypes.c_void_p(kernel.GetCurrentProcess()))


def signal_main_thread(signal_number: int) -> None:
    """Run a signal's handler in the main thread. On Windows, a blocking call delays it."""
    import threading

    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident or 0, signal_number)
    else:
        signal.raise_signal(signal_number)


# Forked children. These functions require `CAN_FORK`.

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def fork_process() -> int:
    """Return 0 in the child, and the child's pid in the parent."""
    return os.fork()


def start_session() -> None:
    os.setsid()


def start_process_group() -> None:
    os.setpgid(0, 0)


def die_with_parent() -> None:
    """Have the kernel kill this process when its parent thread exits."""
    _call_prctl(_PR_SET_PDEATHSIG, KILL_SIGNAL)


def become_subreaper() -> None:
    """Have the kernel reparent orphaned descendants to this process instead of to init."""
    _call_prctl(_PR_SET_CHILD_SUBREAPER, 1)


def reap_child(pid: int = -1, *, blocks: bool) -> tuple[int, int]:
    """Reap the child `pid`, by default any, and return its pid and its exit code.

    The pid is 0 if no child has exited. The exit code -N means death by signal N.

    Raises:
        ChildProcessError: There is no such child.
    """
    pid, wait_status = os.waitpid(pid, 0 if blocks else os.WNOHANG)
    return pid, os.waitstatus_to_exitcode(wait_status)


def set_child_exit_handler(handler: Callable[..., None] | signal.Handlers) -> None:
    signal.signal(signal.SIGCHLD, handler)


def set_signals_blocked(signal_numbers: Iterable[int], is_blocked: bool) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK if is_blocked else signal.SIG_UNBLOCK, signal_numbers)


def send_descriptor(channel: "socket.socket", request: bytes, descriptor: int) -> None:
    import socket

    socket.send_fds(channel, [request], [descriptor])


def receive_descriptor(channel: "socket.socket") -> tuple[bytes, int | None]:
    """Return a request of one byte, and the file descriptor that was sent with it, if any."""
    import socket

    request, descriptors, _, _ = socket.recv_fds(channel, 1, maxfds=1)
    return request, descriptors[0] if descriptors else None


def _call_prctl(option: int, value: int) -> None:
    import ctypes

    ctypes.CDLL(None).prctl(option, value, 0, 0, 0)

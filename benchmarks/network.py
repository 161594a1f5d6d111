"""A multi-node Ray cluster on one machine, built from Linux network, PID and mount namespaces.

Only a script under `run_isolated` may start the head and the nodes. Its network has no route to
the outside, and every process that it starts ends with it. Ray's cloud metadata probes and usage
reports are disabled as well.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

# 192.0.2.0/24 is reserved for documentation (RFC 5737). No host has the gateway's address.
HEAD_HOST = "192.0.2.1"
GATEWAY = "192.0.2.254"
ADDRESS = f"{HEAD_HOST}:6379"

_UNSHARE = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
_UNSHARE_AS_ROOT = [*_UNSHARE, "--map-root-user"]


def supports_namespaces() -> bool:
    """Return whether this machine permits the namespaces and the bridge that the cluster needs."""
    command = [*_UNSHARE_AS_ROOT, "ip", "link", "add", "lan", "type", "bridge"]
    return subprocess.run(command, capture_output=True).returncode == 0


def run_isolated(*arguments: str) -> dict:
    """Run Python with `arguments` in new namespaces, and parse its last output line as JSON."""
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = os.environ | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        }
        # The shell remains PID 1 of the namespace, where it reaps orphaned processes.
        command = [*_UNSHARE_AS_ROOT, "sh", "-c", '"$@"; exit', "sh", sys.executable, *arguments]
        repository_root = Path(__file__).parent.parent
        output = subprocess.check_output(command, cwd=repository_root, env=environment)
        return json.loads(output.splitlines()[-1])


def wait_until(condition: Callable[[], bool], timeout: float = 150) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() >= deadline:
            raise TimeoutError(f"condition is still false after timeout={timeout} s")
        time.sleep(0.2)


def write_project(files: dict[str, str]) -> Path:
    """Write `files` to a directory that only the head has, and return it."""
    directory = Path.home() / "project"
    for name, text in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return directory


def start_network() -> None:
    """Create the bridge `lan`, which connects the head to the nodes."""
    _run_shell(f"""
        ip link set lo up
        ip link add lan type bridge
        ip link set lan address 02:00:00:00:00:01 up
        ip address add {HEAD_HOST}/24 dev lan
        ip route add default via {GATEWAY}
        """)


def start_head(has_dashboard: bool = False, **system_config: object) -> None:
    """Start the network and a Ray head with no CPUs, so that all tasks run on other nodes."""
    start_network()
    command = [
        *_build_ray_start_command(HEAD_HOST, cpu_count=0),
        "--head",
        f"--include-dashboard={has_dashboard}",
        f"--system-config={json.dumps(system_config)}",
    ]
    subprocess.Popen(command, stdout=subprocess.DEVNULL)
    wait_until(Path(os.environ["RAY_TMPDIR"], "ray", "ray_current_cluster").exists)


class Node:
    """A cluster node. An empty file system hides the home directory and the user's files in it.

    Args:
        number: Positive node number, which determines the IP address.
        cpu_count: CPUs that the node offers to Ray.
        command: Command to run instead of `ray start`.
    """

    def __init__(self, number: int, cpu_count: int = 1, command: list[str] | None = None):
        self.host = f"192.0.2.{number + 1}"
        self._interface = f"veth{number}"
        if command is None:
            command = [*_build_ray_start_command(self.host, cpu_count), f"--address={ADDRESS}"]
        # Handshake: the script prints a line once its namespaces exist, then waits for a line
        # that says that eth0 has been created in them.
        script = f"""
            mount -t tmpfs disk "$HOME"
            cd /
            echo '{{}}' >"$HOME/ray_bootstrap_config.yaml"
            echo
            read interface_ready
            ip link set lo up
            ip address add {self.host}/24 dev eth0
            ip link set eth0 up
            ip route add default via {GATEWAY}
            "$@" >/dev/null 2>&1; exit
            """
        self._process = subprocess.Popen(
            [*_UNSHARE, "sh", "-ec", script, "sh", *command],
            env=os.environ | {"NODE": self.host},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._process.stdin and self._process.stdout
        self._process.stdout.readline()
        _run_shell(f"""
            ip link add {self._interface} type veth peer name eth0 netns {self._process.pid}
            ip link set {self._interface} master lan up
            """)
        self._process.stdin.write(b"\n")
        self._process.stdin.close()

    @property
    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def wait(self, timeout: float) -> int:
        return self._process.wait(timeout)

    def kill(self) -> None:
        self._process.kill()

    def disconnect(self) -> None:
        """Drop the node's packets silently. Its link stays up, so it receives no notification."""
        _run_shell(f"ip link set {self._interface} nomaster")

    def reconnect(self) -> None:
        _run_shell(f"ip link set {self._interface} master lan")


def _build_ray_start_command(host: str, cpu_count: int) -> list[str]:
    return [
        "ray",
        "start",
        "--block",
        "--disable-usage-stats",
        "--object-store-memory=100000000",
        '--resources={"TPU": 0}',  # Otherwise Ray queries a metadata address for the TPU count.
        f"--node-ip-address={host}",
        f"--num-cpus={cpu_count}",
    ]


def _run_shell(script: str) -> None:
    subprocess.run(["sh", "-ec", script], check=True)

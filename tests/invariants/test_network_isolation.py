"""A Ray that skerry starts uses only loopback, and leaves no process or file behind."""

import ipaddress
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

# Every Python process loads this. It logs and blocks each attempt to reach another host.
AUDIT_HOOK = """
import sys

def block_remote_access(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in ("127.0.0.1", "::1", "localhost"):
        with open({log!r}, "a") as log:
            print(event, host, file=log)
        raise OSError("not local")

sys.addaudithook(block_remote_access)
with open({log!r}, "a") as log:
    print("hook installed", file=log)
"""
RUN_SCRIPT = """
import json, os, signal, subprocess, sys, time
{preamble}
import psutil
import skerry as sk

def get_process_state():
    return dict(os.environ), list(sys.argv), os.getcwd(), signal.getsignal(signal.SIGTERM)

sk.maximize(sum, sk.Bits(8), generations=1, workers=0)  # its imports set variables too
initial_state = get_process_state()
expected = ({{"OMP_NUM_THREADS": "1"}} | initial_state[0], *initial_state[1:3])
has_expected_state = lambda x: get_process_state()[:3] == expected
result = sk.maximize(has_expected_state, sk.Bits(8), generations=1, workers=2)
assert result.history[0].worst == 1, "the fitness function has another environment"
assert get_process_state() == initial_state
from skerry.workers.pools.ray.session import RaySession
address = RaySession.current.local_cluster.wait_for_address(0)
query = f"import ray; ray._raylet.GcsClient({{address!r}}).get_all_node_info(timeout=30)"
without_token = {{"RAY_AUTH_MODE": "disabled", "PYTHONPATH": os.environ["PYTHONPATH"]}}
client = subprocess.run([sys.executable, "-c", query], env=without_token, capture_output=True)
assert client.returncode and b"InvalidAuthToken" in client.stderr, client
time.sleep(1)  # Ray's agents start after the workers
processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
processes = [process for process in processes if process.status() != "zombie"]
sockets = [socket for process in processes for socket in process.net_connections()]
pids = [process.pid for process in processes]
print(json.dumps([pids, [socket.laddr.ip for socket in sockets]]))
"""
# A network namespace with an unconnected interface and default route, which Ray would select.
NAMESPACE_PREFIX = [
    *("unshare", "--map-root-user", "--net", "sh", "-c"),
    "ip link set lo up && ip link add out type veth && ip link set out up && "
    'ip address add 192.0.2.2/24 dev out && ip route add default via 192.0.2.1 && exec "$@"',
    "sh",
]
STRACE_PREFIX = [
    *("strace", "--follow-forks", "--seccomp-bpf", "--decode-fds=path"),
    *("-e", "trace=bind,listen,connect,sendto,sendmsg,sendmmsg"),
]
# Settings for another cluster. Each would open, redirect or break a local Ray that inherited it.
CLUSTER_VARIABLES = {
    "RAY_AUTH_MODE": "disabled",
    "RAY_AUTH_TOKEN_PATH": "/nonexistent",
    "RAY_ENABLE_K8S_TOKEN_AUTH": "true",
    "RAY_ADDRESS": "127.0.0.1:1",
    "RAY_REDIS_ADDRESS": "127.0.0.1:1",
    "RAY_USE_TLS": "1",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
    "RAY_USAGE_STATS_ENABLED": "1",
    "RAY_OVERRIDE_RESOURCES": '{"TPU": 4}',
    "RAY_RUNTIME_ENV_HOOK": "missing.hook",
}


def is_usable(prefix):
    return shutil.which(prefix[0]) and not subprocess.run([*prefix, "true"]).returncode


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def parse_traced_addresses(trace):
    """Return the IP addresses in the output of strace, except for searches for a free port.

    Ray 2.52 and 2.53 find one by binding a socket to every interface and closing it at once.
    """
    listening_sockets = set(re.findall(r"listen\(\d+<(.+?)>", trace))
    addresses = []
    for line in trace.splitlines():
        bind = re.search(r'bind\(\d+<(.+?)>.*inet_addr\("0\.0\.0\.0"', line)
        if not bind or bind[1] in listening_sockets:
            addresses += re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', line)
    return addresses


def find_live_processes(pids):
    processes = psutil.process_iter(["status"])
    return [
        process
        for process in processes
        if process.pid in pids and process.info["status"] != "zombie"
    ]


@pytest.mark.parametrize(("preamble", "variables"), [("", {}), ("import ray", CLUSTER_VARIABLES)])
def test_local_ray_uses_only_loopback(preamble, variables, run_script, write_file, tmp_path):
    log, trace, home = tmp_path / "log", tmp_path / "trace", tmp_path / "home"
    home.mkdir()
    hook_path = write_file("hook/sitecustomize.py", AUDIT_HOOK.format(log=str(log)))
    env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    import_path = os.pathsep.join(filter(None, [str(hook_path.parent), env.get("PYTHONPATH")]))
    env |= {"HOME": str(home), "PYTHONPATH": import_path} | variables
    # The audit hook cannot see Ray's C++; strace can.
    strace_prefix = [*STRACE_PREFIX, "-o", trace]
    prefix = [
        part for tool in (NAMESPACE_PREFIX, strace_prefix) if is_usable(tool) for part in tool
    ]

    pids, addresses = json.loads(
        run_script(RUN_SCRIPT.format(preamble=preamble), prefix, env).stdout
    )

    assert len(addresses) > 5
    assert [address for address in addresses if not is_loopback(address)] == []
    assert log.read_text().count("hook installed") > 4
    assert set(log.read_text().splitlines()) == {"hook installed"}
    if "strace" in prefix:
        traced_addresses = parse_traced_addresses(trace.read_text())
        assert len(traced_addresses) > 5
        assert [address for address in traced_addresses if not is_loopback(address)] == []
    assert list(home.iterdir()) == []
    assert find_live_processes(pids) == []


@pytest.mark.parametrize(("call", "expected"), [("close()", []), ("listen()", ["0.0.0.0"])])
def test_trace_shows_wildcard_address_only_of_listening_socket(call, expected, tmp_path):
    prefix = [*NAMESPACE_PREFIX, *STRACE_PREFIX, "-o", tmp_path / "trace"]
    if not is_usable(prefix):
        pytest.skip("needs strace and a network namespace")
    script = f"import socket; server = socket.socket(); server.bind(('', 0)); server.{call}"
    subprocess.run([*prefix, sys.executable, "-S", "-c", script], check=True)
    assert parse_traced_addresses((tmp_path / "trace").read_text()) == expected


def test_isolation_check_finds_descendant_that_listens_on_every_interface(run_script):
    if not is_usable(NAMESPACE_PREFIX):
        pytest.skip("needs a network namespace")
    script = """
    import socket, subprocess
    from skerry.workers.pools.ray.isolation_check import find_isolation_fault
    with socket.create_server(("", 0)) as server:
        child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=[server.fileno()])
    print(find_isolation_fault("127.0.0.1:1", "/a/b", "token"))
    """
    assert run_script(script, NAMESPACE_PREFIX).stdout == "it listens on 0.0.0.0\n"


def test_local_ray_exits_when_the_run_is_killed(write_file):
    script = """
    import time, skerry as sk
    def callback(result):
        print("running", flush=True)
        time.sleep(600)
    sk.maximize(sum, sk.Bits(8), workers=1, callback=callback)
    """
    with subprocess.Popen(
        [sys.executable, write_file("run.py", script)], stdout=subprocess.PIPE
    ) as run:
        assert run.stdout.readline() == b"running\n"
        pids = [child.pid for child in psutil.Process(run.pid).children(recursive=True)]
        run.send_signal(signal.SIGKILL)
    assert len(pids) > 3
    deadline = time.monotonic() + 20
    while find_live_processes(pids) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert find_live_processes(pids) == []


def test_small_run_does_not_import_ray(run_script):
    script = """
    import sys, skerry as sk
    sk.maximize(sum, sk.Bits(8), islands=2, generations=5)
    print("ray" in sys.modules)
    """
    assert run_script(script).stdout == "False\n"

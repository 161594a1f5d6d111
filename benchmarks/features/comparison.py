"""Each feature through Python, the command line and the service, on a small and a large input.

Every interface has its default `workers`. Python's libraries are already imported, and each of its
steps follows an untimed call at the small size. `--rows` selects by labels such as "grid large
service", for example with `--rows 'grid|subset'` or `--rows 'large (python|command)'`.

A row includes the compilation of kernels that are not cached yet. The machine must be idle, because
a run treats a delayed evaluation as an expensive one.
"""

import contextlib
import functools
import os
import re
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator

import skerry as sk
from benchmarks.features.cases import CASES, Step
from benchmarks.features.usage import Usage, measure_usage
from benchmarks.report import Measurement
from benchmarks.service import start_service

INTERFACES = ("python", "command", "service")


def run_benchmark(arguments: Namespace) -> Iterator[Measurement]:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with contextlib.ExitStack() as stack:

        @functools.cache
        def get_client():
            client = stack.enter_context(start_service())
            with _prepare_case("grid", 0) as [step]:  # waits until the service has started Ray
                step.service(client)
            return client

        for feature in CASES:
            for size_index, size in enumerate(["small", "large"]):
                label = f"{feature} {size}"
                names = [
                    name for name in INTERFACES if re.search(arguments.rows, f"{label} {name}")
                ]
                if names:
                    yield from _measure_case(feature, size_index, label, names, get_client)


@contextlib.contextmanager
def _prepare_case(feature: str, size_index: int) -> Iterator[list[Step]]:
    prepare, *sizes = CASES[feature]
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        yield prepare(*sizes[size_index])


@functools.cache
def _warm_up(feature: str) -> None:
    with _prepare_case(feature, 0) as steps:
        _measure_steps(steps, "python", None)


def _measure_case(
    feature: str, size_index: int, label: str, interfaces: list[str], get_client: Callable
) -> Iterator[Measurement]:
    if "python" in interfaces:
        _warm_up(feature)
    with _prepare_case(feature, size_index) as steps:
        # The service is first, or its upload would warn of the project's bytecode.
        usages = {name: _measure_steps(steps, name, get_client) for name in reversed(interfaces)}
    for step in steps:
        row = {name: usages[name].get(step.name) for name in interfaces}
        if any(row.values()):
            yield Measurement(
                f"{label}, {step.name}: slowest interface",
                max(usage.seconds for usage in row.values() if usage),
                unit="s",
                detail="; ".join(f"{name} {usage or 'not offered'}" for name, usage in row.items()),
            )


def _measure_steps(
    steps: list[Step], interface: str, get_client: Callable | None
) -> dict[str, Usage]:
    """Return the usage of each step that `interface` offers, by name."""
    actions = {step.name: getattr(step, interface) for step in steps if getattr(step, interface)}
    subject = get_client() if actions and interface == "service" else None
    usages = {}
    for name, action in actions.items():
        with measure_usage(includes_running_children=interface == "service") as usages[name]:
            value = _run_command(action) if interface == "command" else action(subject)
        if name == steps[0].name:
            subject = value
    sk.stop_workers()
    return usages


def _run_command(arguments: str) -> None:
    command = [sys.executable, "-m", "skerry", *arguments.split()]
    process = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if process.returncode:
        raise RuntimeError(
            f"skerry {arguments}: exit status {process.returncode}\n{process.stderr}"
        )

"""The resources that one evaluation needs, and the number of workers that fit on a cluster."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated

from pydantic import BeforeValidator

from skerry.shared.errors import InputError, WorkerError
from skerry.shared.validation import (
    NonNegativeFloat,
    PositiveFloat,
    report_expected,
    validated_dataclass,
)
from skerry.workers.pools.memory import count_workers_in_memory

NodeResources = Sequence[Mapping[str, float]]
"""For each node, its total amount of each resource, under Ray's names."""

RESOURCE_UNIT_SCALE = 10_000
"""Ray counts a resource in fixed point, with this many units to 1."""

_RAY_RESOURCE_NAMES = {"cpus": "CPU", "gpus": "GPU", "memory": "memory"}
_SIZE_PREFIXES = "KMGT"
_SIZE_PATTERN = re.compile(rf"(?P<number>[\d.]+) ?(?P<prefix>[{_SIZE_PREFIXES}])(?P<binary>I?)B?")


def convert_to_units(amount: float) -> int:
    return int(amount * RESOURCE_UNIT_SCALE)  # Ray truncates too


def _parse_memory_size(size: object) -> object:
    """Convert a string such as "4GB" or "512 MiB" to bytes. Return any other value unchanged."""
    match = _SIZE_PATTERN.fullmatch(size.upper()) if isinstance(size, str) else None
    if match is None:
        return size
    base = 1024 if match["binary"] else 1000
    exponent = 1 + _SIZE_PREFIXES.index(match["prefix"])
    return float(match["number"]) * base**exponent


@validated_dataclass
class Resources:
    """The resources that each evaluation needs, and that each worker therefore reserves.

    Attributes:
        cpus: CPU cores: a fraction of one, or an integer.
        gpus: GPUs: a fraction of one, or an integer. A fraction must fit on a single GPU.
        memory: Bytes, or a string such as "4GB" or "512MiB". 0 reserves none.

    Raises:
        InputError: An amount is out of range, or is above 1 and not an integer.
    """

    cpus: PositiveFloat = 1
    gpus: NonNegativeFloat = 0
    memory: Annotated[
        NonNegativeFloat,
        BeforeValidator(_parse_memory_size),
        report_expected('a number of bytes, or a size such as "4GB"'),
    ] = 0

    def __post_init__(self) -> None:
        for name, amount in (("cpus", self.cpus), ("gpus", self.gpus)):
            if amount > 1 and amount % 1:
                raise InputError(f"{name}: expected a fraction of 1 or an integer, got {amount}")
            if amount and not convert_to_units(amount):
                raise InputError(
                    f"{name}: expected at least {1 / RESOURCE_UNIT_SCALE}, got {amount}"
                )

    def to_ray_options(self) -> dict[str, float]:
        """Return the keyword arguments of `ray.remote` that reserve these resources."""
        options = {"num_cpus": self.cpus, "num_gpus": self.gpus}
        if self.memory:
            options["memory"] = math.ceil(self.memory)
        return options

    def to_ray_bundle(self) -> dict[str, float]:
        """Return the nonzero amounts, under the names that Ray's nodes use."""
        return {_RAY_RESOURCE_NAMES[name]: amount for name, amount in self._amounts.items()}

    def compute_worker_capacity(self, nodes: NodeResources) -> int:
        """Return how many workers can reserve these resources on `nodes`."""
        return _sum_node_capacities(self._compute_node_capacities(nodes).values())

    def count_auto_workers(self, nodes: NodeResources, job_bytes: int) -> int:
        """Return the worker capacity, limited to the processes that fit in the nodes' memory."""
        memory_bytes = sum(node["memory"] for node in nodes)
        return min(
            self.compute_worker_capacity(nodes), count_workers_in_memory(memory_bytes, job_bytes)
        )

    def resolve_worker_count(
        self, nodes: NodeResources, requested_count: int | None, allow_cpu_oversubscription: bool
    ) -> int:
        """Return `requested_count`, or the worker capacity if it is None.

        Args:
            allow_cpu_oversubscription: Whether `requested_count` workers may share CPUs.

        Raises:
            WorkerError: The workers do not fit on `nodes`. Ray would wait for them indefinitely.
        """
        capacities = self._compute_node_capacities(nodes)
        for name, node_capacities in capacities.items():
            if not any(node_capacities):
                max_amount = max(node.get(_RAY_RESOURCE_NAMES[name], 0) for node in nodes)
                raise WorkerError(
                    f"resources: an evaluation needs {name} = {self._amounts[name]:g}, and no "
                    f"node has more than {max_amount:g}"
                )
        if requested_count and allow_cpu_oversubscription:
            del capacities["cpus"]
            if not capacities:
                return requested_count
        capacity = _sum_node_capacities(capacities.values())
        if (requested_count or 1) > capacity:
            raise WorkerError(f"resources: {self.describe_capacity(capacity)}")
        return requested_count or capacity

    def describe_capacity(self, worker_count: int) -> str:
        """Return a clause for messages, which states that `worker_count` workers fit."""
        request = ", ".join(f"{name} = {amount:g}" for name, amount in self._amounts.items())
        hint = " (a fraction must fit on one GPU)" if 0 < self.gpus < 1 else ""
        return f"there is capacity for {worker_count} workers with {request}{hint}"

    @property
    def _amounts(self) -> dict[str, float]:
        """The nonzero fields, by name."""
        return {name: amount for name, amount in vars(self).items() if amount}

    def _compute_node_capacities(self, nodes: NodeResources) -> dict[str, list[int]]:
        """Return, for each resource considered alone, how many workers fit on each node."""
        return {
            name: [
                _count_fitting(name, amount, node.get(_RAY_RESOURCE_NAMES[name], 0))
                for node in nodes
            ]
            for name, amount in self._amounts.items()
        }


def _count_fitting(name: str, amount: float, capacity: float) -> int:
    """Return how many requests for `amount` of resource `name` fit in a node's `capacity`."""
    if name == "gpus" and amount < 1:  # a fraction must fit on one GPU; CPUs are one pool
        return int(capacity) * (RESOURCE_UNIT_SCALE // convert_to_units(amount))
    return convert_to_units(capacity) // max(convert_to_units(amount), 1)


def _sum_node_capacities(capacities_by_resource: Iterable[list[int]]) -> int:
    """Return the total worker capacity, with each node limited by its scarcest resource."""
    return sum(min(capacities) for capacities in zip(*capacities_by_resource, strict=True))

"""A model of a cluster's unreserved resources, which places workers under Ray's constraints."""

from collections import Counter
from collections.abc import Mapping, Sequence

from skerry.workers.pools.resources import RESOURCE_UNIT_SCALE, Resources, convert_to_units


class _FreeNode:
    """The unreserved resources of one node, in Ray's fixed-point units."""

    def __init__(self, node: Mapping[str, float]) -> None:
        self._pooled = {name: convert_to_units(node.get(name, 0)) for name in ("CPU", "memory")}
        self._gpus = [RESOURCE_UNIT_SCALE] * int(node.get("GPU", 0))

    def count_fitting(self, request: Mapping[str, int]) -> int:
        counts = [free // request[name] for name, free in self._pooled.items() if request.get(name)]
        gpu_units = request.get("GPU", 0)
        if gpu_units > RESOURCE_UNIT_SCALE:
            counts.append(self._gpus.count(RESOURCE_UNIT_SCALE) * RESOURCE_UNIT_SCALE // gpu_units)
        elif gpu_units:
            counts.append(sum(free // gpu_units for free in self._gpus))
        return min(counts)

    def reserve(self, request: Mapping[str, int]) -> None:
        for name in self._pooled:
            self._pooled[name] -= request.get(name, 0)
        remaining_units = request.get("GPU", 0)
        while remaining_units:
            units = min(remaining_units, RESOURCE_UNIT_SCALE)
            best_fit = min(free for free in self._gpus if free >= units)  # as in Ray
            self._gpus[self._gpus.index(best_fit)] -= units
            remaining_units -= units


class FreeCapacity:
    """The unreserved resources of a cluster.

    A worker must fit on one node, and a fraction of a GPU on one GPU.
    """

    def __init__(self, nodes: Sequence[Mapping[str, float]]) -> None:
        # Ray, too, prefers nodes without GPUs for workers that need none.
        sorted_nodes = sorted(nodes, key=lambda node: node.get("GPU", 0))
        self._nodes = [_FreeNode(node) for node in sorted_nodes]
        self._full_node_counts: Counter[Resources] = Counter()
        """By request, how many leading nodes cannot hold it. Capacity only decreases."""

    def count_fitting(self, resources: Resources) -> int:
        """Return how many more workers with `resources` fit."""
        request = _convert_request(resources)
        return sum(node.count_fitting(request) for node in self._nodes)

    def reserve(self, resources: Resources, worker_count: int) -> int:
        """Reserve `resources` for up to `worker_count` workers, and return how many fit."""
        request = _convert_request(resources)
        node_index = self._full_node_counts[resources]
        reserved_count = 0
        while reserved_count < worker_count and node_index < len(self._nodes):
            node = self._nodes[node_index]
            if node.count_fitting(request):
                node.reserve(request)
                reserved_count += 1
            else:
                node_index += 1
        self._full_node_counts[resources] = node_index
        return reserved_count


def _convert_request(resources: Resources) -> dict[str, int]:
    return {name: convert_to_units(amount) for name, amount in resources.to_ray_bundle().items()}

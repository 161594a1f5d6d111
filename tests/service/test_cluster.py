"""A service on a cluster whose nodes have separate networks and disks."""

import json
import runpy
from pathlib import Path

import pytest

network = runpy.run_path(Path(__file__).parents[2] / "benchmarks/network.py")

FAST_HEALTH_CHECK_CONFIG = {
    "health_check_period_ms": 1000,
    "health_check_failure_threshold": 3,
    "health_check_timeout_ms": 4000,
}
"""With these settings, Ray declares an unresponsive node dead within seconds."""


@pytest.mark.skipif(not network["supports_namespaces"](), reason="requires network namespaces")
def test_run_survives_killed_and_partitioned_nodes_and_uses_new_node():
    ray_config = json.dumps(FAST_HEALTH_CHECK_CONFIG)
    report = network["run_isolated"]("-m", "benchmarks.cluster", "20", "108", ray_config)
    assert (report["is_identical"], report["mismatch_count"], len(report["by_node"])) == (
        True,
        0,
        4,
    )

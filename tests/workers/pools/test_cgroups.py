"""The limits of containers, Slurm jobs and systemd units, read from replicas of their files."""

import math

import pytest

import skerry as sk
from skerry.service.runs.allocation import ResourceRequest, allocate_workers
from skerry.workers.pools import cgroups, memory
from skerry.workers.pools.cpu_count import count_local_cores
from skerry.workers.pools.resources import Resources

MB = 10**6
V1_UNLIMITED = 9223372036854771712
V2_MOUNT = "30 20 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1_MOUNTS = """\
31 20 0:27 {root} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
32 20 0:28 {root} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory
33 20 0:29 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw
"""
# Each layout has a quota of half a core and a limit of 900 MB, of which 100 MB are not reclaimable.
LAYOUTS = {
    "v2 container": (
        "0::/",
        V2_MOUNT,
        {"cpu.max": "50000 100000", "memory.max": 900 * MB, "memory.current": 100 * MB},
    ),
    "v2 ancestors": (
        "0::/slurm/job_1/step_0",
        V2_MOUNT,
        {
            "slurm/cpu.max": "50000 100000",
            "slurm/job_1/cpu.max": "400000 100000",
            "slurm/job_1/memory.max": 900 * MB,
            "slurm/job_1/memory.current": 800 * MB,
            "slurm/job_1/memory.stat": f"active_file {300 * MB}\ninactive_file {400 * MB}",
            "slurm/job_1/step_0/cpu.max": "max 100000",
            "slurm/job_1/step_0/memory.max": "max",
            "slurm/job_2/memory.max": 1 * MB,
        },
    ),
    "v2 memory.high": (
        r"0::/a\x2db.scope",
        V2_MOUNT.replace(" / ", r" /a\134x2db.scope "),
        {"cpu.max": "50000 100000", "memory.high": 900 * MB, "memory.current": 100 * MB},
    ),
    "v1 container": (
        "3:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n1:cpuset:/other\n0::/",
        V1_MOUNTS.format(root="/docker/abc"),
        {
            "cpu,cpuacct/cpu.cfs_quota_us": 50000,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": V1_UNLIMITED,
            "memory/memory.usage_in_bytes": 100 * MB,
            "memory/memory.stat": f"hierarchical_memory_limit {900 * MB}",
        },
    ),
    "v1 ancestors": (
        "3:memory:/job_1/step_0\n2:cpu,cpuacct:/job_1/step_0\n0::/",
        V1_MOUNTS.format(root="/"),
        {
            "cpu,cpuacct/job_1/cpu.cfs_quota_us": 50000,
            "cpu,cpuacct/job_1/cpu.cfs_period_us": 100000,
            "cpu,cpuacct/job_1/step_0/cpu.cfs_quota_us": -1,
            "cpu,cpuacct/job_1/step_0/cpu.cfs_period_us": 100000,
            "memory/job_1/memory.limit_in_bytes": 900 * MB,
            "memory/job_1/memory.usage_in_bytes": 500 * MB,
            "memory/job_1/memory.stat": f"inactive_file 0\ntotal_inactive_file {400 * MB}",
            "memory/job_1/step_0/memory.limit_in_bytes": V1_UNLIMITED,
        },
    ),
}


@pytest.fixture
def install_cgroups(write_file, tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "FILESYSTEM_ROOT", tmp_path)

    def write_cgroup_files(membership, mounts, files):
        write_file("proc/self/cgroup", membership)
        write_file("proc/self/mountinfo", mounts)
        for name, value in files.items():
            write_file(f"sys/fs/cgroup/{name}", f"{value}\n")

    return write_cgroup_files


@pytest.mark.parametrize("layout", LAYOUTS)
def test_cgroup_readers_apply_the_lowest_limit(layout, install_cgroups):
    install_cgroups(*LAYOUTS[layout])
    assert (cgroups.read_cpu_limit(), count_local_cores()) == (0.5, 1)
    assert (memory.get_total_memory(), memory.get_available_memory()) == (900 * MB, 800 * MB)
    assert memory.compute_memory_budget() == (80 * MB, 370 * MB)


def test_cgroup_readers_find_no_limit_without_files(install_cgroups):
    assert (cgroups.read_cpu_limit(), list(cgroups.read_memory_limits())) == (math.inf, [])


def test_auto_worker_count_fits_in_memory(install_cgroups):
    install_cgroups("0::/", V2_MOUNT, {"memory.max": 700 * MB})
    assert memory.count_local_workers() == 1

    nodes = [{"CPU": 64, "memory": 1000 * MB}]
    assert Resources().count_auto_workers(nodes, job_bytes=0) == 5
    assert Resources(cpus=0.25).count_auto_workers(nodes, job_bytes=150 * MB) == 2
    assert allocate_workers(
        nodes, [ResourceRequest(Resources(), 64, is_elastic=True, is_running=True)] * 2, 9
    ) == [3, 2]


def test_minimize_rejects_population_above_memory_limit(install_cgroups):
    install_cgroups(*LAYOUTS["v2 ancestors"])
    with pytest.raises(sk.InputError, match=r"need about 2\.5 GB, and this process may use 0\.9"):
        sk.minimize(sum, sk.Reals(0, 1, size=100), population=10**6, algorithm=sk.GA())

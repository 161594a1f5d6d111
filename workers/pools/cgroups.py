"""The CPU and memory limits of this process's cgroups, v1 and v2.

A container has its limits at the root of the mounted hierarchy. Slurm and systemd set them on an
ancestor of the process's cgroup. The lowest limit on the path applies. macOS and Windows lack
these files, and so have no limit.
"""

import contextlib
import functools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

FILESYSTEM_ROOT = Path("/")

_PAGE_CACHE_STATS = ("active_file", "inactive_file")
_UNLIMITED_BYTES = 2**63


class MemoryLimit(NamedTuple):
    """One memory limit of one cgroup."""

    limit_bytes: int
    used_bytes: int
    """The usage of all processes in the cgroup, without the reclaimable page cache."""


def read_cpu_limit() -> float:
    """Return the CPU quota in cores, or infinity if there is none."""
    limit = math.inf
    for directory in _list_cgroup_directories(FILESYSTEM_ROOT, "cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            text = " ".join(_read_text(directory / name) for name in names)
            with contextlib.suppress(ValueError):  # no file, or "max"
                quota, period = map(int, text.split())
                if quota > 0 and period > 0:  # v1 has -1 for no quota
                    limit = min(limit, quota / period)
    return limit


def read_memory_limits() -> Iterator[MemoryLimit]:
    """Yield each memory limit of this process's cgroup and its ancestors."""
    for directory in _list_cgroup_directories(FILESYSTEM_ROOT, "memory"):
        for limit_name, usage_name, stat_prefix in (
            ("memory.max", "memory.current", ""),
            ("memory.high", "memory.current", ""),  # above it, processes are throttled
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
        ):
            limit_text = _read_text(directory / limit_name)
            if not limit_text.isdigit():  # no file, or "max"
                continue
            stat_text = _read_text(directory / "memory.stat")
            stats = {key: int(value) for key, value in re.findall(r"(\w+) (\d+)", stat_text)}
            cache_bytes = sum(stats.get(stat_prefix + name, 0) for name in _PAGE_CACHE_STATS)
            used_bytes = max(int(_read_text(directory / usage_name) or 0) - cache_bytes, 0)
            # In v1, this includes the limits of ancestors above the mount point.
            inherited_limit = stats.get("hierarchical_memory_limit", _UNLIMITED_BYTES)
            limit_bytes = min(int(limit_text), inherited_limit)
            yield MemoryLimit(limit_bytes=limit_bytes, used_bytes=used_bytes)


@functools.cache  # workers="auto" reads the limits ten times a second
def _list_cgroup_directories(root: Path, controller: str) -> frozenset[Path]:
    """Return this process's cgroup and its visible ancestors, in each mount of `controller`."""
    cgroup_paths = {}
    for line in _read_text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            cgroup_paths["cgroup" if controllers else "cgroup2"] = path
    directories = set()
    for filesystem_type, mount_root, mount_point in _list_mounts(root, controller):
        cgroup = Path(cgroup_paths.get(filesystem_type, "/"))
        is_visible = cgroup.is_relative_to(mount_root) and ".." not in cgroup.parts
        relative = cgroup.relative_to(mount_root) if is_visible else Path()
        mount_directory = root / mount_point.lstrip("/")
        directories |= {mount_directory / path for path in (relative, *relative.parents)}
    return frozenset(filter(os.path.isdir, directories))


def _list_mounts(root: Path, controller: str) -> Iterator[tuple[str, str, str]]:
    """Yield each mount's filesystem type, the cgroup at its root, and its mount point."""
    yield "cgroup2", "/", "/sys/fs/cgroup"  # a sandbox's mountinfo may omit it
    for line in _read_text(root / "proc/self/mountinfo").splitlines():
        mount_fields, _, filesystem_fields = line.partition(" - ")
        filesystem_type, *_, options = filesystem_fields.split(" ")
        if filesystem_type == "cgroup2" or (
            filesystem_type == "cgroup" and controller in options.split(",")
        ):
            mount_root, mount_point = map(_unescape_path, mount_fields.split(" ")[3:5])
            yield filesystem_type, mount_root, mount_point


def _unescape_path(path: str) -> str:
    """Decode the octal escapes of a path in mountinfo."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _read_text(file: Path) -> str:
    """Return the stripped text of `file`, or "" if it is unreadable."""
    try:
        return file.read_text(encoding="utf-8", errors="surrogateescape").strip()
    except OSError:
        return ""

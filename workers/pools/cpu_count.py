"""The number of CPU cores that this process can use."""

import math

from skerry.shared.operating_system import count_permitted_cores
from skerry.workers.pools.cgroups import read_cpu_limit


def count_local_cores() -> int:
    """Return the cores in the affinity mask, or the cgroup quota rounded up if that is lower."""
    return math.ceil(min(count_permitted_cores(), read_cpu_limit()))

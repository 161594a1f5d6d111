"""The number of workers that a run may have on a Ray, before its pool exists."""

from skerry.workers.pools.ray.session import RaySession
from skerry.workers.pools.resources import Resources

_CONNECT_POLL_SECONDS = 0.1


def query_worker_capacity(address: str | None, resources: Resources) -> int:
    """Return how many workers fit on the Ray that a `RayPool` with this `address` would use."""
    session = RaySession.acquire(address)
    try:
        if session.worker_quota and session.worker_quota.planned_worker_count:
            return session.worker_quota.planned_worker_count
        while not session.try_connect(_CONNECT_POLL_SECONDS):
            pass
        return resources.compute_worker_capacity(session.get_live_nodes())
    finally:
        session.release()

"""The child process that connects to Ray for the service.

It starts a local cluster if it has no address, reports the live nodes, and passes the runs' demand
to the autoscaler. It is a separate process because Ray ends a process that loses its connection.
"""

import contextlib
import os
import queue

from skerry.service.runs.child_process import ParentChannel
from skerry.service.runs.messages import (
    CONNECTION_LOST_ERROR,
    ClusterReport,
    ConnectionFailed,
    MonitorConfig,
    ResourceDemand,
)
from skerry.shared.errors import WorkerError

_REPORT_INTERVAL_SECONDS = 1.0


def main() -> None:
    channel: ParentChannel[MonitorConfig, ResourceDemand] = ParentChannel()
    demands: queue.SimpleQueue[ResourceDemand] = queue.SimpleQueue()
    channel.start_listener(demands.put)
    # This import is slow, so the listener must already be watching for the service's exit.
    from skerry.workers.pools.ray import session

    ray_session = session.RaySession.acquire(channel.config.ray_address)
    try:
        while not ray_session.try_connect(_REPORT_INTERVAL_SECONDS):
            pass
        address = (
            ray_session.local_cluster.wait_for_address(0)
            if ray_session.local_cluster
            else ray_session.address
        )
        while True:
            nodes = ray_session.get_live_nodes()
            report = ClusterReport(address=address, token=ray_session.local_token, nodes=nodes)
            channel.send_message(report)
            with contextlib.suppress(queue.Empty):
                demand = demands.get(timeout=_REPORT_INTERVAL_SECONDS)
                if not ray_session.local_cluster:  # a local cluster has no autoscaler
                    bundles = [bundle for bundle, count in demand for _ in range(count)]
                    session.request_autoscaler_resources(bundles)
    except WorkerError as error:
        cause = CONNECTION_LOST_ERROR if ray_session.is_connected else str(error)
        channel.send_message(ConnectionFailed(error=cause))
        os._exit(1)  # without a head node, Ray's shutdown would delay the next attempt by seconds
    except KeyboardInterrupt:
        if ray_session.is_connected and not ray_session.local_cluster:
            session.request_autoscaler_resources([])


if __name__ == "__main__":
    main()

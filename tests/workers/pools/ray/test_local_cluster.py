"""A local Ray that starts before Ray's import goes to the session, or else is stopped."""

import sys
from unittest import mock

import pytest

from skerry.workers.pools.ray import local_cluster


@pytest.fixture(autouse=True)
def cluster_class(monkeypatch):
    """A mock of `LocalCluster`, in a process that appears not to have imported Ray."""
    monkeypatch.setattr(local_cluster, "sys", mock.Mock(modules={}))
    monkeypatch.setattr(local_cluster, "LocalCluster", mock.Mock())
    return local_cluster.LocalCluster


def test_start_cluster_returns_the_early_cluster(cluster_class):
    with local_cluster.start_cluster_early(address=None):
        cluster_class.assert_called_once()
        cluster = local_cluster.start_cluster()
    cluster_class.assert_called_once()
    cluster.stop.assert_not_called()


def test_early_cluster_is_stopped_if_the_block_fails(cluster_class):
    with pytest.raises(ImportError), local_cluster.start_cluster_early(address=None):
        raise ImportError
    cluster_class.return_value.stop.assert_called_once()


@pytest.mark.parametrize(("address", "modules"), [("127.0.0.1:1", {}), (None, {"ray": sys})])
def test_no_cluster_starts_early_if_another_ray_may_be_used(address, modules, cluster_class):
    local_cluster.sys.modules = modules
    with local_cluster.start_cluster_early(address):
        cluster_class.assert_not_called()

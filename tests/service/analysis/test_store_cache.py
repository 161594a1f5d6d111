import threading
from pathlib import Path

from skerry.service.analysis import store_cache
from skerry.service.analysis.store_cache import StoreCache, StoreVersion


def make_version(name, counter=0, is_active=False):
    return StoreVersion(Path(name), is_active, (counter,))


def test_cache_evicts_least_recently_used_value():
    computed_versions = []
    cache = StoreCache(computed_versions.append, lambda _: 40, max_bytes=100)
    for name in "abacab":
        cache.get_value(make_version(name))
    assert [version.path.name for version in computed_versions] == list("abcb")


def test_cache_updates_slow_value_of_active_run_in_background(monkeypatch, wait_until):
    monkeypatch.setattr(store_cache, "_MAX_BLOCKING_SECONDS", -1)
    may_finish = threading.Event()

    def compute_value(version):
        if version.counters == (1,):
            may_finish.wait()
        return version.counters[0]

    cache = StoreCache(compute_value)
    assert cache.get_value(make_version("a", 0, is_active=True)) == 0
    assert cache.get_value(make_version("a", 1, is_active=True)) == 0
    may_finish.set()
    wait_until(lambda: cache.get_value(make_version("a", 1, is_active=True)) == 1)
    assert cache.get_value(make_version("a", 2, is_active=False)) == 2

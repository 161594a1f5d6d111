import pytest

from skerry.workers.pools.ray import compat

compat.import_ray()  # before a test module does, so that other tests keep their environment


@pytest.fixture(autouse=True)
def _forbid_ray_start_by_tune(monkeypatch):
    """Tune's own start of Ray would listen on every interface."""
    monkeypatch.setenv("TUNE_DISABLE_AUTO_INIT", "1")

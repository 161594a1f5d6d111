import pytest


@pytest.fixture(autouse=True)
def _use_temporary_working_directory(tmp_path, monkeypatch):
    """`skerry solve` writes its store and output files to the working directory."""
    monkeypatch.chdir(tmp_path)

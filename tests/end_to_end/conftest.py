import contextlib
import signal
import sys

import pytest
from typer.testing import CliRunner

from skerry.cli.main import app


@pytest.fixture(autouse=True)
def _use_temporary_working_directory(temporary_working_directory):
    pass


@pytest.fixture
def invoke_command(monkeypatch):
    """Return a function that runs a command in this process, which is faster than a subprocess."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    # It redirects the file descriptor until the process exits, so only subprocesses test it.
    monkeypatch.setattr("skerry.cli.exit_handling._redirect_stdout", contextlib.nullcontext)
    handler = signal.getsignal(signal.SIGTERM)
    yield lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)))
    signal.signal(signal.SIGTERM, handler)

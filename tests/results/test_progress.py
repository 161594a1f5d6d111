"""Progress output on a terminal, in a log and in a notebook."""

import contextlib
import os
import pty
import subprocess
import sys

import nbclient
import nbformat
import pytest

pytestmark = pytest.mark.usefixtures("temporary_working_directory")


def create_program(extra_arguments=""):
    arguments = f"sum, sk.Bits(9), seconds=1, workers=0, {extra_arguments}"
    return f"import skerry as sk; result = sk.maximize({arguments})"


def run_on_terminal(program):
    """Run `program` with a pseudo-terminal as its stderr, and return that output."""
    parent_descriptor, child_descriptor = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    output = b""
    with subprocess.Popen(
        [sys.executable, "-c", program], stderr=child_descriptor, env=environment
    ):
        os.close(child_descriptor)
        with contextlib.suppress(OSError):  # Linux reports the end of the output as EIO
            while chunk := os.read(parent_descriptor, 4096):
                output += chunk
    os.close(parent_descriptor)
    return output.decode()


def test_progress_shows_bar_on_terminal_unless_disabled():
    output = run_on_terminal(create_program())
    assert "━" in output
    assert "best 9, generation" in output
    assert run_on_terminal(create_program("progress=False")) == ""


def test_progress_prints_log_lines_only_if_enabled(run_script):
    assert run_script(create_program()).stderr == ""
    assert "%  best 9, generation" in run_script(create_program("progress=True")).stderr


def test_notebook_shows_bar_and_plot_and_runs_cell_function_on_worker():
    cells = [
        create_program(),
        "%matplotlib inline\nresult.plot()",
        "def count_zeros(x):\n    return (~x).sum()\n"
        "sk.maximize(count_zeros, sk.Bits(5), workers=1, target=5)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    outputs = []

    class RecordingClient(nbclient.NotebookClient):
        def process_message(self, message, *arguments):
            outputs.append(message["content"].get("data", {}))
            return super().process_message(message, *arguments)

    RecordingClient(notebook).execute()
    bars = [data["text/html"] for data in outputs if data.get("text/html")]
    assert any("<progress value=" in bar and "best 9" in bar for bar in bars)
    assert any("image/png" in data for data in outputs)
    assert notebook.cells[2].outputs[-1].data["text/plain"].startswith("best fitness  5\n")

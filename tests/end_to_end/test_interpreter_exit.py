"""The shortened exit of the command line."""

import pytest

UNFLUSHED_FILE_SCRIPT = """
from skerry.cli.exit_handling import shorten_interpreter_exit
shorten_interpreter_exit({arguments!r})
log = open("log.txt", "w")
def write_entry():  # its globals form a reference cycle that holds the file
    log.write("entry")
write_entry()
"""


@pytest.mark.parametrize("arguments", [["run", "spec.toml"], ["fit", "--loss=custom.py:loss"]])
def test_shortened_exit_flushes_file_of_user_module(arguments, run_script, tmp_path):
    run_script(UNFLUSHED_FILE_SCRIPT.format(arguments=arguments))
    assert (tmp_path / "log.txt").read_text() == "entry"

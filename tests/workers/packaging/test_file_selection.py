"""Which files a Command copies and an upload sends, and how excluded files are reported."""

import subprocess
import sys
from pathlib import Path

import pytest

import skerry as sk
from skerry.workers.packaging.file_selection import Upload

pytestmark = pytest.mark.usefixtures("temporary_working_directory")

INPUT_NAMES = [
    "Gemfile",
    "Gemfile.lock",
    "skerry-runs/notes",
    "a-journal",
    ".simrc",
    ".config/mesh",
]


@pytest.fixture
def write_readable(write_file, tmp_path):
    """Write a file that everyone can read, whatever the umask."""

    def write_readable_file(name, text="steps = 10\n"):
        path = write_file(name, text)
        for entry in (path, *path.relative_to(tmp_path).parents[:-1]):
            entry.chmod(0o755)

    return write_readable_file


def list_upload(*paths):
    upload = Upload()
    assert all(upload.add_path(Path(path)) for path in paths)
    upload.report_excluded()
    return {file.relative_to(Path.cwd()).as_posix() for file in upload.file_sizes}


def test_selection_excludes_no_file_by_name(write_readable, caplog):
    for name in INPUT_NAMES:
        write_readable(name)
    assert list_upload(".") == set(INPUT_NAMES)
    assert sk.Command(["sh", "-c", f"cat {' '.join(INPUT_NAMES)} | wc -l"], folder=".")({}) == 6
    assert not caplog.text


def test_upload_excludes_and_reports_tool_directories(write_readable, caplog):
    names = ["history/HEAD", "history/objects/a", "history/refs/b", "python/pyvenv.cfg"]
    for name in [*names, "build/CACHEDIR.TAG", "__pycache__/a.cpython-311.pyc", "venv/mesh"]:
        write_readable(name)
    assert list_upload(".") == {"venv/mesh"}
    assert "__pycache__, build (a cache); history (version control data); python (a" in caplog.text
    assert list_upload(".", "build") == {"venv/mesh", "build/CACHEDIR.TAG"}


@pytest.mark.parametrize(
    "text",
    [
        "STEPS=3\nAWS_SECRET_ACCESS_KEY=abc",
        "export OPENAI_KEY='abc'",
        '{"auth": "abc"}',
        "URL=postgres://me:abc@host/db",
        "machine host login me password abc",
        "host:5432:db:me:abc",
        "-----BEGIN RSA PRIVATE KEY-----",
        "SERVICE=" + "a1" * 16,
    ],
)
def test_upload_sends_a_hidden_credential_only_if_it_is_listed(write_readable, caplog, text):
    write_readable(".settings", text)
    write_readable(".tool/settings", text)
    write_readable(".simrc", "MAX_TOKENS=5\nAUTHOR=me\nPASSES=2\nURL=http://host:80/a")
    assert list_upload(".", ".settings") == {".simrc", ".settings"}
    assert "upload: .tool/settings (hidden, and appears to hold a credential)." in caplog.text


def test_upload_excludes_hidden_file_readable_only_by_owner(write_file, caplog):
    write_file(".private", "abc").chmod(0o600)
    assert list_upload(".") == set()
    assert ".private (hidden, and readable only by its owner)" in caplog.text


def test_upload_follows_symlinks_and_reports_cycles(write_file, caplog):
    write_file("data/mesh", "")
    Path("link").symlink_to("data")
    Path("data/parent").symlink_to("..")
    assert list_upload(".") == {"data/mesh", "link/mesh"}
    assert "data/parent, link/parent (a link to a directory that contains it)" in caplog.text


def test_command_files_are_unchanged_by_stores_and_failures(write_file, caplog):
    write_file("run.sh", "exit 1")
    command = sk.Command(["sh", "run.sh"], folder=".")
    with pytest.raises(Exception, match="retained as"):
        command({})
    sk.Optimizer(sk.Bits(2), store="outputs/any name").close()
    assert sk.Command(["sh", "run.sh"], folder=".").files == command.files
    assert "outputs/any name" in caplog.text and "skerry-failures/1" in caplog.text


def test_upload_preserves_locks_of_open_store():
    probe = "import sqlite3; sqlite3.connect('run.db', timeout=0).execute('BEGIN IMMEDIATE')"
    with sk.Optimizer(sk.Bits(2), store="run.db") as optimizer:
        optimizer.ask()
        database = optimizer._store._writer.database
        database.query("BEGIN EXCLUSIVE")
        assert list_upload(".") == set()
        process = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True)
        database.query("ROLLBACK")
    assert "database is locked" in process.stderr


def test_upload_excludes_and_reports_dotenv_file(write_readable, caplog):
    write_readable(".env.local", "DB=hunter2")
    assert list_upload(".") == set()
    assert ".env.local (a dotenv file" in caplog.text

"""Validation of the archives, specs and options that are submitted to a running service."""

import io
import stat
import zipfile
from pathlib import Path

import pytest

import skerry as sk
from skerry.service.models import MAX_UPLOAD_BYTES


def make_archive(*entries, compression=zipfile.ZIP_DEFLATED):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", compression) as zip_file:
        for name, content in entries:
            zip_file.writestr(name, content)
    return archive.getvalue()


def make_symlink_entry(name):
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


ARCHIVE_FACTORIES_BY_ERROR = {
    "inside the run's directory, got '../": lambda: make_archive(("../../../escaped", "x")),
    "inside the run's directory, got '/": lambda: make_archive(("/escaped", "x")),
    "inside the run's directory, got 'a": lambda: make_archive(("a\\..\\..\\..\\..\\escaped", "x")),
    "is a symbolic link": lambda: make_archive((make_symlink_entry("spec.toml"), "../../../token")),
    "at most 200 MB": lambda: make_archive(("zeros", bytes(MAX_UPLOAD_BYTES + 1))),
    "10,000 files": lambda: make_archive(*((str(index), "") for index in range(10_001))),
    "0 (stored) or 8 (deflated)": lambda: make_archive(("a", "x"), compression=zipfile.ZIP_BZIP2),
    "File exists": lambda: make_archive(("a", "x"), ("a/b", "x")),
    "as a zip file": lambda: b"text",
    "the archive has no file 'spec.toml'": make_archive,
    "spec.toml: expected TOML": lambda: make_archive(("spec.toml", "a b")),
}


@pytest.mark.parametrize("expected_error", ARCHIVE_FACTORIES_BY_ERROR)
def test_upload_rejects_invalid_archive_and_leaves_no_files(service, expected_error):
    initial_paths = set(service.directory.rglob("*"))
    archive = ARCHIVE_FACTORIES_BY_ERROR[expected_error]()
    response = service.http.post("api/runs", files={"archive": archive})
    assert response.status_code == 422
    assert expected_error in response.json()["detail"]
    assert set(service.directory.rglob("*")) == initial_paths
    assert not Path("/escaped").exists()


@pytest.mark.parametrize(
    ("extra_keys", "options", "expected_error"),
    [
        ("patience = 0", {}, "spec.toml: patience: expected an integer"),
        ("islands = { count = 2, evry = 2 }", {}, "islands: unknown key 'evry'"),
        ("callback = 'modle.py:cost'", {}, "callback: there is no file modle.py"),
        ("", {"address": "auto"}, "options: unknown key 'address'"),
        ("", {"islands": sk.Islands(2)}, "islands: .* got Islands; set it in the spec"),
        ("files = ['nothing']", {}, "files: there is no file or directory"),
    ],
)
def test_submit_names_invalid_key(service, write_project, extra_keys, options, expected_error):
    with pytest.raises(sk.InputError, match=expected_error):
        service.client.submit(write_project(extra_keys=extra_keys), **options)

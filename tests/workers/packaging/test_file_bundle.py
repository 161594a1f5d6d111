"""The files that are sent to a node which does not share the user's disk."""

import shutil
import sys
from pathlib import Path

import pytest

import skerry as sk
from skerry.workers.packaging.file_bundle import create_file_bundle
from skerry.workers.packaging.file_selection import MAX_UPLOAD_BYTES
from skerry.workers.packaging.serialization import deserialize_job, serialize_job


def test_bundle_sends_referenced_files_and_remaps_their_paths(write_file, tmp_path, monkeypatch):
    project_directory, cache_directory = tmp_path / "project", tmp_path / "cache"
    # This module's strings count as references, so one file name must be computed.
    for name in ("relative", "absolute", "runs/1.txt", "explicit", "not referenced".title()):
        write_file(f"project/{name}", name)
    sk.Optimizer(sk.Bits(2), store=project_directory / "a.db").close()
    absolute_path = project_directory / "absolute"
    external_path = write_file("external", "not sent")
    monkeypatch.chdir(project_directory)
    monkeypatch.setattr("sys.path", [])
    # `deserialize_job` replaces it.
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])

    def read_files(number=1, store="a.db"):
        paths = [Path("relative"), absolute_path, Path(f"runs/{number}.txt"), external_path]
        return [path.read_text() for path in paths]

    job = serialize_job(read_files)
    bundle, contents = create_file_bundle(
        [], job.referenced_names, [project_directory / "explicit"]
    )
    assert {path.name for path in contents} == {"relative", "absolute", "1.txt", "explicit"}
    assert bundle.install_files(cache_directory, None) == {}

    shutil.rmtree(project_directory)
    write_file("cache/stale/file", "")
    base_directory = write_file("job/unnamed.txt", "from the job").parent
    path_map = bundle.install_files(cache_directory, lambda: contents, base_directory)
    assert Path("unnamed.txt").read_text() == "from the job"
    deserialized = deserialize_job(job.pickle_bytes, job.buffers, path_map)
    assert deserialized() == ["relative", "absolute", "runs/1.txt", "not sent"]
    assert not (cache_directory / "stale").exists()


def test_bundle_skips_oversized_file_if_referenced_and_rejects_it_if_explicit(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    large_path = tmp_path / "large"
    with large_path.open("wb") as file:
        file.truncate(MAX_UPLOAD_BYTES + 1)

    bundle, _ = create_file_bundle([], ["large"], [])
    assert bundle.oversized_paths == (large_path,)
    with pytest.raises(sk.InputError, match="files: over 500 MB"):
        create_file_bundle([], [], [large_path])

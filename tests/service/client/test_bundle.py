"""The selection of the files that a client uploads."""

import io
import zipfile

import skerry as sk
from skerry.service.client.bundle import select_files, write_archive


def list_archive_entries(spec_path):
    """Return the entry name of the spec, and the names of all entries."""
    archive = io.BytesIO()
    spec_name = write_archive(select_files(spec_path), archive)
    return spec_name, set(zipfile.ZipFile(archive).namelist())


def test_bundle_is_restricted_by_files_key(write_project, write_file):
    for name in ("a.csv", "b.csv", "lib/c.py", "env/pyvenv.cfg", "env/d.py"):
        write_file(f"project/{name}", "")
    spec_path = write_project()
    sk.Optimizer(sk.Bits(2), store=spec_path.with_name("e.db")).close()
    source_names = {"spec.toml", "model.py", "lib/c.py"}
    assert list_archive_entries(spec_path) == ("spec.toml", {*source_names, "a.csv", "b.csv"})

    spec_path = write_project(extra_keys="files = ['b.csv']")
    assert list_archive_entries(spec_path) == ("spec.toml", {*source_names, "b.csv"})


def test_bundle_includes_referenced_files_outside_spec_directory(examples_directory):
    spec_name, entry_names = list_archive_entries(examples_directory / "compression/spec.toml")
    assert spec_name == "compression/spec.toml"
    assert "pendulum.csv" in entry_names
    assert "tour.py" not in entry_names


def test_bundle_includes_only_the_stores_that_hold_prior_evaluations(write_project, write_file):
    write_file("project/a.csv", "")
    spec_path = write_project(extra_keys="files = []\nprior_evaluations = ['a.csv', 'b.db']")
    for name in ("b.db", "c.db"):
        sk.Optimizer(sk.Bits(2), store=spec_path.with_name(name)).close()
    assert list_archive_entries(spec_path)[1] == {"spec.toml", "model.py", "a.csv", "b.db"}

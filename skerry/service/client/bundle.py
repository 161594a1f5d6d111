"""Bundling of a spec with its code and data into the zip archive that the service accepts."""

import os
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

from skerry.api.config import validate_options
from skerry.api.spec import iterate_strings, parse_spec, read_spec_text, resolve_paths
from skerry.service.models import MAX_UPLOAD_BYTES
from skerry.shared.errors import InputError
from skerry.shared.file_types import classify_skerry_output
from skerry.shared.validation import error_context
from skerry.workers.packaging.file_selection import MAX_UPLOAD_FILE_COUNT, Upload

_KEYS_WITH_FILE_REFERENCES = (
    "fitness",
    "space",
    "algorithm",
    "callback",
    "constraints",
    "prior_evaluations",
)


def select_files(spec_path: Path) -> list[Path]:
    """Return the absolute paths of the files to upload, with the spec first.

    These are the files in the spec's directory, and those that the spec references. If the spec
    has a `files` key, only the directory's Python files are included, with the files in that key.
    """
    spec = parse_spec(spec_path, read_spec_text(spec_path))
    spec_path = Path(os.path.abspath(spec_path))  # noqa: PTH100 (`resolve` would follow links)
    directory = spec_path.parent
    upload = Upload(MAX_UPLOAD_BYTES)
    with error_context(spec_path):
        explicit_paths = validate_options(
            {"files": resolve_paths(spec.get("files"), directory)}
        ).get("files")
        paths = [spec_path]
        if explicit_paths is None:
            paths.append(directory)
        else:
            paths += [path for path in upload.find_files(directory) if path.suffix == ".py"]
            paths += explicit_paths
        paths += _find_referenced_files(spec, directory)
        if command_directory := _find_command_directory(spec, directory):
            paths.append(command_directory)
        prior_paths = {directory / text for text in iterate_strings(spec.get("prior_evaluations"))}
        for path in paths:
            is_prior_store = path in prior_paths and classify_skerry_output(path)
            if not (upload.add_store(path) if is_prior_store else upload.add_path(path)):
                raise InputError(
                    f"with {path}, the upload exceeds {MAX_UPLOAD_BYTES / 1e6:g} MB or "
                    f"{MAX_UPLOAD_FILE_COUNT:,} files; list the data that the run needs, as in "
                    'files = ["data.csv"]'
                )
    upload.report_excluded()
    return list(upload.file_sizes)


def write_archive(paths: list[Path], archive: IO[bytes]) -> str:
    """Write a zip file to `archive`, rewind it, and return the entry name of `paths[0]`."""
    root = os.path.commonpath([path.parent for path in paths])
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as zip_file:
        for path in paths:
            try:
                zip_file.write(path, path.relative_to(root), compresslevel=1)
            except (OSError, UnicodeError) as error:
                raise InputError(f"{str(path)!a} cannot be uploaded: {error}") from None
    archive.seek(0)
    return paths[0].relative_to(root).as_posix()


def _find_referenced_files(spec: Mapping[str, object], directory: Path) -> Iterator[Path]:
    """Yield the files that `spec` names by a relative path. Absolute paths are on the cluster."""
    for text in iterate_strings([spec.get(key) for key in _KEYS_WITH_FILE_REFERENCES]):
        is_import_reference = ".py:" in text
        path = directory / (text.rpartition(":")[0] if is_import_reference else text)
        # Unlike `Path.is_file`, `isfile` accepts any string without raising.
        if not Path(text).anchor and os.path.isfile(path):  # noqa: PTH113
            yield path
            if is_import_reference:  # the module may import its siblings
                yield from path.parent.glob("[!.]*.py")


def _find_command_directory(spec: Mapping[str, object], directory: Path) -> Path | None:
    """Return the directory of a `Command` fitness, if `spec` names one by a relative path."""
    fitness = spec["fitness"]
    name = fitness.get("folder") if isinstance(fitness, dict) else None
    if isinstance(name, str) and not Path(name).anchor:
        return directory / name
    return None

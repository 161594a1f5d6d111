"""Extraction and validation of an uploaded archive. None of its code is executed here."""

import shutil
import stat
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import IO

from skerry.api.config import validate_options
from skerry.api.spec import CONSTRUCTED_KEYS, MAX_CHARACTERS, parse_spec, validate_spec_statically
from skerry.service.models import MAX_UPLOAD_BYTES
from skerry.service.runs.record import RunRequirements
from skerry.shared.errors import InputError
from skerry.shared.text_files import read_text
from skerry.shared.validation import error_context, format_value
from skerry.workers.packaging.file_selection import MAX_UPLOAD_FILE_COUNT

_MAX_PATH_DEPTH = 40
_MAX_PATH_LENGTH = 1999


def extract_archive(archive: IO[bytes], directory: Path) -> None:
    """Extract a zip file into `directory`. Raise `InputError` if it is invalid or too large."""
    try:
        with zipfile.ZipFile(archive) as zip_file:
            entries = [entry for entry in zip_file.infolist() if not entry.filename.endswith("/")]
            total_bytes = sum(entry.file_size for entry in entries)
            if len(entries) > MAX_UPLOAD_FILE_COUNT or total_bytes > MAX_UPLOAD_BYTES:
                raise InputError(
                    f"expected at most {MAX_UPLOAD_BYTES / 1e6:g} MB and "
                    f"{MAX_UPLOAD_FILE_COUNT:,} files, "
                    f"got {total_bytes:,} bytes in {len(entries):,} files"
                )
            for entry in entries:
                _extract_entry(zip_file, entry, directory / parse_relative_path(entry.filename))
    except InputError as error:
        raise InputError(f"archive: {error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError) as error:
        cause = getattr(error, "strerror", None) or error  # `strerror` omits the server's paths
        raise InputError(f"archive: cannot be extracted as a zip file: {cause}") from None


def _extract_entry(zip_file: zipfile.ZipFile, entry: zipfile.ZipInfo, path: Path) -> None:
    unix_mode = entry.external_attr >> 16
    if stat.S_ISLNK(unix_mode):
        raise InputError(
            f"{format_value(entry.filename)} is a symbolic link; upload its target instead"
        )
    # Only for these two methods does zipfile limit decompression to the entry's declared size.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(
            f"{format_value(entry.filename)}: expected compression method 0 (stored) or "
            f"8 (deflated), got {entry.compress_type}"
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    with zip_file.open(entry) as source, path.open("xb") as destination:
        shutil.copyfileobj(source, destination)
    path.chmod(0o755 if unix_mode & stat.S_IXUSR else 0o644)


def parse_relative_path(name: str) -> PurePosixPath:
    """Return `name` as a path. Raise `InputError` if it is malformed or escapes its directory."""
    path = PurePosixPath(name.replace("\\", "/"))  # some Windows programs write backslashes
    is_well_formed = (
        name.isprintable()
        and len(name) <= _MAX_PATH_LENGTH
        and 0 < len(path.parts) <= _MAX_PATH_DEPTH
    )
    if path.is_absolute() or ".." in path.parts or not is_well_formed:
        raise InputError(f"expected a path inside the run's directory, got {format_value(name)}")
    return path


def read_requirements(
    files_path: Path, spec_name: str, options: Mapping[str, object]
) -> RunRequirements:
    """Validate a spec and the `options` that override it, and return what the queue needs.

    Args:
        files_path: Directory of the extracted archive.
        spec_name: Path of the spec in the archive.
    """
    with error_context("spec"):
        spec_path = files_path / parse_relative_path(spec_name)
    if not spec_path.is_file():
        raise InputError(f"spec: the archive has no file {format_value(spec_name)}")
    with error_context(spec_name):
        text = read_text(spec_path, MAX_CHARACTERS)
    spec = parse_spec(Path(spec_name), text)
    with error_context(spec_name):
        validate_spec_statically(spec, spec_path.parent)
        keywords = validate_options(
            {key: value for key, value in spec.items() if key not in CONSTRUCTED_KEYS}
        )
    keywords |= validate_options(options)
    return RunRequirements(
        workers=keywords.get("workers", "auto"),
        resources=keywords.get("resources"),
        time_limit_seconds=keywords.get("seconds"),
    )

"""The template files that `skerry init` copies from this directory."""

import os
from pathlib import Path

from skerry.shared.errors import InputError
from skerry.shared.operating_system import format_command_line

TEMPLATE_NAMES = ("spec.toml", "model.py")


def write_templates(directory: Path) -> str:
    """Copy the templates to `directory` without overwriting, and return a message for the user."""
    paths = [directory / name for name in TEMPLATE_NAMES]
    for path in paths:
        if os.path.lexists(path):
            raise InputError(f"{path} already exists; choose another directory")
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for path in paths:
            path.write_bytes(Path(__file__).with_name(path.name).read_bytes())
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be written: {error.strerror}") from None
    spec, model = map(format_command_line, paths)
    return f"Wrote {spec} and {model}. To run them: skerry run {spec}"

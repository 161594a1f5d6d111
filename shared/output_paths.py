"""Validating a command's output paths before it runs, so that a typo cannot lose its result."""

from pathlib import Path

from skerry.shared.errors import InputError

IMAGE_SUFFIXES = (".png", ".svg", ".pdf")


def validate_output_paths(input_path: Path, image_flag: str, **output_paths: Path | None) -> None:
    """Check that each output has an existing directory and overwrites no other file of the command.

    Args:
        input_path: The file that the command reads.
        image_flag: The flag whose output is an image.
        **output_paths: Each output's path or None, by flag name.

    Raises:
        InputError: For the first invalid path.
    """
    used_paths = {"the input": input_path}
    for flag, path in output_paths.items():
        if not path:
            continue
        if flag == image_flag and path.suffix.lower() not in IMAGE_SUFFIXES:
            suffixes = ", ".join(IMAGE_SUFFIXES)
            raise InputError(f"{flag}: expected a name that ends in {suffixes}, got {path}")
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"{flag}: expected a file path in an existing directory, got {path}")
        for description, used_path in used_paths.items():
            if _is_same_file(path, used_path):
                raise InputError(f"{flag}: {path} would overwrite {description}")
        used_paths[f"the {flag}"] = path


def _is_same_file(first: Path, second: Path) -> bool:
    """Compare two paths, which may be hard links or may not exist yet."""
    if first.exists() and second.exists() and first.samefile(second):
        return True
    return first.resolve() == second.resolve()

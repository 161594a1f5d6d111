"""Adapters that run skerry's search inside scikit-learn, Optuna and Ray Tune."""

import contextlib
from collections.abc import Iterator

from skerry.shared.errors import SkerryError


@contextlib.contextmanager
def require_package(feature: str, requirement: str) -> Iterator[None]:
    """Convert an `ImportError` in the block to a `SkerryError` with the installation command."""
    try:
        yield
    except ImportError as error:
        raise SkerryError(
            f"sk.{feature} requires {requirement}: pip install '{requirement}' ({error})"
        ) from error

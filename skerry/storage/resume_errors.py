"""The errors for resuming a store with changed settings or a changed fitness function."""

import os

from skerry.shared.errors import InputError


def create_changed_error(store_path: str | os.PathLike[str], evidence: str) -> InputError:
    return InputError(
        f"the fitness function has changed since {os.fspath(store_path)} was written: {evidence}. "
        "Revert the change, or use a new store. If old and new values may be mixed, pass "
        f"accept_changes=True or --accept-changes. {describe_reuse(store_path)}"
    )


def describe_reuse(store_path: str | os.PathLike[str]) -> str:
    return (
        "If its values are still valid, a new store can reuse them with "
        f"prior_evaluations={os.fspath(store_path)!r}"
    )

"""The user-facing error for a known result that the fitness function did not reproduce."""

import os

import numpy as np

from skerry.coordinator.engine.checks.verifier import Mismatch
from skerry.shared.errors import FitnessError, SkerryError, WorkerError
from skerry.shared.file_access import shorten_path
from skerry.shared.objectives import ObjectiveSpec
from skerry.shared.population import OBJECTIVE
from skerry.storage.resume_errors import create_changed_error

_MAX_LISTED_FILES = 3


def create_mismatch_error(
    mismatch: Mismatch, objective_spec: ObjectiveSpec, store_path: str | os.PathLike[str]
) -> SkerryError:
    """Return the error for `mismatch`. `store_path` is used only for a stored result."""
    if mismatch.category == "changed":
        return _create_stored_result_error(mismatch, objective_spec, store_path)
    if mismatch.failure_cause:
        evidence = f"fails:\n\n{mismatch.failure_cause}\n\n"
    else:
        evidence = f"{_describe_values(mismatch, objective_spec)}. "
    if mismatch.category == "node":
        return WorkerError(
            f"A worker on the node {mismatch.node} does not reproduce a known result. A genome "
            f"that was evaluated elsewhere {evidence}The fitness function depends on something "
            "that differs there, such as an environment variable, a file, a package version or "
            "the state of the process."
        )
    return _create_concurrency_error(mismatch, evidence)


def _create_stored_result_error(
    mismatch: Mismatch, objective_spec: ObjectiveSpec, store_path: str | os.PathLike[str]
) -> SkerryError:
    if mismatch.failure_cause:
        return FitnessError(
            f"A genome of {os.fspath(store_path)} that succeeded now fails:\n\n"
            f"{mismatch.failure_cause}\n\n"
            "The store is unchanged. Correct the failure, and resume again."
        )
    evidence = f"a stored genome {_describe_values(mismatch, objective_spec)}"
    return create_changed_error(store_path, evidence)


def _create_concurrency_error(mismatch: Mismatch, evidence: str) -> WorkerError:
    file_names = ", ".join(map(shorten_path, mismatch.files[:_MAX_LISTED_FILES]))
    if file_names:
        cause = (
            f"They all write the file {file_names}. Give each evaluation a separate directory, "
            "as tempfile.TemporaryDirectory() and sk.Command do."
        )
    else:
        cause = "They share a resource, such as a temporary file, a port or a database table."
    has_evidence = mismatch.failure_cause or mismatch.actual is not None
    detail = f"A genome {evidence}" if has_evidence else ""
    return WorkerError(f"Concurrent evaluations interfere. {detail}{cause}")


def _describe_values(mismatch: Mismatch, objective_spec: ObjectiveSpec) -> str:
    """Describe the first objective that differs, as a predicate whose subject is a genome."""
    if mismatch.expected is None or mismatch.actual is None:
        return ""
    expected = objective_spec.signs * mismatch.expected[OBJECTIVE:]
    actual = objective_spec.signs * mismatch.actual[OBJECTIVE:]
    if np.array_equal(expected, actual):
        return "now violates the constraints by a different amount"
    index = int((expected != actual).argmax())
    return f"scored {expected[index].item()!r}, and now scores {actual[index].item()!r}"

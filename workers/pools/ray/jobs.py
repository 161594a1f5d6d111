"""Ray Jobs: recognizing a job's entry point, and the command that submits this program as one.

Importing this module does not import Ray.
"""

import json
import os
import re
import sys
from pathlib import Path

from skerry.shared.operating_system import format_command_line, make_relative_path

ADDRESS_VARIABLE = "RAY_ADDRESS"
CLIENT_PREFIX = "ray://"
DASHBOARD_PREFIXES = ("http://", "https://")

_JOB_CONFIG_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"
_DASHBOARD_PORT = 8265
_CACHE_DIRECTORY_NAME = "runtime_resources"


def find_job_address() -> str | None:
    """Return the address of the cluster that runs this process as a submitted job, if any.

    `ADDRESS_VARIABLE` alone does not suffice: a shell often has it for Ray's own commands.
    """
    text = os.environ.get(_JOB_CONFIG_VARIABLE)
    if not text:
        return None
    try:
        is_submitted = "job_submission_id" in json.loads(text)["metadata"]
    except (ValueError, KeyError, TypeError):
        return None
    return os.environ.get(ADDRESS_VARIABLE, "auto") if is_submitted else None


def is_in_runtime_cache(path: Path) -> bool:
    """Return whether `path` is in a node's copy of a `working_dir`, which Ray may delete."""
    return _CACHE_DIRECTORY_NAME in path.absolute().parts


def format_submit_command(address: str) -> str:
    """Return the command that runs this program on the cluster at a ray:// or http:// address."""
    if address.startswith(CLIENT_PREFIX):
        host = re.sub(r":\d+$", "", address.removeprefix(CLIENT_PREFIX))
        address = f"http://{host}:{_DASHBOARD_PORT}"
    command = ["ray", "job", "submit", "--address", address, "--working-dir", "."]
    return format_command_line(*command, "--", *_get_entry_point())


def _get_entry_point() -> list[str]:
    """Return this program's command line as a job needs it, without the flag `--address`."""
    program, *arguments = sys.argv or [""]
    path = Path(program)
    if path.stem == "skerry" or path.parts[-2:] == ("skerry", "__main__.py"):
        return [
            "skerry",
            *(
                argument
                for previous, argument in zip(["", *arguments], arguments, strict=False)
                if "--address" not in (previous, argument.partition("=")[0])
            ),
        ]
    if path.suffix != ".py" or path.stem == "ipykernel_launcher":
        return ["python", "script.py"]
    return ["python", Path(make_relative_path(path)).as_posix(), *arguments]

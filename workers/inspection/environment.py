"""Selection of the environment variables that can be inputs of a fitness function."""

import os
import re
from collections.abc import Iterable

import psutil

_MACHINE_VARIABLE = re.compile(
    r"HOME|USER|LOGNAME|SHELL|PWD|OLDPWD|HOSTNAME|DISPLAY|TERM|TMP|TEMP|TMPDIR|PATH|VIRTUAL_ENV"
    r"|(LD|RAY|SLURM|PBS|LSB|SGE|SSH|XDG|CONDA|KUBERNETES|PYTEST|SKERRY|KMP)_\w+|PYTHON[A-Z]+"
    r"|\w+_(VISIBLE_DEVICES|THREADS)|_"
)
_SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL")


def is_portable_variable(name: str) -> bool:
    """Return whether `name` is a valid variable name that is not specific to this machine."""
    return name.isidentifier() and not _MACHINE_VARIABLE.fullmatch(name)


def is_secret_variable(name: str) -> bool:
    """Return whether `name` suggests that the variable holds a credential."""
    return bool(_SECRET_VARIABLE.search(name.upper()))


def select_shipped_variables(names: Iterable[str], is_ray_worker: bool) -> dict[str, str]:
    """Return the environment variables to set on a cluster's workers.

    These are the variables in `names` and those that this process has set since it started.
    Credentials and machine-specific variables are excluded. A Ray worker sends only `names`,
    because its process title has overwritten the record of its initial variables.
    """
    startup_environment = os.environ if is_ray_worker else psutil.Process().environ()
    changed_names = {
        name for name, value in os.environ.items() if startup_environment.get(name) != value
    }
    return {
        name: os.environ[name]
        for name in sorted(changed_names.union(names) & os.environ.keys())
        if is_portable_variable(name) and not is_secret_variable(name)
    }

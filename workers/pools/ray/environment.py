"""The RAY_* variables of a local Ray, for its processes and for those that connect to it."""

import os
import re

from skerry.workers.pools.ray.compat import LOCAL_ONLY_VARIABLES, RESOURCE_OVERRIDE_VARIABLE

# An allowlist: Ray has hundreds of variables, and many select a host, a port or a credential.
_INHERITED_PATTERN = re.compile(
    RESOURCE_OVERRIDE_VARIABLE
    + r"|RAY_(memory_\w+|\w*(timeout|wait_time)\w*|EXPERIMENTAL_NOSET_\w+)"
)


def make_local_environment(token: str) -> dict[str, str]:
    """Return a copy of `os.environ` in which Ray stays on loopback and requires `token`."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("RAY_") or _INHERITED_PATTERN.fullmatch(name)
    }
    return inherited | LOCAL_ONLY_VARIABLES | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}

"""Interpreting exit codes as `subprocess` reports them: -N means death by signal N."""

import signal

from skerry.shared.operating_system import KILL_SIGNAL

EXTERNAL_KILL_EXIT_CODES = (-KILL_SIGNAL, -signal.SIGTERM)
"""Exit codes of a process that was killed from outside, as by the out-of-memory killer."""

MAX_ATTEMPT_COUNT = 3
"""Attempts for a call whose process ends with one of `EXTERNAL_KILL_EXIT_CODES`."""


def describe_exit_code(code: int) -> str:
    """Return a verb phrase that says how a process ended, such as "exited with status 3"."""
    if code >= 0:
        return f"exited with status {code}"
    return f"was killed by signal {-code} ({signal.strsignal(-code)})"

"""The directory in which a service stores its runs and its token.

Anyone who can read it can use the service, so only its owner has access.
"""

import os
import re
import secrets
from pathlib import Path

import filelock
import platformdirs

from skerry.shared.errors import InputError, ServiceError

TOKEN_VARIABLE = "SKERRY_TOKEN"
_TOKEN_PATTERN = re.compile(r"[\w+/=.~-]{32,}", re.ASCII)


def generate_token() -> str:
    return secrets.token_urlsafe(32)


def write_atomically(path: Path, text: str) -> None:
    """Replace `path` with a file that contains `text` and that only its owner can read."""
    temporary_path = path.with_name(f"{path.name}.new")
    descriptor = os.open(temporary_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)


class DataDirectory:
    """The files of one service, by default in the platform's user data directory."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = (path or platformdirs.user_data_path("skerry")).absolute()
        self.runs_path = self.path / "runs"
        self.scratch_path = self.path / "skerry-scratch"
        self._token_path = self.path / "token"
        self._link_path = self.path / "link"
        self._lock = filelock.FileLock(self.path / "service.lock", thread_local=False)

    def acquire_lock(self) -> None:
        """Create the directory if necessary, and lock it until this process exits."""
        try:
            for directory in (self.path, self.runs_path, self.scratch_path):
                directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock.acquire(timeout=1)  # a client holds it briefly, in `read_link`
        except filelock.Timeout:
            raise ServiceError(f"{self.path}: another service is using this directory") from None
        except OSError as error:
            raise ServiceError(f"{self.path}: cannot be written: {error.strerror}") from None

    def load_token(self) -> str:
        """Return the token from the environment, or else from the token file.

        The file is created at the first start, and keeps clients valid across restarts.
        """
        source, token = TOKEN_VARIABLE, os.environ.get(TOKEN_VARIABLE)
        if not token:
            if not self._token_path.exists():
                write_atomically(self._token_path, generate_token())
            source, token = str(self._token_path), self._token_path.read_text(encoding="utf-8")
        token = token.strip()
        if not _TOKEN_PATTERN.fullmatch(token):
            raise InputError(
                f"{source}: expected at least 32 random letters and digits, such as the output "
                "of `openssl rand -hex 32`"
            )
        return token

    def write_link(self, link: str) -> None:
        """Store the service's URL and token, for clients on this machine."""
        write_atomically(self._link_path, link)

    def read_link(self) -> str | None:
        """Return the link of the service that holds the lock, or None if none does.

        A stale link is never returned: another process could have its port, and get the token.
        """
        if not self._link_path.exists():
            return None
        try:
            self._lock.acquire(timeout=0)
        except filelock.Timeout:
            return self._link_path.read_text(encoding="utf-8")
        self._lock.release()
        return None

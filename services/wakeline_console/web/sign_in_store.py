"""Stores the tokens of visitors who signed in by a link. A cookie is only a key to it, so sign-out revokes it."""

import contextlib
import hashlib
import secrets
import time
from pathlib import Path

from wakeline_chassis.identity.local_operator import SIGNED_IN_SECONDS


class SignInStore:
    """Keeps each visitor's token in a file of its own, named by a hash of their cookie and the host that it is for."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._remove_expired()

    def start(self, host: str, token: str) -> str:
        """Stores the token, and returns the value for the visitor's cookie."""
        self._remove_expired()
        cookie = secrets.token_urlsafe(32)
        path = self._path(host, cookie)
        path.touch(mode=0o600)
        path.write_text(token, encoding="ascii")
        return cookie

    def token(self, host: str, cookie: str) -> str:
        """Returns the cookie's token, or an empty string if the sign-in is unknown or has expired."""
        path = self._path(host, cookie)
        try:
            return "" if _has_expired(path) else path.read_text(encoding="ascii")
        except FileNotFoundError:
            return ""

    def end(self, host: str, cookie: str) -> None:
        self._path(host, cookie).unlink(missing_ok=True)

    def _path(self, host: str, cookie: str) -> Path:
        return self._folder / f"{hashlib.sha256(f'{host} {cookie}'.encode()).hexdigest()}.token"

    def _remove_expired(self) -> None:
        for path in self._folder.glob("*.token"):
            with contextlib.suppress(FileNotFoundError):
                if _has_expired(path):
                    path.unlink()


def _has_expired(path: Path) -> bool:
    return path.stat().st_mtime + SIGNED_IN_SECONDS < time.time()

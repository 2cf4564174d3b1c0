"""Loads an issuer's public keys from a file or a JWKS URL. Both follow rotations, and keep the last good keys."""

import asyncio
import json
import math
import re
import ssl
import time
from pathlib import Path
from typing import Any

import httpx
import jwt
import structlog
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from wakeline_chassis.errors import StartupError, Unauthenticated, Unavailable

log = structlog.get_logger()

# The keys that may have signed a token. The tuple stays the same object until its source changes.
Keys = tuple[Any, ...]

_PEM = re.compile(rb"-----BEGIN [A-Z ]+-----.+?-----END [A-Z ]+-----", re.DOTALL)


class KeysUnavailable(Unavailable):
    reason = "ISSUER_UNAVAILABLE"
    message = "The keys of the token's issuer cannot be fetched."


class KeyFile:
    """A PEM file of public keys, reloaded every few seconds. It holds several keys during a rotation."""

    FRESH_SECONDS = 5

    def __init__(self, path: Path) -> None:
        self._path = path
        self._content = b""
        self._keys: Keys = ()
        if not self._read():
            raise StartupError(f"Cannot read a public key in PEM from {path}.")

    async def keys(self, key_id: str | None) -> Keys:
        if time.monotonic() - self._read_at > self.FRESH_SECONDS and not self._read():
            log.warning("key_file_unreadable", path=str(self._path))
        return self._keys

    def _read(self) -> bool:
        self._read_at = time.monotonic()
        try:
            content = self._path.read_bytes()
            if not content or content != self._content:
                self._keys = tuple(map(load_pem_public_key, _PEM.findall(content) or [content]))
                self._content = content
        except (OSError, ValueError, UnsupportedAlgorithm):
            return False
        return True


class KeySet:
    """A cached JWKS. It is fetched again when it is stale, or when a token names an unknown key."""

    FRESH_SECONDS = 300
    # Anyone can send a token with an unknown key id. That must not become a flood of requests to the issuer.
    MIN_SECONDS_BETWEEN_FETCHES = 5
    FETCH_SECONDS = 5
    MAX_BYTES = 2**20
    # How long a call with a cached key waits for a stale JWKS to refresh, unless the last fetch failed.
    _REFRESH_WAIT_SECONDS = 1

    def __init__(self, url: str, token_file: Path | None = None, ca_file: Path | None = None) -> None:
        """Takes the token and CA files that a Kubernetes API server needs. Each fetch rereads them, as they rotate."""
        self._url = url
        self._token_file = token_file
        self._ca_file = ca_file
        self._content = b""
        self._keys: dict[str | None, Keys] = {}
        self._fetched_at = self._tried_at = -math.inf
        self._fetching: asyncio.Task[None] | None = None

    async def keys(self, key_id: str | None) -> Keys:
        if key_id not in self._keys:
            await self._refresh(None)
        elif time.monotonic() - self._fetched_at > self.FRESH_SECONDS:
            await self._refresh(0 if self._has_failed else self._REFRESH_WAIT_SECONDS)
        if key_id in self._keys:
            return self._keys[key_id]
        if self._has_failed:
            raise KeysUnavailable
        raise Unauthenticated("The token's key is not one of its issuer's.")

    @property
    def _has_failed(self) -> bool:
        return self._tried_at > self._fetched_at

    async def _refresh(self, wait_seconds: float | None) -> None:
        """Starts a rate-limited fetch and waits for it. It is a separate task, so a disconnect does not cancel it."""
        if not self._fetching and time.monotonic() - self._tried_at > self.MIN_SECONDS_BETWEEN_FETCHES:
            self._fetching = asyncio.create_task(self._fetch())
        if self._fetching and wait_seconds != 0:
            await asyncio.wait([self._fetching], timeout=wait_seconds)

    async def _fetch(self) -> None:
        try:
            async with asyncio.timeout(self.FETCH_SECONDS):
                content = await self._download()
            if content != self._content:
                self._keys, self._content = _by_id(content), content
            self._fetched_at = self._tried_at = time.monotonic()
        # Whatever the issuer sends, the last good copy stays in use.
        except Exception as error:
            log.warning("jwks_unavailable", url=self._url, error=type(error).__name__)
            self._tried_at = time.monotonic()
        finally:
            self._fetching = None

    async def _download(self) -> bytes:
        content = b""
        headers = {"accept-encoding": "identity"}
        if self._token_file:
            headers["authorization"] = f"Bearer {self._token_file.read_text().strip()}"
        tls = ssl.create_default_context(cafile=self._ca_file) if self._ca_file else True
        async with httpx.AsyncClient(verify=tls) as http, http.stream("GET", self._url, headers=headers) as response:
            async for chunk in response.raise_for_status().aiter_raw():
                if len(content := content + chunk) > self.MAX_BYTES:
                    raise OverflowError
        if not content:
            raise ValueError
        return content


def _by_id(content: bytes) -> dict[str | None, Keys]:
    """Indexes a JWKS's keys by id. The entry for None holds all keys, for tokens that name no key id."""
    keys = jwt.PyJWKSet(json.loads(content)["keys"]).keys
    return {
        key_id: tuple(key.key for key in keys if key_id in (None, key.key_id))
        for key_id in {None, *(key.key_id for key in keys)}
    }

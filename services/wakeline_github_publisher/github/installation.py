"""Authenticates as a GitHub App, and as one of its installations."""

import functools
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import cachetools
import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from wakeline.publisher.v1.connection_pb2 import ConnectionSettings
from wakeline_chassis.errors import InvalidArgument
from wakeline_github_publisher.github.errors import AccessWithdrawn, GitHubRefused, NotSent, RateLimited
from wakeline_github_publisher.github.transport import Answer, Transport
from wakeline_github_publisher.store.throttles import Throttle

# A token lasts an hour. One from the cache must outlast the attempt that takes it.
TOKEN_REUSE_SECONDS = 45 * 60

# For this long, GitHub may not yet know a token that it has just given out.
_FRESH_SECONDS = 10

# Each token with the time at which it was minted.
TokenCache = cachetools.TTLCache[tuple[object, ...], tuple[str, float]]


@dataclass(frozen=True, slots=True)
class Installation:
    transport: Transport
    tokens: TokenCache
    settings: ConnectionSettings
    private_key: str
    # None until the installation is bound.
    throttle: Throttle | None

    async def token(self, **narrowing: Any) -> str:
        key = self._cache_key(narrowing)
        cached = self.tokens.get(key)
        if cached is None:
            cached = self.tokens[key] = (await self.mint(**narrowing))["token"], time.monotonic()
        return cached[0]

    async def mint(self, **narrowing: Any) -> Any:
        path = f"/app/installations/{self.settings.installation_id}/access_tokens"
        return (await self.as_app("POST", path, body=narrowing)).json()

    async def request(self, method: str, url: str, narrowing: Mapping[str, Any], **options: Any) -> Answer:
        token = await self.token(**narrowing)
        try:
            async with self.throttled():
                return await self.transport.request(method, url, token, **options)
        except GitHubRefused as refusal:
            if refusal.status_code not in (401, 403):
                raise
            _, minted = self.tokens.get(self._cache_key(narrowing), (token, time.monotonic()))
            is_fresh = time.monotonic() - minted < _FRESH_SECONDS
            if not is_fresh:
                # Minting a new one also tells whether it is the installation that is gone.
                del self.tokens[self._cache_key(narrowing)]
                await self.token(**narrowing)
            if is_fresh or refusal.status_code == 401:
                raise NotSent("GitHub refused the installation's token.") from None
            raise

    async def get(self, path: str, **options: Any) -> Answer:
        """For what belongs to no one repository."""
        narrowing = {"permissions": {"metadata": "read"}}
        return await self.request("GET", self.settings.api_url + path, narrowing, **options)

    async def as_app(self, method: str, path: str, **options: Any) -> Answer:
        now = int(time.time())
        # A minute in the past, for a clock that runs ahead of GitHub's.
        claims = {"iss": str(self.settings.app_id), "iat": now - 60, "exp": now + 480}
        token = jwt.encode(claims, _parsed(self.private_key), "RS256")
        try:
            async with self.throttled():
                return await self.transport.request(method, self.settings.api_url + path, token, **options)
        except GitHubRefused as refusal:
            if refusal.status_code == 401 and self.throttle:
                # The key worked when it was bound. A clock that is off, or a rotation under way, will pass.
                raise NotSent("GitHub refuses the App's key. Check the clock, or give it a new key.") from None
            cause = "the App's id and key" if refusal.status_code == 401 else "access to the installation"
            raise AccessWithdrawn(f"GitHub refused {cause}, with {refusal.status_code}.") from None

    @asynccontextmanager
    async def throttled(self) -> AsyncIterator[None]:
        """GitHub may ban an App that goes on after a limit, so one replica's limit stops them all."""
        if self.throttle and (seconds := await self.throttle.seconds_paused()):
            raise RateLimited(retry_after=seconds)
        try:
            yield
        except RateLimited as limit:
            if self.throttle:
                await self.throttle.pause(limit.retry_after)
            raise

    def _cache_key(self, narrowing: Mapping[str, Any]) -> tuple[object, ...]:
        return self.settings.api_url, self.settings.installation_id, self.private_key, repr(dict(narrowing))


@functools.lru_cache(maxsize=256)
def _parsed(pem: str) -> RSAPrivateKey:
    """Cached, because checking an RSA key blocks the event loop for tens of milliseconds."""
    try:
        key = load_pem_private_key(pem.lstrip("\ufeff").encode(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise InvalidArgument({"credentials.private_key": "must be an RSA key in PEM, without a password"})
    return key

"""Sends requests as a GitHub App (with a JWT) or as its installation (with a cached access token)."""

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
from wakeline_github_publisher.github.transport import Response, Transport
from wakeline_github_publisher.store.throttles import Throttle

# A token lasts an hour, and one taken from the cache must stay valid until the attempt that uses it ends.
TOKEN_REUSE_SECONDS = 45 * 60

# GitHub may reject a token for this long after issuing it.
_FRESH_SECONDS = 10

# Maps a token's installation and scope to the token and the time at which it was issued.
TokenCache = cachetools.TTLCache[tuple[object, ...], tuple[str, float]]


@dataclass(frozen=True, slots=True)
class Installation:
    transport: Transport
    tokens: TokenCache
    settings: ConnectionSettings
    private_key: str
    # None while a connection is being verified, before it is stored.
    throttle: Throttle | None

    @property
    def is_job(self) -> bool:
        return self.settings.HasField("job")

    async def token(self, **scope: Any) -> str:
        key = self._cache_key(scope)
        cached = self.tokens.get(key)
        if cached is None:
            cached = self.tokens[key] = (await self.mint(**scope))["token"], time.monotonic()
        return cached[0]

    async def mint(self, **scope: Any) -> Any:
        path = f"/app/installations/{self.settings.installation_id}/access_tokens"
        return (await self.as_app("POST", path, body=scope)).json()

    async def request(self, method: str, url: str, scope: Mapping[str, Any], **options: Any) -> Response:
        token = await self.token(**scope)
        try:
            async with self.throttled():
                return await self.transport.request(method, url, token, **options)
        except GitHubRefused as refusal:
            if refusal.status_code not in (401, 403):
                raise
            _, minted = self.tokens.get(self._cache_key(scope), (token, time.monotonic()))
            is_fresh = time.monotonic() - minted < _FRESH_SECONDS
            if not is_fresh:
                # Requesting a new token also reveals whether the installation was removed.
                del self.tokens[self._cache_key(scope)]
                await self.token(**scope)
            if is_fresh or refusal.status_code == 401:
                raise NotSent("GitHub refused the installation's token.") from None
            raise

    async def get(self, path: str, **options: Any) -> Response:
        """Sends a GET request that concerns no single repository, with a token that can read only metadata."""
        scope = {"permissions": {"metadata": "read"}}
        return await self.request("GET", self.settings.api_url + path, scope, **options)

    async def as_app(self, method: str, path: str, **options: Any) -> Response:
        now = int(time.time())
        # `iat` is a minute in the past, in case this clock runs ahead of GitHub's.
        claims = {"iss": str(self.settings.app_id), "iat": now - 60, "exp": now + 480}
        token = jwt.encode(claims, _parsed(self.private_key), "RS256")
        try:
            async with self.throttled():
                return await self.transport.request(method, self.settings.api_url + path, token, **options)
        except GitHubRefused as refusal:
            if refusal.status_code == 401 and self.throttle:
                # The key worked when the connection was made, so this is retried: clock skew or a key rotation will
                # pass.
                raise NotSent("GitHub refuses the App's key. Check the clock, or give it a new key.") from None
            cause = "the App's id and key" if refusal.status_code == 401 else "access to the installation"
            raise AccessWithdrawn(f"GitHub refused {cause}, with {refusal.status_code}.") from None

    @asynccontextmanager
    async def throttled(self) -> AsyncIterator[None]:
        """Shares rate limits between replicas through the database, since GitHub may ban an App that ignores one."""
        if self.throttle and (seconds := await self.throttle.seconds_paused()):
            raise RateLimited(retry_after=seconds)
        try:
            yield
        except RateLimited as limit:
            if self.throttle:
                await self.throttle.pause(limit.retry_after)
            raise

    def _cache_key(self, scope: Mapping[str, Any]) -> tuple[object, ...]:
        return self.settings.api_url, self.settings.installation_id, self.private_key, repr(dict(scope))


@functools.lru_cache(maxsize=256)
def _parsed(pem: str) -> RSAPrivateKey:
    """Parses an RSA private key, with a cache because parsing blocks the event loop for tens of milliseconds."""
    try:
        key = load_pem_private_key(pem.lstrip("\ufeff").encode(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise InvalidArgument({"credentials.private_key": "must be an RSA key in PEM, without a password"})
    return key

"""Authenticates as a GitHub App, and as one of its installations."""

import functools
import time
from dataclasses import dataclass
from typing import Any

import cachetools
import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from wakeline.publisher.v1.connection_pb2 import ConnectionSettings
from wakeline_chassis.errors import InvalidArgument
from wakeline_github_publisher.domain.connection import PERMISSIONS
from wakeline_github_publisher.github.errors import AccessWithdrawn, GitHubRefused
from wakeline_github_publisher.github.transport import Transport

# A token lasts an hour. One from the cache must outlast the attempt that takes it.
TOKEN_REUSE_SECONDS = 45 * 60

TokenCache = cachetools.TTLCache[tuple[object, ...], str]


@dataclass(frozen=True, slots=True)
class Installation:
    transport: Transport
    tokens: TokenCache
    settings: ConnectionSettings
    private_key: str

    async def app_login(self) -> str:
        return f"{(await self._as_app('GET', '/app'))['slug']}[bot]"

    async def granted_permissions(self) -> dict[str, str]:
        """Minting a token also proves that the key is this installation's."""
        return dict((await self._mint({})).get("permissions", {}))

    async def token(self, repository_id: int) -> str:
        """Narrowed to one repository, so that no mistake in a path can reach another."""
        token = self.tokens.get(self._cache_key(repository_id))
        if token is None:
            minted = await self._mint({"repository_ids": [repository_id], "permissions": PERMISSIONS})
            token = self.tokens[self._cache_key(repository_id)] = minted["token"]
        return token

    def forget_token(self, repository_id: int) -> None:
        self.tokens.pop(self._cache_key(repository_id), None)

    def _cache_key(self, repository_id: int) -> tuple[object, ...]:
        return self.settings.api_url, self.settings.installation_id, self.private_key, repository_id

    async def _mint(self, narrowing: object) -> Any:
        path = f"/app/installations/{self.settings.installation_id}/access_tokens"
        return await self._as_app("POST", path, narrowing)

    async def _as_app(self, method: str, path: str, body: object = None) -> Any:
        now = int(time.time())
        # A minute in the past, for a clock that runs ahead of GitHub's.
        claims = {"iss": str(self.settings.app_id), "iat": now - 60, "exp": now + 480}
        token = jwt.encode(claims, _parsed(self.private_key), "RS256")
        try:
            return (await self.transport.request(method, self.settings.api_url + path, token, body=body)).json()
        except GitHubRefused as refusal:
            cause = "the App's id and key" if refusal.status_code == 401 else "access to the installation"
            raise AccessWithdrawn(f"GitHub refused {cause}, with {refusal.status_code}.") from None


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

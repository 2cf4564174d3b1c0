"""The App's JWT, and the installation tokens that it buys."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import jwt
from cryptography.hazmat.primitives import serialization

from wakeline_sandbox.github.errors import NotFound, Refusal
from wakeline_sandbox.github.records import App, Repository

PERMISSIONS = {
    "checks": "write",
    "contents": "read",
    "issues": "write",
    "metadata": "read",
    "pull_requests": "write",
}
MAX_JWT_SECONDS = 600
TOKEN_SECONDS = 3600

_TOKEN_PREFIX = "ghs_"  # noqa: S105


@dataclass(frozen=True)
class Grant:
    """What an installation token may do."""

    installation_id: int
    permissions: Mapping[str, str]
    repository_ids: list[int] | None
    """`None` means all of the installation's."""
    expires_at: int

    def require(self, repository: Repository, any_of: tuple[str, ...], level: str) -> None:
        covered = self.repository_ids is None or repository.id in self.repository_ids
        if repository.installation_id != self.installation_id or not covered:
            raise NotFound
        if not any(permits(self.permissions, name, level) for name in any_of):
            raise Refusal(403, "Resource not accessible by integration")


def permits(permissions: Mapping[str, str], name: str, level: str) -> bool:
    return (permissions.get(name), level) in {("read", "read"), ("write", "read"), ("write", "write")}


def verify_app_jwt(app: App, authorization: str, now: float) -> None:
    scheme, _, token = authorization.partition(" ")
    try:
        claims = jwt.decode(
            token if scheme.lower() == "bearer" else "",
            _public_key(app.private_key),
            algorithms=["RS256"],
            options={"verify_exp": False, "verify_iat": False},
        )
    except jwt.InvalidTokenError:
        raise Refusal(401, "A JSON web token could not be decoded") from None
    issued, expires = claims.get("iat"), claims.get("exp")
    if str(claims.get("iss")) != str(app.id):
        raise Refusal(401, "'Issuer' claim ('iss') must be the App's id")
    if not isinstance(issued, int) or issued > now:
        raise Refusal(401, "'Issued at' claim ('iat') must be an Integer representing a time in the past")
    if not isinstance(expires, int) or expires <= now:
        raise Refusal(401, "'Expiration time' claim ('exp') must be a numeric value in the future")
    if expires > now + MAX_JWT_SECONDS:
        raise Refusal(401, "'Expiration time' claim ('exp') is too far in the future")


def issue_token(app: App, grant: Grant) -> str:
    """The token carries its grant under a signature, so it outlives a restart without being stored."""
    # The padding takes it past 500 characters, as some of GitHub's are.
    claims = {**vars(grant), "padding": secrets.token_hex(128)}
    return _TOKEN_PREFIX + jwt.encode(claims, app.token_secret, algorithm="HS256")


def verify_token(app: App, authorization: str, now: float) -> Grant:
    if not authorization:
        raise Refusal(401, "Requires authentication")
    scheme, _, token = authorization.partition(" ")
    if scheme.lower() not in ("bearer", "token") or not token.startswith(_TOKEN_PREFIX):
        raise Refusal(401, "Bad credentials")
    try:
        claims = jwt.decode(token.removeprefix(_TOKEN_PREFIX), app.token_secret, algorithms=["HS256"])
    except jwt.InvalidTokenError:
        raise Refusal(401, "Bad credentials") from None
    del claims["padding"]
    grant = Grant(**claims)
    if grant.expires_at <= now:
        raise Refusal(401, "Bad credentials")
    return grant


@cache
def _public_key(private_key: str) -> bytes:
    key = serialization.load_pem_private_key(private_key.encode(), password=None).public_key()
    return key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)

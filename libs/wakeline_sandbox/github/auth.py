"""The App's JWT, the installation tokens that it buys, and personal tokens."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import jwt
from cryptography.hazmat.primitives import serialization

from wakeline_sandbox.github.errors import Refusal
from wakeline_sandbox.github.records import App, Repository
from wakeline_sandbox.github.store import Store

PERSONAL_PERMISSIONS = dict.fromkeys(("contents", "issues", "metadata", "pull_requests"), "read")
MAX_JWT_SECONDS = 600
TOKEN_SECONDS = 3600

_INSTALLATION_PREFIX, _PERSONAL_PREFIX = "ghs_", "ghp_"


@dataclass(frozen=True)
class Grant:
    """What a token may do."""

    installation_id: int | None
    """`None` for a personal token."""
    permissions: Mapping[str, str]
    repository_ids: list[int] | None
    """`None` means all of the installation's."""
    expires_at: int
    login: str | None = None
    """Whose personal token it is."""
    serial: int = 0

    def reaches(self, store: Store, repository: Repository) -> bool:
        if self.login:
            return store.role(repository, self.login) != "none"
        covered = self.repository_ids is None or repository.id in self.repository_ids
        return covered and repository.installation_id == self.installation_id and not repository.removed

    def require(self, any_of: tuple[str, ...], level: str) -> None:
        if not any(permits(self.permissions, name, level) for name in any_of):
            raise Refusal(403, f"Resource not accessible by {'personal access token' if self.login else 'integration'}")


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
    prefix = _PERSONAL_PREFIX if grant.login else _INSTALLATION_PREFIX
    return prefix + jwt.encode(claims, app.token_secret, algorithm="HS256")


def verify_token(app: App, authorization: str, now: float) -> Grant:
    if not authorization:
        raise Refusal(401, "Requires authentication")
    grant = read_token(app, authorization)
    if grant is None or grant.expires_at <= now:
        raise Refusal(401, "Bad credentials")
    return grant


def read_token(app: App, authorization: str) -> Grant | None:
    """Gives the grant of a token that was issued here, whether or not it still holds."""
    scheme, _, token = authorization.partition(" ")
    if scheme.lower() not in ("bearer", "token") or not token.startswith((_INSTALLATION_PREFIX, _PERSONAL_PREFIX)):
        return None
    try:
        claims = jwt.decode(token.partition("_")[2], app.token_secret, algorithms=["HS256"])
    except jwt.InvalidTokenError:
        return None
    return (
        Grant(**{name: value for name, value in claims.items() if name != "padding"}) if "padding" in claims else None
    )


@cache
def _public_key(private_key: str) -> bytes:
    key = serialization.load_pem_private_key(private_key.encode(), password=None).public_key()
    return key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)

"""Verifies the GitHub App's JWT, and issues and verifies installation tokens and personal access tokens."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import jwt
from cryptography.hazmat.primitives import serialization

from wakeline_sandbox.github.errors import HttpError
from wakeline_sandbox.github.records import ACTIONS_SLUG, App, Repository, User
from wakeline_sandbox.github.store import Store

PERSONAL_PERMISSIONS = dict.fromkeys(("contents", "issues", "metadata", "pull_requests"), "read")
MAX_JWT_SECONDS = 600
TOKEN_SECONDS = 3600

_INSTALLATION_PREFIX, _PERSONAL_PREFIX = "ghs_", "ghp_"


@dataclass(frozen=True)
class Grant:
    """The permissions, repositories and expiry time of an access token."""

    installation_id: int | None
    """The installation that owns the token, or None for a personal access token."""
    permissions: Mapping[str, str]
    repository_ids: list[int] | None
    """The repositories that the token can access, or None for all repositories of the installation."""
    expires_at: int
    login: str | None = None
    """The owner's login, if the token is a personal access token."""
    serial: int = 0
    is_job: bool = False
    """True for the `GITHUB_TOKEN` of a workflow's job, which belongs to GitHub's own Actions App."""

    def can_access(self, store: Store, repository: Repository) -> bool:
        if self.login:
            return store.role(repository, self.login) != "none"
        covered = self.repository_ids is None or repository.id in self.repository_ids
        return covered and repository.installation_id == self.installation_id and not repository.removed

    def actor(self, store: Store) -> User:
        """Returns the account that the token acts as. All jobs of all workflows share one."""
        if self.is_job:
            return store.person(f"{ACTIONS_SLUG}[bot]")
        return store.person(self.login) if self.login else store.app.bot

    def require(self, any_of: tuple[str, ...], level: str) -> None:
        if not any(permits(self.permissions, name, level) for name in any_of):
            raise HttpError(
                403, f"Resource not accessible by {'personal access token' if self.login else 'integration'}"
            )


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
        raise HttpError(401, "A JSON web token could not be decoded") from None
    issued, expires = claims.get("iat"), claims.get("exp")
    if str(claims.get("iss")) != str(app.id):
        raise HttpError(401, "'Issuer' claim ('iss') must be the App's id")
    if not isinstance(issued, int) or issued > now:
        raise HttpError(401, "'Issued at' claim ('iat') must be an Integer representing a time in the past")
    if not isinstance(expires, int) or expires <= now:
        raise HttpError(401, "'Expiration time' claim ('exp') must be a numeric value in the future")
    if expires > now + MAX_JWT_SECONDS:
        raise HttpError(401, "'Expiration time' claim ('exp') is too far in the future")


def issue_token(app: App, grant: Grant) -> str:
    """Returns a signed token that contains the grant, so it survives a restart without being stored."""
    # Pad the token past 500 characters, because some real GitHub tokens are that long.
    claims = {**vars(grant), "padding": secrets.token_hex(128)}
    prefix = _PERSONAL_PREFIX if grant.login else _INSTALLATION_PREFIX
    return prefix + jwt.encode(claims, app.token_secret, algorithm="HS256")


def verify_token(app: App, authorization: str, now: float) -> Grant:
    if not authorization:
        raise HttpError(401, "Requires authentication")
    grant = read_token(app, authorization)
    if grant is None or grant.expires_at <= now:
        raise HttpError(401, "Bad credentials")
    return grant


def read_token(app: App, authorization: str) -> Grant | None:
    """Decodes a token that this sandbox issued, without checking expiry. Returns None for any other token."""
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

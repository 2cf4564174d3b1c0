"""Verifies a bearer JWT, and returns the caller that it identifies."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import cachetools
import jwt

from wakeline._ids_and_utf8 import is_id
from wakeline_chassis.errors import DomainError, Unauthenticated
from wakeline_chassis.identity.caller import NOBODY, Caller, Role
from wakeline_chassis.identity.issuer_settings import Issuer
from wakeline_chassis.identity.keys import KeyFile, Keys, KeySet

_CLOCK_SKEW_SECONDS = 30


class TokenMissing(Unauthenticated):
    reason = "TOKEN_MISSING"
    message = "The call needs `authorization: Bearer TOKEN`."


class TokenExpired(Unauthenticated):
    reason = "TOKEN_EXPIRED"
    message = "The token has expired."


class TenantRequired(DomainError):
    status = "INVALID_ARGUMENT"
    reason = "TENANT_REQUIRED"
    message = "A platform token must name the tenant to act in, in `wakeline-tenant` metadata."


def bearer_token(headers: Mapping[str, str]) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise TokenMissing
    return token.strip()


@dataclass(frozen=True, slots=True)
class _Identity:
    role: Role | None
    tenant: str
    user: str
    expires_at: float
    source: KeyFile | KeySet
    key_id: str | None
    keys: Keys


class Verifier:
    def __init__(self, issuers: Sequence[Issuer]) -> None:
        self._issuers = {issuer.issuer: (issuer, _key_source(issuer)) for issuer in issuers}
        self._verified = cachetools.LRUCache[str, _Identity](maxsize=10_000)

    async def caller(self, headers: Mapping[str, str]) -> Caller:
        token = bearer_token(headers)
        identity = self._verified.get(token)
        # A token that was verified must still stop working when its issuer withdraws the key.
        if identity is None or identity.keys is not await identity.source.keys(identity.key_id):
            identity = self._verified[token] = await self._verify(token)
        if identity.expires_at <= time.time():
            raise TokenExpired
        return _caller(identity, headers)

    async def _verify(self, token: str) -> _Identity:
        try:
            unverified = jwt.decode_complete(token, options={"verify_signature": False})
            named = unverified["payload"].get("iss")
            if not isinstance(named, str) or named not in self._issuers:
                raise Unauthenticated("The token's issuer is not trusted.")
            (issuer, source), key_id = self._issuers[named], unverified["header"].get("kid")
            keys = await source.keys(key_id)
            claims = _claims(token, issuer, keys)
            expires_at = float(claims["exp"])
        except jwt.ExpiredSignatureError:
            raise TokenExpired from None
        except jwt.MissingRequiredClaimError as error:
            raise Unauthenticated(f"The token has no `{error.claim}` claim.") from None
        except jwt.InvalidAudienceError:
            raise Unauthenticated("The token is for another audience.") from None
        except (jwt.PyJWTError, TypeError, ValueError, OverflowError, RecursionError):
            raise Unauthenticated("The token is not a validly signed JWT.") from None
        role = Role[name.upper()] if (name := issuer.role(claims)) else None
        return _Identity(role, issuer.tenant(claims), issuer.user(claims), expires_at, source, key_id, keys)


def _key_source(issuer: Issuer) -> KeyFile | KeySet:
    if issuer.public_key_file:
        return KeyFile(issuer.public_key_file)
    return KeySet(str(issuer.jwks_url), issuer.jwks_token_file, issuer.jwks_ca_file)


def _claims(token: str, issuer: Issuer, keys: Keys) -> dict[str, Any]:
    for key in keys:
        # PyJWT raises the last two when a token's algorithm does not suit the key.
        with contextlib.suppress(jwt.InvalidSignatureError, jwt.InvalidKeyError, TypeError):
            return jwt.decode(
                token,
                key,
                algorithms=issuer.algorithms,
                audience=issuer.audience,
                issuer=issuer.issuer,
                leeway=_CLOCK_SKEW_SECONDS,
                options={"require": ["exp", "iss", "aud", "sub"]},
            )
    raise jwt.InvalidSignatureError


def _caller(identity: _Identity, headers: Mapping[str, str]) -> Caller:
    if identity.role is Role.PLATFORM:
        tenant, user = unquote(headers.get("wakeline-tenant", "")), unquote(headers.get("wakeline-user", ""))
        # Without a tenant, reads would find nothing, which would look like a tenant with no data.
        if not is_id(tenant):
            raise TenantRequired
        # A blank `wakeline-user` must narrow to nothing, not widen to the whole tenant.
        needs_user = "wakeline-user" in headers
    else:
        tenant, user, needs_user = identity.tenant, identity.user, identity.role is Role.MEMBER
    if identity.role is None or not is_id(tenant) or (needs_user and not is_id(user)):
        return NOBODY
    return Caller(tenant, identity.role, user if is_id(user) else "", expires_at=identity.expires_at)

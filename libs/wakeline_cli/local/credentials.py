"""Generates and stores the local platform's keys and passwords, and signs its tokens."""

import hmac
import json
import secrets
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import jwt
from cryptography.fernet import Fernet
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from wakeline_chassis.identity.local_operator import LOCAL_TENANT, LOCAL_USER
from wakeline_chassis.services import Service
from wakeline_cli.host.files import write_once, write_private
from wakeline_cli.local.home import Home

if TYPE_CHECKING:
    from wakeline_chassis.database.provision import RoleUrls

_ISSUER = "wakeline-local"
_AUDIENCE = "wakeline"
_ALGORITHM = "ES256"


class Credentials:
    def __init__(self, home: Home) -> None:
        self._keys = home.keys
        self._signing_key = write_once(home.keys / "signing.pem", _new_signing_key)
        self._seed = write_once(home.keys / "passwords.seed", secrets.token_hex)

    def password(self, purpose: str) -> str:
        """Derives a stable password for a purpose from the home's seed. One password does not reveal another."""
        return hmac.new(self._seed.encode(), purpose.encode(), "sha256").hexdigest()[:40]

    def token(self, claims: Mapping[str, object], seconds: int) -> str:
        """Signs a JWT that expires after `seconds`. Claims whose value is None are omitted."""
        claims = {"iss": _ISSUER, "aud": _AUDIENCE, "exp": int(time.time()) + seconds, **claims}
        payload = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(payload, self._signing_key, _ALGORITHM)

    def issuers(self) -> str:
        """Returns the WAKELINE_ISSUERS value that makes services trust this home's tokens, by their public key."""
        public_key = serialization.load_pem_private_key(self._signing_key.encode(), None).public_key()
        pem = public_key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
        path = self._keys / "verifying.pem"
        write_private(path, pem.decode())
        issuer = {
            "issuer": _ISSUER,
            "audience": _AUDIENCE,
            "public_key_file": str(path),
            "algorithms": [_ALGORITHM],
            "roles": {role: role for role in ("member", "operator", "platform")},
        }
        return json.dumps([issuer])

    def encryption_keys_file(self) -> Path:
        path = self._keys / "encryption.keys"
        write_once(path, lambda: f"{Fernet.generate_key().decode()}\n")
        return path

    async def database_roles(self, admin_url: str, service: Service) -> "RoleUrls":
        """Creates the service's schema and roles, if they are missing."""
        from wakeline_chassis.database.provision import provision

        return await provision(admin_url, service.schema, lambda kind: self.password(f"{service.schema}.{kind}"))


class RotatingToken:
    """A token file that is rewritten long before its token expires."""

    LIFETIME_SECONDS = 12 * 3600
    RENEW_SECONDS = 3600

    def __init__(self, path: Path, credentials: Credentials, claims: Mapping[str, object]) -> None:
        self._path = path
        self._credentials = credentials
        self._claims = claims
        self._written_at = 0.0

    def refresh(self) -> None:
        # Tokens expire by the wall clock. A timer would stand still while a laptop sleeps.
        now = time.time()
        if abs(now - self._written_at) > self.RENEW_SECONDS or not self._path.exists():
            write_private(self._path, self._credentials.token(self._claims, self.LIFETIME_SECONDS))
            self._written_at = now


def operator_token(home: Home, credentials: Credentials) -> RotatingToken:
    claims = {"tenant": LOCAL_TENANT, "sub": LOCAL_USER, "role": "operator"}
    return RotatingToken(home.operator_token, credentials, claims)


def _new_signing_key() -> str:
    key = ec.generate_private_key(ec.SECP256R1())
    encoding, layout = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(encoding, layout, serialization.NoEncryption()).decode()

"""Creates, parses and hashes run tokens, the bearer tokens for a task's tools. Only a token's hash is stored."""

import base64
import hashlib
import re
import secrets

from wakeline._ids_and_utf8 import is_id
from wakeline_github_publisher.errors import RunTokenInvalid

PREFIX = "wlr_"

_SHAPE = re.compile(rf"{PREFIX}[0-9a-f]{{64}}([A-Za-z0-9_-]+)")


def mint(tenant: str) -> str:
    """Creates a run token that encodes its tenant, so it can be looked up under that tenant's row-level security."""
    return PREFIX + secrets.token_hex(32) + base64.urlsafe_b64encode(tenant.encode()).decode().rstrip("=")


def tenant_of(token: str) -> str:
    shaped = _SHAPE.fullmatch(token)
    try:
        tenant = base64.urlsafe_b64decode(shaped[1] + "==").decode() if shaped else ""
    except ValueError:
        tenant = ""
    if not is_id(tenant):
        raise RunTokenInvalid
    return tenant


def hashed(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()

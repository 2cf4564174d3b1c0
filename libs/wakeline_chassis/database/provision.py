"""Creates a service's PostgreSQL schema and its three roles: owner, server and worker."""

import base64
import hashlib
import hmac
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, urlsplit

from wakeline_chassis.database.engine import connect, failures_as_startup_errors
from wakeline_chassis.errors import StartupError

RoleKind = Literal["owner", "server", "worker"]
ROLE_KINDS: tuple[RoleKind, ...] = ("owner", "server", "worker")

_MAX_NAME_BYTES = 63
_COMMAND_SECONDS = 60
_SERVING_ROLE_SETTINGS = {
    "statement_timeout": "30s",
    "idle_in_transaction_session_timeout": "30s",
    # A custom plan assumes that a tenant missing from the statistics has one row. Any index that begins with the tenant
    # then seems as good as the primary key, and each look-up reads all of the tenant's rows.
    "plan_cache_mode": "force_generic_plan",
    # A cached plan is still used after the small table that it was made for has grown.
    "enable_seqscan": "off",
    # JIT compilation takes longer than any of these queries, and an unavoidable sequential scan would trigger it.
    "jit": "off",
}
# PostgreSQL's own default.
_SCRAM_ITERATIONS = 4096


class RoleUrls(NamedTuple):
    owner: str
    """The URL of the role that owns the schema and runs migrations."""
    server: str
    """The URL of the role that serves calls, within one tenant at a time."""
    worker: str
    """The URL of the role that relays the outbox and claims work, across tenants."""


async def provision(admin_url: str, schema: str, password: Callable[[RoleKind], str]) -> RoleUrls:
    """Idempotently creates the schema and its roles, and returns their URLs. The admin must be allowed to create both.

    Passwords must be ASCII, which SCRAM does not normalize, and random, because each role's comment holds a digest.
    """
    async with _as_admin(admin_url, "create roles") as admin, admin.transaction():
        await admin.execute("SELECT pg_advisory_xact_lock(hashtext('wakeline.provision'))")
        database, encoding = await admin.fetchrow("SELECT current_database()::text, current_setting('server_encoding')")
        if encoding != "UTF8":
            raise StartupError(f"The database {database} has the encoding {encoding}. It needs UTF8.")
        roles = {kind: f"{_prefix(database, schema)}_{kind}" for kind in ROLE_KINDS}
        for kind, role in roles.items():
            await _create_role(admin, role, password(kind), database, schema, serves=kind != "owner")
        await _create_schema(admin, schema, roles)
    return RoleUrls(*(_url(admin_url, database, roles[kind], password(kind)) for kind in ROLE_KINDS))


async def has_other_passwords(
    admin_url: str, schema: str, password: Callable[[RoleKind], str], *, own_database: bool
) -> bool:
    """Says whether `provision` would change the password of an existing role."""
    async with _as_admin(admin_url, "read the roles") as admin:
        database = await admin.fetchval("SELECT current_database()::text")
        prefix = _prefix(_own_database(database, schema) if own_database else database, schema)
        wanted = {f"{prefix}_{kind}": _fingerprint(password(kind)) for kind in ROLE_KINDS}
        query = "SELECT rolname, shobj_description(oid, 'pg_authid') FROM pg_roles WHERE rolname = ANY($1)"
        return any(comment != wanted[role] for role, comment in await admin.fetch(query, list(wanted)))


async def create_database(admin_url: str, schema: str) -> str:
    """Creates a dedicated database for the schema on the same server, and returns the administrator's URL for it."""
    async with _as_admin(admin_url, "create a database") as admin:
        database = _own_database(await admin.fetchval("SELECT current_database()::text"), schema)
        if len(database.encode()) > _MAX_NAME_BYTES:
            raise StartupError(f"The name {database} is longer than PostgreSQL's {_MAX_NAME_BYTES} bytes.")
        if not await admin.fetchval("SELECT true FROM pg_database WHERE datname = $1", database):
            await _run_ddl(admin, "CREATE DATABASE %I TEMPLATE template0 ENCODING 'UTF8'", database)
        await _run_ddl(admin, "REVOKE ALL ON DATABASE %I FROM PUBLIC", database)
    return urlsplit(admin_url)._replace(path=f"/{quote(database, safe='')}").geturl()


@asynccontextmanager
async def _as_admin(admin_url: str, doing: str) -> AsyncIterator[Any]:
    with failures_as_startup_errors(admin_url, doing):
        admin = await connect(admin_url, answer_seconds=_COMMAND_SECONDS)
        try:
            yield admin
        finally:
            await admin.close()


def _own_database(beside: str, schema: str) -> str:
    return f"{beside}_{schema}"


def _prefix(database: str, schema: str) -> str:
    """Returns the prefix of a schema's role names. It includes the database's name, because roles are server-wide."""
    if len(f"{database}_{schema}_server".encode()) > _MAX_NAME_BYTES:
        database = hashlib.sha256(database.encode()).hexdigest()[:16]
    return f"{database}_{schema}"


async def _create_role(admin: Any, role: str, password: str, database: str, schema: str, *, serves: bool) -> None:
    if not await admin.fetchval("SELECT true FROM pg_roles WHERE rolname = $1", role):
        await _run_ddl(admin, "CREATE ROLE %I LOGIN", role)
    await _run_ddl(admin, "ALTER ROLE %I PASSWORD %L", role, _verifier(role, password))
    await _run_ddl(admin, "COMMENT ON ROLE %I IS %L", role, _fingerprint(password))
    await _run_ddl(admin, "GRANT CONNECT ON DATABASE %I TO %I", database, role)
    # Set on the role, not by the client, so that they also hold behind a transaction pooler.
    await _run_ddl(admin, "ALTER ROLE %I SET search_path = %I", role, schema)
    if serves:
        for name, value in _SERVING_ROLE_SETTINGS.items():
            await _run_ddl(admin, "ALTER ROLE %I SET %I = %L", role, name, value)


def _verifier(role: str, password: str) -> str:
    """Computes a SCRAM verifier (RFC 5803), which is sent instead of the password as PostgreSQL may log statements.

    The salt is fixed: PgBouncer logs in with the keys that its clients proved, and a new salt would invalidate them.
    """
    salt = hashlib.sha256(role.encode()).digest()[:16]
    salted = hashlib.pbkdf2_hmac("sha256", password.encode("ascii"), salt, _SCRAM_ITERATIONS)
    keys = (
        hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest(),
        hmac.digest(salted, b"Server Key", "sha256"),
    )
    encoded_salt, stored_key, server_key = (base64.b64encode(each).decode() for each in (salt, *keys))
    return f"SCRAM-SHA-256${_SCRAM_ITERATIONS}:{encoded_salt}${stored_key}:{server_key}"


def _fingerprint(password: str) -> str:
    """Returns a digest of the password to store in the role's comment, as only a superuser may read a verifier back."""
    return f"Wakeline password {hmac.digest(password.encode(), b'fingerprint', 'sha256').hex()[:16]}"


async def _create_schema(admin: Any, schema: str, roles: dict[RoleKind, str]) -> None:
    # On a managed server the administrator is no superuser, and can give a schema only to a role it holds.
    if not await admin.fetchval("SELECT rolsuper FROM pg_roles WHERE rolname = current_user"):
        await _run_ddl(admin, "GRANT %I TO CURRENT_USER", roles["owner"])
    await _run_ddl(admin, "CREATE SCHEMA IF NOT EXISTS %I AUTHORIZATION %I", schema, roles["owner"])
    await _run_ddl(admin, "GRANT USAGE ON SCHEMA %I TO %I, %I", schema, roles["server"], roles["worker"])


async def _run_ddl(admin: Any, template: str, *values: str) -> None:
    """Runs a DDL statement, quoting its values with PostgreSQL's `format`, because DDL takes no bind parameters."""
    await admin.execute(await admin.fetchval("SELECT format($1, VARIADIC $2::text[])", template, values))


def _url(admin_url: str, database: str, role: str, password: str) -> str:
    parts = urlsplit(admin_url)
    netloc = f"{quote(role, safe='')}:{quote(password, safe='')}@{parts.netloc.rpartition('@')[2]}"
    return parts._replace(netloc=netloc, path=f"/{quote(database, safe='')}").geturl()

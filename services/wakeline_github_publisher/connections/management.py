"""Binds installations to a tenant, changes them and lets them go."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from wakeline.publisher.v1 import connection_pb2
from wakeline.publisher.v1.admin_pb2 import CreateConnectionRequest, UpdateConnectionRequest
from wakeline.publisher.v1.connection_pb2 import AppCredentials, ConnectionSettings
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.protobuf import digest
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.entities import connection as rules
from wakeline_github_publisher.entities.connection import DELETED, Connection
from wakeline_github_publisher.errors import ConnectionChanged, ConnectionExists, ConnectionNotFound
from wakeline_github_publisher.github import app_api
from wakeline_github_publisher.github.client_factory import GitHub
from wakeline_github_publisher.store import activity_log, installations, revisions, throttles
from wakeline_github_publisher.store.credential_cipher import Vault
from wakeline_github_publisher.store.records import connections


class _Proof(NamedTuple):
    app_login: str
    permissions: Mapping[str, str]


@dataclass(frozen=True)
class Connections:
    database: Database
    github: GitHub
    vault: Vault

    async def create(self, caller: Caller, request: CreateConnectionRequest) -> Connection:
        request.owner = caller.owner_for(request.owner)
        self._check(request.settings)
        asked = digest(request)
        async with self.database.transaction(caller) as tx:
            connection = await connections.find(tx, connection_id=request.connection_id)
        if connection is None:
            await self._find_installation(request)
            proof = await self._prove(request.settings, request.credentials)
            async with self.database.transaction(caller) as tx:
                connection = await self._insert(tx, request, asked, proof)
        if connection.digest != asked or connection.is_deleted:
            raise ConnectionExists
        return connection

    async def update(self, caller: Caller, request: UpdateConnectionRequest) -> Connection:
        async with self.database.transaction(caller) as tx:
            connection = await existing(tx, request.connection_id)
        self._check(request.settings)
        if not self._needs_change(connection, request):
            return connection
        proof = None
        if self._is_rebinding(connection, request):
            if not request.HasField("credentials"):
                # Stored credentials are never sent to an address that their holder did not choose.
                raise InvalidArgument({"credentials": "is required to change the URL, the App or the installation"})
            proof = await self._prove(request.settings, request.credentials)
        async with self.database.transaction(caller) as tx:
            connection = await existing(tx, request.connection_id, lock=True)
            return (
                await self._change(tx, connection, request, proof)
                if self._needs_change(connection, request)
                else connection
            )

    async def reseal(self, tx: Transaction) -> int:
        stored = await connections.all(tx, connections.select(tx).with_for_update(key_share=True))
        live = [connection for connection in stored if not connection.is_deleted]
        for connection in live:
            sealed = self.vault.seal(self.vault.open(connection.sealed_credentials))
            await connections.update(tx, connection, sealed_credentials=sealed)
            await activity_log.note(tx, connection, "credentials_resealed")
        return len(live)

    def _check(self, settings: ConnectionSettings) -> None:
        settings.api_url = settings.api_url.rstrip("/")
        if not self.github.allows(settings.api_url):
            raise InvalidArgument({"settings.api_url": "is not among the deployment's WAKELINE_GITHUB_API_URLS"})
        rules.check_settings(settings)

    async def _find_installation(self, request: CreateConnectionRequest) -> None:
        if request.settings.installation_id:
            return
        if not app_api.is_full_name(request.repository):
            raise InvalidArgument({"repository": "must be owner/name, unless settings.installation_id is given"})
        app = self.github.unbound(request.settings, request.credentials)
        request.settings.installation_id = await app_api.installation_id(app, request.repository)

    async def _prove(self, settings: ConnectionSettings, credentials: AppCredentials) -> _Proof:
        installation = self.github.unbound(settings, credentials)
        permissions = await app_api.granted_permissions(installation)
        rules.check_permissions(permissions)
        return _Proof(await app_api.app_login(installation), permissions)

    async def _insert(
        self, tx: Transaction, request: CreateConnectionRequest, asked: bytes, proof: _Proof
    ) -> Connection:
        connection = Connection(
            connection_id=request.connection_id,
            owner=request.owner,
            settings=request.settings,
            sealed_credentials=self.vault.seal(request.credentials),
            app_login=proof.app_login,
            permissions=proof.permissions,
            digest=asked,
            create_time=tx.now,
            recovered_time=tx.now,
        )
        if not await connections.insert_new(tx, connection):
            return await connections.get(tx, connection_id=request.connection_id)
        await installations.bind(tx, connection)
        await throttles.create(tx, connection.connection_id)
        await activity_log.note(tx, connection, "connected", f"installation {request.settings.installation_id}")
        await _revise(tx, connection, request.settings, before=None)
        tx.schedule(work_kinds.RECOVERY, connection.connection_id)
        return await connections.update(tx, connection, settings=request.settings)

    async def _change(
        self, tx: Transaction, connection: Connection, request: UpdateConnectionRequest, proof: _Proof | None
    ) -> Connection:
        await _revise(tx, connection, request.settings, before=connection)
        connection = await connections.update(
            tx, connection, settings=request.settings, revision=connection.revision + 1
        )
        await activity_log.note(tx, connection, "rebound" if proof else "settings_changed", f"etag {connection.etag}")
        if proof is None:
            return connection
        await installations.bind(tx, connection)
        return await connections.update(
            tx,
            connection,
            sealed_credentials=self.vault.seal(request.credentials),
            app_login=proof.app_login,
            permissions=proof.permissions,
            status=connection_pb2.CONNECTION_STATUS_ACTIVE,
            generation=connection.generation + 1,
        )

    def _needs_change(self, connection: Connection, request: UpdateConnectionRequest) -> bool:
        rules.keep_revisions(request.settings, connection)
        if connection.settings == request.settings and not self._is_rebinding(connection, request):
            return False
        if connection.etag != request.etag:
            raise ConnectionChanged
        return True

    def _is_rebinding(self, connection: Connection, request: UpdateConnectionRequest) -> bool:
        if not rules.names_same_installation(connection.settings, request.settings):
            return True
        return request.HasField("credentials") and not (
            connection.is_active and self.vault.holds(connection.sealed_credentials, request.credentials)
        )


async def existing(tx: Transaction, connection_id: str, *, lock: bool = False) -> Connection:
    connection = await connections.get(tx, connection_id=connection_id, lock=lock)
    if connection.is_deleted:
        raise ConnectionNotFound
    return connection


async def delete(tx: Transaction, connection_id: str) -> None:
    """The row stays, because its tasks are a record and its id must not be used again."""
    connection = await connections.get(tx, connection_id=connection_id, lock=True)
    if not connection.is_deleted:
        await connections.update(tx, connection, status=DELETED, sealed_credentials=b"")
        await installations.unbind(tx, connection)
        await activity_log.note(tx, connection, "disconnected")


async def set_standing(tx: Transaction, checked: Connection, permissions: Mapping[str, str] | None) -> None:
    """Records what GitHub said of the installation: its permissions, or None if it refused a token."""
    connection = await connections.get(tx, connection_id=checked.connection_id, lock=True)
    if connection.is_deleted or connection.generation != checked.generation:
        return
    if permissions is not None:
        await connections.update(
            tx, connection, status=connection_pb2.CONNECTION_STATUS_ACTIVE, permissions=permissions
        )
    elif connection.is_active:
        suspended = connection_pb2.CONNECTION_STATUS_SUSPENDED
        await connections.update(tx, connection, status=suspended, generation=connection.generation + 1)
    if connection.is_active == (permissions is None):
        await activity_log.note(tx, connection, "suspended" if connection.is_active else "resumed")


async def _revise(
    tx: Transaction, connection: Connection, settings: ConnectionSettings, before: Connection | None
) -> None:
    for reviewer in rules.keep_revisions(settings, before):
        await revisions.add(tx, connection.connection_id, reviewer)
        await activity_log.note(tx, connection, "policy_revised", f"{reviewer.name} revision {reviewer.revision}")

"""Creates, updates, suspends and deletes connections, after verifying their credentials with GitHub."""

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
from wakeline_chassis.protobuf_conversion import digest
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.connections import validation
from wakeline_github_publisher.entities.connection import DELETED, Connection
from wakeline_github_publisher.errors import ConnectionChanged, ConnectionExists, ConnectionNotFound, RepositoryNotFound
from wakeline_github_publisher.github import app_api
from wakeline_github_publisher.github.client_factory import ClientFactory
from wakeline_github_publisher.github.job_client import JOB_LOGIN
from wakeline_github_publisher.store import activity_log, throttles
from wakeline_github_publisher.store.credential_cipher import CredentialCipher
from wakeline_github_publisher.store.queries import connections


class _Verification(NamedTuple):
    app_login: str
    permissions: Mapping[str, str]


@dataclass(frozen=True)
class ConnectionManager:
    database: Database
    github: ClientFactory
    cipher: CredentialCipher

    async def create(self, caller: Caller, request: CreateConnectionRequest) -> Connection:
        request.owner = caller.owner_for(request.owner)
        self._check_settings(request.settings)
        validation.check_credentials(request.settings, request.credentials)
        request_digest = digest(request)
        async with self.database.transaction(caller) as tx:
            connection = await connections.find(tx, connection_id=request.connection_id)
        if connection is None:
            await self._fill_in_installation_id(request)
            verification = await self._verify(request.settings, request.credentials)
            async with self.database.transaction(caller) as tx:
                connection = await self._insert(tx, request, request_digest, verification)
        if connection.digest != request_digest or connection.is_deleted:
            raise ConnectionExists
        return connection

    async def update(self, caller: Caller, request: UpdateConnectionRequest) -> Connection:
        async with self.database.transaction(caller) as tx:
            connection = await get_connection(tx, request.connection_id)
        self._check_settings(request.settings)
        if connection.job or request.settings.HasField("job"):
            raise InvalidArgument({"settings.job": "is for a connection that is never changed. Create another"})
        if not self._needs_change(connection, request):
            return connection
        verification = None
        if self._is_rebinding(connection, request):
            if not request.HasField("credentials"):
                # Stored credentials are never sent to an address that their holder did not choose.
                raise InvalidArgument({"credentials": "is required to change the URL, the App or the installation"})
            validation.check_credentials(request.settings, request.credentials)
            verification = await self._verify(request.settings, request.credentials)
        async with self.database.transaction(caller) as tx:
            connection = await get_connection(tx, request.connection_id, lock=True)
            if not self._needs_change(connection, request):
                return connection
            return await self._apply_update(tx, connection, request, verification)

    async def reencrypt_credentials(self, tx: Transaction) -> int:
        live = [connection for connection in await connections.lock_all(tx) if not connection.is_deleted]
        for connection in live:
            sealed = self.cipher.encrypt(self.cipher.decrypt(connection.sealed_credentials))
            await connections.update(tx, connection, sealed_credentials=sealed)
            await activity_log.record(tx, connection, "credentials_resealed")
        return len(live)

    def _check_settings(self, settings: ConnectionSettings) -> None:
        settings.api_url = settings.api_url.rstrip("/")
        if not self.github.allows(settings.api_url):
            raise InvalidArgument({"settings.api_url": "is not among the deployment's WAKELINE_GITHUB_API_URLS"})
        validation.check_settings(settings)

    async def _fill_in_installation_id(self, request: CreateConnectionRequest) -> None:
        if request.settings.installation_id or request.settings.HasField("job"):
            return
        if not app_api.is_full_name(request.repository):
            raise InvalidArgument({"repository": "must be owner/name, unless settings.installation_id is given"})
        app = self.github.unsaved_installation(request.settings, request.credentials)
        request.settings.installation_id = await app_api.installation_id(app, request.repository)

    async def _verify(self, settings: ConnectionSettings, credentials: AppCredentials) -> _Verification:
        installation = self.github.unsaved_installation(settings, credentials)
        if installation.is_job:
            # GitHub tells a job's token neither its permissions nor its App.
            name = settings.job.repository
            if not (app_api.is_full_name(name) and await app_api.repository(installation, name)):
                raise RepositoryNotFound
            return _Verification(JOB_LOGIN, {})
        permissions = await app_api.granted_permissions(installation)
        validation.check_permissions(permissions)
        return _Verification(await app_api.app_login(installation), permissions)

    async def _insert(
        self, tx: Transaction, request: CreateConnectionRequest, request_digest: bytes, verification: _Verification
    ) -> Connection:
        connection = Connection(
            connection_id=request.connection_id,
            owner=request.owner,
            settings=request.settings,
            sealed_credentials=self.cipher.encrypt(request.credentials),
            app_login=verification.app_login,
            permissions=verification.permissions,
            digest=request_digest,
            create_time=tx.now,
            recovered_time=tx.now,
        )
        if not await connections.insert_new(tx, connection):
            return await connections.get(tx, connection_id=request.connection_id)
        if not connection.job:
            # Only an App receives webhooks.
            await connections.bind_installation(tx, connection)
            tx.schedule(work_kinds.RECOVERY, connection.connection_id)
        await throttles.create(tx, connection.connection_id)
        source = connection.settings.job.url or f"installation {request.settings.installation_id}"
        await activity_log.record(tx, connection, "connected", source)
        await _add_policy_revisions(tx, connection, request.settings, before=None)
        return await connections.update(tx, connection, settings=request.settings)

    async def _apply_update(
        self,
        tx: Transaction,
        connection: Connection,
        request: UpdateConnectionRequest,
        verification: _Verification | None,
    ) -> Connection:
        await _add_policy_revisions(tx, connection, request.settings, before=connection)
        connection = await connections.update(
            tx, connection, settings=request.settings, revision=connection.revision + 1
        )
        await activity_log.record(
            tx, connection, "rebound" if verification else "settings_changed", f"etag {connection.etag}"
        )
        if verification is None:
            return connection
        await connections.bind_installation(tx, connection)
        return await connections.update(
            tx,
            connection,
            sealed_credentials=self.cipher.encrypt(request.credentials),
            app_login=verification.app_login,
            permissions=verification.permissions,
            status=connection_pb2.CONNECTION_STATUS_ACTIVE,
            generation=connection.generation + 1,
        )

    def _needs_change(self, connection: Connection, request: UpdateConnectionRequest) -> bool:
        validation.keep_revisions(request.settings, connection)
        if connection.settings == request.settings and not self._is_rebinding(connection, request):
            return False
        if connection.etag != request.etag:
            raise ConnectionChanged
        return True

    def _is_rebinding(self, connection: Connection, request: UpdateConnectionRequest) -> bool:
        if not validation.names_same_installation(connection.settings, request.settings):
            return True
        return request.HasField("credentials") and not (
            connection.is_active and self.cipher.contains(connection.sealed_credentials, request.credentials)
        )


async def get_connection(tx: Transaction, connection_id: str, *, lock: bool = False) -> Connection:
    connection = await connections.get(tx, connection_id=connection_id, lock=lock)
    if connection.is_deleted:
        raise ConnectionNotFound
    return connection


async def delete_connection(tx: Transaction, connection_id: str) -> None:
    """Marks a connection deleted and erases its credentials. The row stays, for its tasks and to reserve its id."""
    connection = await connections.get(tx, connection_id=connection_id, lock=True)
    if not connection.is_deleted:
        await connections.update(tx, connection, status=DELETED, sealed_credentials=b"")
        await connections.unbind_installation(tx, connection)
        await activity_log.record(tx, connection, "disconnected")


async def update_installation_status(
    tx: Transaction, checked: Connection, permissions: Mapping[str, str] | None
) -> None:
    """Activates a connection with the permissions that GitHub reported, or suspends it if `permissions` is None."""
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
        await activity_log.record(tx, connection, "suspended" if connection.is_active else "resumed")


async def _add_policy_revisions(
    tx: Transaction, connection: Connection, settings: ConnectionSettings, before: Connection | None
) -> None:
    for reviewer in validation.keep_revisions(settings, before):
        await connections.add_revision(tx, connection.connection_id, reviewer)
        await activity_log.record(tx, connection, "policy_revised", f"{reviewer.name} revision {reviewer.revision}")

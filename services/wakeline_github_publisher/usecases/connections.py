"""Binds installations to a tenant, and accounts to its users."""

from dataclasses import dataclass

from wakeline.publisher.v1.admin_pb2 import CreateConnectionRequest, UpdateConnectionRequest
from wakeline.publisher.v1.connection_pb2 import AccountLink, AppCredentials, ConnectionSettings
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.digest import digest
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.identity.caller import Caller
from wakeline_github_publisher.domain.connection import Connection, check_permissions, check_reviewers
from wakeline_github_publisher.domain.errors import AccountLinked, ConnectionChanged, ConnectionExists
from wakeline_github_publisher.github.gateway import GitHub
from wakeline_github_publisher.store import installations
from wakeline_github_publisher.store.records import connections
from wakeline_github_publisher.store.vault import Vault


@dataclass(frozen=True)
class Connections:
    database: Database
    github: GitHub
    vault: Vault

    async def create(self, caller: Caller, request: CreateConnectionRequest) -> Connection:
        request.owner = caller.owner_for(request.owner)
        self._check(request.settings)
        async with self.database.transaction(caller) as tx:
            connection = await connections.find(tx, connection_id=request.connection_id)
        if connection is None:
            app_login = await self._prove(request.settings, request.credentials)
            async with self.database.transaction(caller) as tx:
                connection = await self._insert(tx, request, app_login)
        if connection.digest != digest(request):
            raise ConnectionExists
        return connection

    async def update(self, caller: Caller, request: UpdateConnectionRequest) -> Connection:
        async with self.database.transaction(caller) as tx:
            connection = await connections.get(tx, connection_id=request.connection_id)
        self._check(request.settings)
        if not self._needs_change(connection, request):
            return connection
        app_login = await self._prove(request.settings, request.credentials)
        async with self.database.transaction(caller) as tx:
            connection = await connections.get(tx, connection_id=request.connection_id, lock=True)
            if self._needs_change(connection, request):
                connection = await connections.update(
                    tx,
                    connection,
                    settings=request.settings,
                    sealed_credentials=self.vault.seal(request.credentials),
                    app_login=app_login,
                    revision=connection.revision + 1,
                )
                await installations.bind(tx, connection)
        return connection

    def _check(self, settings: ConnectionSettings) -> None:
        settings.api_url = settings.api_url.rstrip("/")
        if not self.github.allows(settings.api_url):
            raise InvalidArgument({"settings.api_url": "is not among the deployment's WAKELINE_GITHUB_API_URLS"})
        check_reviewers(settings)

    async def _prove(self, settings: ConnectionSettings, credentials: AppCredentials) -> str:
        installation = self.github.installation(settings, credentials)
        check_permissions(await installation.granted_permissions())
        return await installation.app_login()

    async def _insert(self, tx: Transaction, request: CreateConnectionRequest, app_login: str) -> Connection:
        connection = Connection(
            connection_id=request.connection_id,
            owner=request.owner,
            settings=request.settings,
            sealed_credentials=self.vault.seal(request.credentials),
            app_login=app_login,
            revision=1,
            digest=digest(request),
            create_time=tx.now,
        )
        if not await connections.insert_new(tx, connection):
            return await connections.get(tx, connection_id=request.connection_id)
        await installations.bind(tx, connection)
        return connection

    def _needs_change(self, connection: Connection, request: UpdateConnectionRequest) -> bool:
        if connection.settings == request.settings and self.vault.holds(
            connection.sealed_credentials, request.credentials
        ):
            return False
        if connection.etag != request.etag:
            raise ConnectionChanged
        return True


async def link_account(tx: Transaction, connection_id: str, link: AccountLink) -> None:
    connection = await connections.get(tx, connection_id=connection_id)
    await installations.link(tx, connection, link.github_account_id, link.user)
    if await installations.linked_user(tx, connection, link.github_account_id) != link.user:
        raise AccountLinked

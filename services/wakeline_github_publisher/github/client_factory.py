"""From a stored connection to a client for it."""

from collections.abc import Collection
from datetime import timedelta

from wakeline.publisher.v1.connection_pb2 import AppCredentials, ConnectionSettings
from wakeline_chassis.database.database import Database
from wakeline_github_publisher.entities.connection import Connection
from wakeline_github_publisher.github.errors import AccessWithdrawn, NotSent
from wakeline_github_publisher.github.installation import TOKEN_REUSE_SECONDS, Installation, TokenCache
from wakeline_github_publisher.github.repository import Repository
from wakeline_github_publisher.github.transport import Transport
from wakeline_github_publisher.store.credential_cipher import Vault
from wakeline_github_publisher.store.throttles import Throttle


class GitHub:
    def __init__(
        self,
        transport: Transport,
        database: Database,
        vault: Vault,
        allowed_urls: Collection[str],
        write_interval: timedelta,
    ) -> None:
        self._transport = transport
        self._database = database
        self._vault = vault
        self._allowed_urls = {url.rstrip("/") for url in allowed_urls}
        self._write_interval = write_interval
        self._tokens = TokenCache(maxsize=10_000, ttl=TOKEN_REUSE_SECONDS)

    def allows(self, api_url: str) -> bool:
        """A tenant that could name any URL could make this service call into the cluster."""
        return api_url in self._allowed_urls

    def unbound(self, settings: ConnectionSettings, credentials: AppCredentials) -> Installation:
        return Installation(self._transport, self._tokens, settings, credentials.private_key, throttle=None)

    def installation(self, tenant: str, connection: Connection) -> Installation:
        if connection.is_deleted:
            raise AccessWithdrawn("The connection was deleted.")
        if not self.allows(connection.settings.api_url):
            raise NotSent("The connection's URL is no longer among WAKELINE_GITHUB_API_URLS.")
        key = self._vault.open(connection.sealed_credentials).private_key
        return Installation(self._transport, self._tokens, connection.settings, key, self.throttle(tenant, connection))

    def repository(self, tenant: str, connection: Connection, repository_id: int, full_name: str) -> Repository:
        return Repository(self.installation(tenant, connection), connection.app_login, repository_id, full_name)

    def throttle(self, tenant: str, connection: Connection) -> Throttle:
        return Throttle(self._database, tenant, connection.connection_id, self._write_interval)

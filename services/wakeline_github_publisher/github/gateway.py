"""From a stored connection to a client for it."""

from collections.abc import Collection

from wakeline.publisher.v1.connection_pb2 import AppCredentials, ConnectionSettings
from wakeline_github_publisher.domain.connection import Connection
from wakeline_github_publisher.github.app import TOKEN_REUSE_SECONDS, Installation, TokenCache
from wakeline_github_publisher.github.errors import NotSent
from wakeline_github_publisher.github.repository import Repository
from wakeline_github_publisher.github.transport import Transport
from wakeline_github_publisher.store.vault import Vault


class GitHub:
    def __init__(self, transport: Transport, vault: Vault, allowed_urls: Collection[str]) -> None:
        self._transport = transport
        self._vault = vault
        self._allowed_urls = {url.rstrip("/") for url in allowed_urls}
        self._tokens = TokenCache(maxsize=10_000, ttl=TOKEN_REUSE_SECONDS)

    def allows(self, api_url: str) -> bool:
        """A tenant that could name any URL could make this service call into the cluster."""
        return api_url in self._allowed_urls

    def installation(self, settings: ConnectionSettings, credentials: AppCredentials) -> Installation:
        if not self.allows(settings.api_url):
            raise NotSent("The connection's URL is no longer among WAKELINE_GITHUB_API_URLS.")
        return Installation(self._transport, self._tokens, settings, credentials.private_key)

    def repository(self, connection: Connection, repository_id: int, full_name: str) -> Repository:
        installation = self.installation(connection.settings, self._vault.open(connection.sealed_credentials))
        return Repository(installation, connection.app_login, repository_id, full_name)

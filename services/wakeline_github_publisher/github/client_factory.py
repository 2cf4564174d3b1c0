"""Builds the GitHub clients for a stored connection's installation and repositories."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import timedelta

from wakeline.publisher.v1.connection_pb2 import AppCredentials, ConnectionSettings
from wakeline_chassis.database.database import Database
from wakeline_github_publisher.entities.connection import Connection
from wakeline_github_publisher.github.errors import AccessWithdrawn, NotSent
from wakeline_github_publisher.github.installation_client import TOKEN_REUSE_SECONDS, Installation, TokenCache
from wakeline_github_publisher.github.job_client import JobInstallation
from wakeline_github_publisher.github.recent_answers import AnswerCache, RecentAnswers, new_cache
from wakeline_github_publisher.github.repository_client import Repository
from wakeline_github_publisher.github.transport import Transport
from wakeline_github_publisher.store.credential_cipher import CredentialCipher
from wakeline_github_publisher.store.throttles import Throttle


@dataclass(frozen=True)
class ClientFactory:
    transport: Transport
    database: Database
    cipher: CredentialCipher
    allowed_urls: Collection[str]
    write_interval: timedelta
    unpaced_urls: Collection[str] = ()
    _tokens: TokenCache = field(default_factory=lambda: TokenCache(maxsize=10_000, ttl=TOKEN_REUSE_SECONDS))
    _answers: AnswerCache = field(default_factory=new_cache)

    def allows(self, api_url: str) -> bool:
        """Returns whether the deployment allows this API URL. The list stops tenants from calling into the cluster."""
        return _is_among(api_url, self.allowed_urls)

    def unsaved_installation(self, settings: ConnectionSettings, credentials: AppCredentials) -> Installation:
        return self._client(settings, credentials, throttle=None)

    def installation(self, tenant: str, connection: Connection) -> Installation:
        if connection.is_deleted:
            raise AccessWithdrawn("The connection was deleted.")
        if not self.allows(connection.settings.api_url):
            raise NotSent("The connection's URL is no longer among WAKELINE_GITHUB_API_URLS.")
        credentials = self.cipher.decrypt(connection.sealed_credentials)
        return self._client(connection.settings, credentials, self.throttle(tenant, connection))

    def repository(self, tenant: str, connection: Connection, repository_id: int, full_name: str) -> Repository:
        recent = RecentAnswers(self._answers, (tenant, connection.connection_id, connection.generation, repository_id))
        return Repository(self.installation(tenant, connection), connection.app_login, repository_id, full_name, recent)

    def throttle(self, tenant: str, connection: Connection) -> Throttle:
        is_unpaced = _is_among(connection.settings.api_url, self.unpaced_urls)
        return Throttle(
            self.database, tenant, connection.connection_id, timedelta() if is_unpaced else self.write_interval
        )

    def _client(
        self, settings: ConnectionSettings, credentials: AppCredentials, throttle: Throttle | None
    ) -> Installation:
        if settings.HasField("job"):
            return JobInstallation(self.transport, self._tokens, settings, "", throttle, credentials.job_token)
        return Installation(self.transport, self._tokens, settings, credentials.private_key, throttle)


def _is_among(api_url: str, configured: Collection[str]) -> bool:
    return api_url in {url.rstrip("/") for url in configured}

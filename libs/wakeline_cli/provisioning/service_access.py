"""Creates a service's PostgreSQL roles and RabbitMQ user, with passwords derived from a seed file."""

import hmac
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from wakeline_chassis.database.provision import create_database, has_other_passwords, provision
from wakeline_chassis.services import Service
from wakeline_cli.errors import BadInput
from wakeline_cli.host.files import write_once
from wakeline_cli.provisioning.broker import Broker
from wakeline_cli.text_files import BadFile, read_text
from wakeline_cli.url_variables import required_url

_SHORTEST_SEED = 32


class Access(NamedTuple):
    owner_url: str
    database_url: str
    worker_database_url: str
    rabbitmq_url: str


@dataclass(frozen=True)
class Plan:
    postgres_url: str
    postgres_address: str
    separate_databases: bool
    broker: Broker
    seed_file: Path
    seed: str

    @classmethod
    def from_environment(cls, seed_file: Path, postgres_address: str | None, *, separate_databases: bool) -> Self:
        url = required_url(
            "WAKELINE_POSTGRES_URL", "postgresql://USER:PASSWORD@HOST/DATABASE", "postgresql", "postgres"
        )
        if postgres_address is None:
            postgres_address = urlsplit(url).netloc.rpartition("@")[2]
        elif not re.fullmatch(r"([A-Za-z0-9._-]+|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?", postgres_address):
            raise BadInput("--postgres-address takes HOST:PORT, such as pooler.db.svc:5432.")
        return cls(url, postgres_address, separate_databases, Broker.from_environment(), seed_file, _seed(seed_file))

    async def check_passwords_unchanged(self, services: Sequence[Service]) -> None:
        """Rejects a seed that would change existing passwords, which would lock running replicas out."""
        for service in services:
            password = partial(self._password, service)
            with self.broker.administering() as vhost:
                differs_in_the_broker = vhost.has_other_password(service, password("broker"))
            if differs_in_the_broker or await has_other_passwords(
                self.postgres_url, service.schema, password, own_database=self.separate_databases
            ):
                problem = "This is a different seed" if self.seed_file.exists() else "The file does not exist"
                raise BadFile(
                    self.seed_file,
                    f"{problem}, and {service.name} already has its passwords. Nothing was changed."
                    " Give the seed that they were made with, or add --change-passwords.",
                )

    def save_seed(self) -> None:
        """Writes a new seed to its file. Call it before setting any password, so that each can be derived again."""
        if not self.seed_file.exists():
            write_once(self.seed_file, lambda: f"{self.seed}\n")
        if _seed(self.seed_file) != self.seed:
            raise BadFile(self.seed_file, "Another process has just written this file. Run the command again.")

    async def grant(self, service: Service) -> Access:
        # The broker is asked first, so that a mistake in its URL changes no password in the database.
        with self.broker.administering() as vhost:
            vhost.create()
            admin_url = self.postgres_url
            if self.separate_databases:
                admin_url = await create_database(admin_url, service.schema)
            roles = await provision(admin_url, service.schema, partial(self._password, service))
            password = self._password(service, "broker")
            user = vhost.provision_service(service, password)
        owner, server, worker = map(self._service_url, roles)
        return Access(owner, server, worker, self.broker.url_for(user, password))

    def _password(self, service: Service, purpose: str) -> str:
        return hmac.new(self.seed.encode(), f"{service.schema}.{purpose}".encode(), "sha256").hexdigest()[:40]

    def _service_url(self, url: str) -> str:
        """Rewrites a database URL for the services: their address, and none of the administrator's local options."""
        parts = urlsplit(url)
        return parts._replace(netloc=f"{parts.netloc.rpartition('@')[0]}@{self.postgres_address}", query="").geturl()


def _seed(path: Path) -> str:
    if not path.exists():
        if not path.parent.is_dir():
            raise BadFile(path, "The file's folder does not exist.")
        return secrets.token_hex()
    seed = read_text(path).strip()
    if len(seed) < _SHORTEST_SEED:
        raise BadFile(path, f"A seed needs {_SHORTEST_SEED} characters. Name a file that is missing to get a new one.")
    return seed

"""Finds the RabbitMQ broker to administer, and builds its users' AMQP URLs."""

import os
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Self
from urllib.parse import quote, unquote, urlsplit

from wakeline_chassis.events.provision import VirtualHost, administering
from wakeline_cli.command_hints import invocation
from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.url_variables import required_url

MANAGEMENT_VARIABLE = "WAKELINE_RABBITMQ_MANAGEMENT_URL"


@dataclass(frozen=True)
class Broker:
    management_url: str
    # Any user and password in it are ignored.
    amqp_url: str

    @classmethod
    def find(cls) -> Self:
        """Returns the broker that the environment names, or else the local platform's."""
        from wakeline_cli.local.home import Home
        from wakeline_cli.local.status import read_status

        if os.environ.get(MANAGEMENT_VARIABLE):
            return cls.from_environment()
        local = read_status(Home.current()).rabbitmq
        if local is None:
            raise CliError(
                f"No broker. Set {MANAGEMENT_VARIABLE}, or start a platform with: {invocation()} up",
                ExitCode.UNAVAILABLE,
            )
        if local.management_url is None:
            raise BadInput(f"This platform uses a broker of yours. Set {MANAGEMENT_VARIABLE}.")
        return cls(local.management_url, local.url)

    @classmethod
    def from_environment(cls) -> Self:
        return cls(
            required_url(MANAGEMENT_VARIABLE, "https://USER:PASSWORD@HOST:15671", "https", "http"),
            required_url("WAKELINE_RABBITMQ_URL", "amqps://HOST:5671/VHOST", "amqps", "amqp"),
        )

    def administering(self) -> AbstractContextManager[VirtualHost]:
        return administering(self.management_url, unquote(urlsplit(self.amqp_url).path[1:]) or "/")

    def url_for(self, user: str, password: str) -> str:
        parts = urlsplit(self.amqp_url)
        login = f"{quote(user, safe='')}:{quote(password, safe='')}"
        return parts._replace(netloc=f"{login}@{parts.netloc.rpartition('@')[2]}").geturl()

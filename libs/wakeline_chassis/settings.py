"""The settings that every service has, read from `WAKELINE_*` environment variables."""

import os
import socket
from typing import Annotated, Literal, NamedTuple, Self, TypeVar

import pydantic_settings
from pydantic import (
    BeforeValidator,
    Field,
    FilePath,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)

from wakeline_chassis import call_admission
from wakeline_chassis.errors import StartupError
from wakeline_chassis.identity.issuer_settings import Issuer


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def listen(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            return socket.create_server(tuple(self), family=family, backlog=1024)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown host"
            raise StartupError(f"Cannot listen on {self}: {cause}.") from None


def _address(value: object) -> object:
    if not isinstance(value, str):
        return value
    host, _, port = value.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise ValueError("expected host:port")
    return Address(host.strip("[]"), int(port))


ListenAddress = Annotated[Address | None, pydantic_settings.NoDecode, BeforeValidator(_address)]
_ADDRESS = "Where to listen, as `host:port`. Defaults to the [usual port](../local-platform.md#servers) on loopback."


class HttpSettings(pydantic_settings.BaseSettings):
    model_config = pydantic_settings.SettingsConfigDict(env_prefix="WAKELINE_", env_ignore_empty=True)

    http_address: ListenAddress = Field(None, description=_ADDRESS)
    tls_certificate_file: FilePath | None = Field(
        None, description="Turns on TLS for every port. It is reloaded, with its key, when it changes."
    )
    tls_key_file: FilePath | None = Field(None, description="The certificate's private key.")
    drain_seconds: PositiveFloat = Field(10, description="How long calls in flight may continue after SIGTERM.")
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="The lowest level to log.")

    @model_validator(mode="after")
    def _check_tls_pair(self) -> Self:
        if bool(self.tls_certificate_file) != bool(self.tls_key_file):
            raise ValueError("set both WAKELINE_TLS_CERTIFICATE_FILE and WAKELINE_TLS_KEY_FILE, or neither")
        return self


class ServiceSettings(HttpSettings):
    """The settings of a service that has a database and a broker, which is every service except the console."""

    platform_name: str | None = Field(
        None,
        pattern=r"^[a-z0-9][a-z0-9-]{0,62}$",
        description="Identifies this platform in erasure records. Up to 63 characters of `a-z`, `0-9` and `-`.",
    )
    database_url: SecretStr = Field(description="The PostgreSQL URL of the service's server role.")
    worker_database_url: SecretStr = Field(description="The PostgreSQL URL of the service's worker role.")
    database_connections: int = Field(
        10, ge=2, description="The size of the server role's pool. One tenant may hold two thirds of it."
    )
    rabbitmq_url: SecretStr = Field(description="The RabbitMQ URL, which begins with `amqp://` or `amqps://`.")
    issuers: list[Issuer] = Field(min_length=1, description="The [issuers](#an-issuer) of tokens to trust.")

    grpc_address: ListenAddress = Field(None, description=_ADDRESS)
    max_connection_age_seconds: PositiveInt = Field(
        300, description="How long a gRPC connection lasts. Reconnecting lets clients find new replicas."
    )

    tenant_calls_per_second: PositiveInt = Field(
        2000, le=1_000_000, description="Each tenant's rate limit on one replica. `wakeline tenants` can override it."
    )
    tenant_concurrent_calls: PositiveInt = Field(256, description="The most calls in flight per tenant and replica.")
    concurrent_calls: PositiveInt = Field(1024, description="The most calls in flight on one replica.")
    tenant_concurrent_streams: PositiveInt = Field(
        call_admission.DEFAULT_TENANT_STREAMS,
        description="The most streams that follow live changes, per tenant and replica.",
    )
    concurrent_streams: PositiveInt = Field(
        call_admission.DEFAULT_STREAMS, description="The most streams that follow live changes, on one replica."
    )
    bytes_in_flight: PositiveInt = Field(
        call_admission.DEFAULT_BYTES_IN_FLIGHT,
        description="The memory for large requests and rendered contexts on one replica. One tenant may hold half.",
    )
    lease_seconds: float = Field(15, ge=1, description="How long until a dead replica's work fails over.")
    paused: bool = Field(
        False, description="If set, the service answers calls but consumes no events and runs no work."
    )


S = TypeVar("S", bound=ServiceSettings)
H = TypeVar("H", bound=HttpSettings)


def load(settings: type[H]) -> H:
    """Reads settings from the environment. An error names each bad variable but not its value, which may be secret."""
    try:
        return settings()
    except pydantic_settings.SettingsError as error:
        raise StartupError(f"Bad settings: {error}. Expected JSON.") from None
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            variable, *within = fault["loc"] or ("*",)
            faults.append(f"{'.'.join([f'WAKELINE_{variable}'.upper(), *map(str, within)])}: {fault['msg']}")
        raise StartupError(f"Bad settings: {'; '.join(faults)}.") from None

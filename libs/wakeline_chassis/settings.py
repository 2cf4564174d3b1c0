"""The settings that every service has. Each is a `WAKELINE_*` variable."""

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

from wakeline_chassis import admission
from wakeline_chassis.errors import StartupError
from wakeline_chassis.identity.issuer import Issuer


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _address(value: object) -> object:
    if not isinstance(value, str):
        return value
    host, _, port = value.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise ValueError("expected host:port")
    return Address(host.strip("[]"), int(port))


ListenAddress = Annotated[Address | None, pydantic_settings.NoDecode, BeforeValidator(_address)]
_ADDRESS = "As `host:port`. Without it, the [usual port](../local-platform.md#servers) on loopback."


class HttpSettings(pydantic_settings.BaseSettings):
    model_config = pydantic_settings.SettingsConfigDict(env_prefix="WAKELINE_", env_ignore_empty=True)

    http_address: ListenAddress = Field(None, description=_ADDRESS)
    tls_certificate_file: FilePath | None = Field(
        None, description="Turns on TLS for every port. It and its key are read again as they change."
    )
    tls_key_file: FilePath | None = Field(None, description="The certificate's key.")
    drain_seconds: PositiveFloat = Field(10, description="How long calls may go on after SIGTERM.")
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="The least that is logged.")

    @model_validator(mode="after")
    def _tls_is_whole(self) -> Self:
        if bool(self.tls_certificate_file) != bool(self.tls_key_file):
            raise ValueError("set both WAKELINE_TLS_CERTIFICATE_FILE and WAKELINE_TLS_KEY_FILE, or neither")
        return self


class ServiceSettings(HttpSettings):
    """Of a service that owns data."""

    platform_name: str | None = Field(
        None,
        pattern=r"^[a-z0-9][a-z0-9-]{0,62}$",
        description="Tells this platform from your others, in records of erasures. Up to 63 of `a-z`, `0-9` and `-`.",
    )
    database_url: SecretStr = Field(description="PostgreSQL, as the service's server role.")
    worker_database_url: SecretStr = Field(description="PostgreSQL, as the service's worker role.")
    database_connections: int = Field(
        10, ge=2, description="The server role's pool. One tenant holds two thirds at most."
    )
    rabbitmq_url: SecretStr = Field(description="RabbitMQ, as `amqp://` or `amqps://`.")
    issuers: list[Issuer] = Field(min_length=1, description="The [issuers](#an-issuer) of tokens to trust.")

    grpc_address: ListenAddress = Field(None, description=_ADDRESS)
    max_connection_age_seconds: PositiveInt = Field(300, description="Makes clients find new replicas.")

    tenant_calls_per_second: PositiveInt = Field(
        2000, le=1_000_000, description="For one tenant on one replica, unless `wakeline tenants` sets its own."
    )
    tenant_concurrent_calls: PositiveInt = Field(256, description="Calls in flight, for one tenant on one replica.")
    concurrent_calls: PositiveInt = Field(1024, description="Calls in flight, for all tenants on one replica.")
    tenant_concurrent_streams: PositiveInt = Field(
        admission.DEFAULT_TENANT_STREAMS, description="Streams that follow, for one tenant on one replica."
    )
    concurrent_streams: PositiveInt = Field(
        admission.DEFAULT_STREAMS, description="Streams that follow, for all tenants on one replica."
    )
    bytes_in_flight: PositiveInt = Field(
        admission.DEFAULT_BYTES_IN_FLIGHT,
        description="Of large requests and renderings, on one replica. One tenant holds half at most.",
    )
    lease_seconds: float = Field(15, ge=1, description="How long a dead replica's work waits for another.")
    paused: bool = Field(False, description="Answer calls, but consume no events and start no background work.")


S = TypeVar("S", bound=ServiceSettings)
H = TypeVar("H", bound=HttpSettings)


def load(settings: type[H]) -> H:
    """Names each bad variable, and never its value, which may be a secret."""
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

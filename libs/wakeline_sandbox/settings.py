"""The sandbox's `WAKELINE_SANDBOX_*` settings."""

import ipaddress
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import Field, HttpUrl, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="WAKELINE_SANDBOX_", env_ignore_empty=True)

    address: str
    """The loopback address to listen on, as `host:port`. With port 0 the system picks a free port."""
    directory: Path
    token: SecretStr = Field(min_length=1)
    """The HTTP basic authentication password of the control API."""
    webhook_url: HttpUrl | None = None

    @field_validator("address")
    @classmethod
    def _on_loopback(cls, address: str) -> str:
        if not is_loopback(address) or urlsplit(f"//{address}").port is None:
            raise ValueError("must be a loopback host and a port, such as 127.0.0.1:8090")
        return address

    @property
    def host_and_port(self) -> tuple[str, int]:
        parts = urlsplit(f"//{self.address}")
        return parts.hostname or "", parts.port or 0


def is_loopback(address: str) -> bool:
    """Returns whether `host` or `host:port` is localhost or a loopback IP address."""
    try:
        host = urlsplit(f"//{address}").hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False

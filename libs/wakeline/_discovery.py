"""Finds a platform's addresses, TLS settings and token, from arguments, the environment or the local platform."""

import json
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import grpc

from wakeline import _addresses
from wakeline._errors import ConfigurationError


class TokenFile:
    """Reads a token from a file, and reads it again every few seconds so that the token can be rotated."""

    _REREAD_SECONDS = 5

    def __init__(self, path: Path) -> None:
        self._path = path
        self._read()

    def __call__(self) -> str:
        if abs(time.time() - self._read_at) > self._REREAD_SECONDS:
            self._read()
        return self._token

    def _read(self) -> None:
        content = _read_file(self._path, "the token file").decode("utf-8-sig", errors="replace")
        self._token = _validate_token(content, f"the token file {self._path}")
        self._read_at = time.time()


@dataclass(frozen=True, slots=True)
class Platform:
    addresses: Mapping[str, str]
    token: Callable[[], str]
    credentials: grpc.ChannelCredentials | None
    is_local: bool

    def address(self, service: str) -> str:
        if service not in self.addresses:
            raise ConfigurationError(f"No address for {service}. Set {_addresses.address_variable(service)}.")
        return self.addresses[service]

    def with_token(self, token: str) -> "Platform":
        checked = _validate_token(token, "the token")
        return replace(self, token=lambda: checked)


def discover(
    home: Path | str | None, token: str | None, token_file: Path | str | None, addresses: Mapping[str, str] | None
) -> Platform:
    """Returns how to connect. Arguments take precedence over the environment, and that over the local platform."""
    if addresses is None and home is None:
        variables = {name: _addresses.address_variable(name) for name in _addresses.SERVICE_NAMES}
        addresses = {name: address for name, variable in variables.items() if (address := os.environ.get(variable))}
    source = TokenFile(Path(token_file)) if token_file else _token_source(token)
    if addresses:
        # The local operator's token must never be sent to another platform.
        if source is None:
            raise ConfigurationError("No token for that platform. Set WAKELINE_TOKEN or WAKELINE_TOKEN_FILE.")
        ca_file = os.environ.get("WAKELINE_CA_FILE")
        tls = grpc.ssl_channel_credentials(_read_file(Path(ca_file), "WAKELINE_CA_FILE")) if ca_file else None
        return Platform(addresses, source, tls, is_local=False)

    home = Path(home) if home else _addresses.home()
    try:
        addresses = json.loads((home / _addresses.ADDRESSES_FILE).read_bytes())
    except OSError:
        raise ConfigurationError(f"No platform is running in {home}. Start one with `wakeline up`.") from None
    return Platform(addresses, source or TokenFile(home / _addresses.OPERATOR_TOKEN_FILE), None, is_local=True)


def _token_source(token: str | None) -> Callable[[], str] | None:
    if token is None:
        token = os.environ.get("WAKELINE_TOKEN") or None
    if token is not None:
        checked = _validate_token(token, "the token")
        return lambda: checked
    path = os.environ.get("WAKELINE_TOKEN_FILE")
    return TokenFile(Path(path)) if path else None


def _validate_token(token: str, what: str) -> str:
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise ConfigurationError(f"Expected one line of printable ASCII in {what}.")
    return token


def _read_file(path: Path, what: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ConfigurationError(f"Cannot read {what} {path}: {error.strerror}.") from None

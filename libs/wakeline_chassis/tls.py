"""A server's TLS certificate, reloaded from its files when they are renewed."""

import ssl
import threading
import time
from pathlib import Path
from typing import NamedTuple, Self

import grpc
import structlog

from wakeline_chassis.errors import StartupError
from wakeline_chassis.settings import HttpSettings

log = structlog.get_logger()


class _Pair(NamedTuple):
    key: bytes
    chain: bytes
    context: ssl.SSLContext


class Certificate:
    """Serves the last valid certificate and key to each new connection. Open connections keep theirs."""

    FRESH_SECONDS = 5

    def __init__(self, chain_file: Path, key_file: Path) -> None:
        self._chain_file = chain_file
        self._key_file = key_file
        # gRPC runs TLS handshakes on its own threads.
        self._reloading = threading.Lock()
        self._checked_at = time.monotonic()
        try:
            self._pair = self._load(self._read())
        except OSError:
            raise StartupError(f"{chain_file} and {key_file} are not a certificate and its key, in PEM.") from None

    @classmethod
    def of(cls, settings: HttpSettings) -> Self | None:
        chain_file, key_file = settings.tls_certificate_file, settings.tls_key_file
        return cls(chain_file, key_file) if chain_file and key_file else None

    def for_http(self) -> ssl.SSLContext:
        # OpenSSL calls this in every handshake, also one that names no server.
        def choose(connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
            connection.context = self._current().context

        self._pair.context.sni_callback = choose
        return self._pair.context

    def for_grpc(self) -> grpc.ServerCredentials:
        """Returns gRPC credentials that follow renewals. Keep a reference while the server runs, as gRPC holds none."""
        served = self._pair

        def renewed() -> grpc.ServerCertificateConfiguration | None:
            nonlocal served
            before, served = served, self._current()
            return None if served is before else _configuration(served)

        # The stubs omit None, which gRPC documents as "no change".
        return grpc.dynamic_ssl_server_credentials(_configuration(served), renewed)  # type: ignore[arg-type]

    def _current(self) -> _Pair:
        with self._reloading:
            if time.monotonic() - self._checked_at >= self.FRESH_SECONDS:
                self._checked_at = time.monotonic()
                try:
                    if (content := self._read()) != (self._pair.key, self._pair.chain):
                        self._pair = self._load(content)
                        log.info("certificate_renewed", path=str(self._chain_file))
                except OSError as error:
                    log.warning("certificate_unusable", path=str(self._chain_file), error=type(error).__name__)
            return self._pair

    def _read(self) -> tuple[bytes, bytes]:
        return self._key_file.read_bytes(), self._chain_file.read_bytes()

    def _load(self, content: tuple[bytes, bytes]) -> _Pair:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
        context.load_cert_chain(self._chain_file, self._key_file, password="")
        # OpenSSL read the files itself, and gRPC must get the same bytes that it checked.
        if self._read() != content:
            raise BlockingIOError
        return _Pair(*content, context)


def _configuration(pair: _Pair) -> grpc.ServerCertificateConfiguration:
    return grpc.ssl_server_certificate_configuration([(pair.key, pair.chain)])

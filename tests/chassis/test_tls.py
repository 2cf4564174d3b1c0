"""The gRPC and HTTP servers pick up a renewed certificate, and never serve a broken one."""

import asyncio
import ssl

import pytest

from tests.deploy.cluster.certificate_authority import Authority
from wakeline_chassis.errors import StartupError
from wakeline_chassis.http_server import HttpServer
from wakeline_chassis.rpc.server import DEFAULT_MAX_REQUEST_BYTES, GrpcServer
from wakeline_chassis.settings import Address, ServiceSettings
from wakeline_chassis.tls import Certificate
from wakeline_cli.host.ports import LOOPBACK, PortClaims


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path, "authority")


@pytest.mark.parametrize("kind", ["grpc", "http"])
async def test_a_renewed_certificate_is_served_once_it_is_whole(authority, monkeypatch, kind):
    monkeypatch.setattr(Certificate, "FRESH_SECONDS", 0)
    new, old = authority.issue(LOOPBACK), authority.issue(LOOPBACK)
    settings = ServiceSettings.model_construct(tls_certificate_file=old.pem_file, tls_key_file=old.key_file)
    authority.trust.set_alpn_protocols(["h2", "http/1.1"])

    async def served():
        _, writer = await asyncio.open_connection(*address, ssl=authority.trust)
        der = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
        writer.transport.abort()
        return ssl.DER_cert_to_PEM_cert(der)

    with PortClaims() as ports:
        address = Address(LOOPBACK, ports.claim())
        if kind == "grpc":
            await (server := GrpcServer(settings, DEFAULT_MAX_REQUEST_BYTES)).start(address)
        else:
            (server := HttpServer(settings)).start(address)
        try:
            assert await served() == old.pem
            half = new.pem[: len(new.pem) // 2]
            for pem, key in [(new.pem, old.key), (half, new.key), (new.pem + half, new.key), (new.pem, "")]:
                old.pem_file.write_text(pem)
                old.key_file.write_text(key)
                assert await served() == old.pem
            old.key_file.unlink()
            assert await served() == old.pem
            old.key_file.write_text(new.key)
            assert [await served(), await served()] == [new.pem] * 2
        finally:
            await server.stop()


def test_a_mismatched_pair_is_refused_at_the_start(authority):
    with pytest.raises(StartupError, match="not a certificate and its key"):
        Certificate(authority.issue("one").pem_file, authority.issue("other").key_file)

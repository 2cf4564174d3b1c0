"""Input that is too large, too deep or badly compressed is refused at every endpoint, under a memory cap."""

import asyncio
import gzip
import zlib

import grpc
import pytest
from grpc import StatusCode

from tests.robustness import endpoint_catalog, raw_clients
from tests.robustness.endpoint_catalog import GRPC_ENDPOINTS, HTTP_ENDPOINTS, JSON, GrpcEndpoint
from tests.robustness.raw_clients import nested
from tests.robustness.service_memory_limit import MIB, capped
from tests.support.waiting import soon


def bomb():
    """Returns a gzip bomb: 1 GiB of zeros, compressed to about 1 MiB."""
    deflater = zlib.compressobj(wbits=31)
    first, repeated = (deflater.compress(bytes(MIB)) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + repeated * 1023


def deep_export(depth):
    value = b""
    for _ in range(depth):
        value = nested(5, nested(1, value))
    return nested(1, nested(1, nested(1, nested(2, value))))


@pytest.fixture
async def guarded(endpoint, caller, status):
    """Checks that the service stays under a memory cap during the test, and still serves afterwards."""
    with capped(status.services[endpoint.front_service].pid, 256):
        yield
        if isinstance(endpoint, GrpcEndpoint):
            async with grpc.aio.insecure_channel(status.services[endpoint.service].grpc) as channel:
                assert (await endpoint.call(caller, channel)).served
        else:
            assert (await endpoint.call(caller)).served


@pytest.mark.parametrize("endpoint", GRPC_ENDPOINTS, ids=str)
async def test_grpc_refuses_oversized_and_malformed_messages(endpoint, caller, guarded):
    squeezed = gzip.compress(endpoint.body(caller) + nested(2047, bytes(1000)))
    assert await endpoint.send(caller, squeezed, compressed=True) == StatusCode.OK
    assert await endpoint.send(caller, bytes(MIB), claimed_size=2**31 - 1) == StatusCode.RESOURCE_EXHAUSTED
    assert await endpoint.send(caller, bomb(), compressed=True) == StatusCode.RESOURCE_EXHAUSTED
    # gRPC itself answers these, with the code that its protocol gives to a broken frame.
    assert await endpoint.send(caller, b"not gzip", compressed=True) == StatusCode.INTERNAL
    assert await endpoint.send(caller, squeezed[:-9], compressed=True) == StatusCode.INTERNAL
    groups = b"\xfb\x7f" * 100_000 + b"\xfc\x7f" * 100_000
    for malformed in (groups, b"\xff" * 100, nested(1, b"abc")[:-1]):
        assert await endpoint.send(caller, malformed) == StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize(
    ("endpoint", "method", "message"),
    [
        (endpoint_catalog.HISTORY, "AppendEntries", lambda: b"\x12\0" * (19 * MIB)),
        (endpoint_catalog.TRAJECTORY, "RecordRuns", lambda: nested(1, b"\x7a\0" * (9 * MIB))),
        (endpoint_catalog.TOOLS, "SubmitReview", lambda: nested(2, b"\x32\0" * (2 * MIB - 8))),
        (endpoint_catalog.OTLP_GRPC, "Export", lambda: nested(1, nested(2, b"\x12\0" * (9 * MIB)))),
        (endpoint_catalog.OTLP_GRPC, "Export", lambda: deep_export(2000)),
    ],
    ids=["entries", "steps", "findings", "spans", "depth"],
)
async def test_grpc_refuses_a_message_that_is_huge_once_parsed(endpoint, method, message, caller, guarded):
    address, path = caller.services[endpoint.service].grpc, f"{endpoint.path.rpartition('/')[0]}/{method}"
    code = await raw_clients.grpc_call(
        address, path, endpoint.headers(caller), gzip.compress(message(), 1), compressed=True
    )
    assert code == StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize("endpoint", HTTP_ENDPOINTS, ids=str)
async def test_http_refuses_oversized_and_malformed_bodies(endpoint, caller, guarded):
    async def status(body, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return (await endpoint.send(caller, body, {"content-type": JSON} | headers)).status

    assert await status(b"{}", content_length=2**40) == 413
    assert (await endpoint.send(caller, bytes(26 * MIB), chunked=True)).status == 413
    assert await status(b"[" * 100_000) == 400
    assert await status(b'{"a":' * 100_000 + b"1" + b"}" * 100_000) == 400
    assert await status(b'{"a":[' + b"[]," * (7 * MIB // 3) + b"[]]}") == 413
    assert await status(b'"\\' * (3 * MIB) + b"," * (2 * MIB - 8)) in (400, 413)
    form = await status(b"payload=" + b"%41" * 2 * MIB, content_type="application/x-www-form-urlencoded")
    assert form in (400, 415)
    # Only OTLP decompresses a body. The other endpoints see invalid JSON.
    assert await status(bomb(), content_encoding="gzip") == (413 if endpoint is endpoint_catalog.OTLP_HTTP else 400)
    assert await status(b"not gzip", content_encoding="gzip") == 400
    assert await status(gzip.compress(b"{}")[:-9], content_encoding="gzip") == 400


@pytest.mark.parametrize("endpoint", [*HTTP_ENDPOINTS, endpoint_catalog.CONSOLE], ids=str)
async def test_http_refuses_oversized_headers(endpoint, caller, guarded):
    try:
        assert (await endpoint.send(caller, endpoint.body(caller), {"padding": "a" * 8 * MIB})).status == 400
    except (ConnectionError, EOFError):
        return  # The server hung up on the rest, and its answer was lost with it.


@pytest.mark.parametrize("endpoint", [endpoint_catalog.OTLP_HTTP, endpoint_catalog.OTLP_LOGS], ids=str)
async def test_otlp_refuses_a_body_that_is_huge_once_parsed(endpoint, caller, guarded):
    for body, content_type, status in [
        (deep_export(2000), endpoint_catalog.PROTOBUF, 400),
        (nested(1, b"") * (9 * MIB), endpoint_catalog.PROTOBUF, 413),
        (b'{"resourceSpans":[' + b"{}," * (6 * MIB) + b"{}]}", JSON, 413),
    ]:
        headers = {"content-type": content_type, "content-encoding": "gzip"}
        assert (await endpoint.send(caller, gzip.compress(body, 1), headers)).status == status


@pytest.mark.parametrize("endpoint", [endpoint_catalog.CONSOLE], ids=str)
async def test_the_console_refuses_oversized_and_stalled_forms(endpoint, caller, guarded):
    """Anybody can post a form to the console, because only the services behind it verify tokens."""
    url, stranger = f"{caller.services['console'].http}/launch", {"authorization": "Bearer anything"}

    async def status(body, headers=stranger, **framing):
        return (await raw_clients.http(url, headers, body, **framing)).status

    assert await status(b"a=b", stranger | {"content-length": 2**40}) == 400
    assert await status(bytes(8 * MIB), chunked=True) == 400
    assert await status(b"a=b&" * MIB) == 400
    assert await status(bomb(), stranger | {"content-encoding": "gzip"}) == 400
    assert await status(b"a=" + b"%41" * 2 * MIB) == 403

    # Each lacks its last byte, and so would be held for a minute.
    body = bytes(6 * MIB)
    stalled = [asyncio.create_task(status(body, stranger | {"content-length": len(body) + 1})) for _ in range(50)]
    await soon(lambda: sum(each.done() for each in stalled) >= 40)
    assert {each.result() for each in stalled if each.done()} == {429}
    for each in stalled:
        each.cancel()
    await asyncio.wait(stalled)

"""Input that is too large, too deep or badly compressed is refused at every door, under a memory cap."""

import asyncio
import gzip
import zlib

import grpc
import pytest
from grpc import StatusCode

from tests.endpoints import doors, wire
from tests.endpoints.doors import GRPC_DOORS, HTTP_DOORS, JSON, GrpcDoor
from tests.endpoints.memory import MIB, capped
from tests.endpoints.wire import nested
from tests.support.waiting import soon


def bomb():
    """A gibibyte of zeros, in a mebibyte."""
    deflater = zlib.compressobj(wbits=31)
    first, repeated = (deflater.compress(bytes(MIB)) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + repeated * 1023


def deep_export(depth):
    value = b""
    for _ in range(depth):
        value = nested(5, nested(1, value))
    return nested(1, nested(1, nested(1, nested(2, value))))


@pytest.fixture
async def guarded(door, visitor, status):
    """The service stays under the cap, and goes on serving."""
    with capped(status.services[door.entrance].pid, 256):
        yield
        if isinstance(door, GrpcDoor):
            async with grpc.aio.insecure_channel(status.services[door.service].grpc) as channel:
                assert (await door.knock(visitor, channel)).served
        else:
            assert (await door.knock(visitor)).served


@pytest.mark.parametrize("door", GRPC_DOORS, ids=str)
async def test_grpc(door, visitor, guarded):
    squeezed = gzip.compress(door.body(visitor) + nested(2047, bytes(1000)))
    assert await door.send(visitor, squeezed, compressed=True) == StatusCode.OK
    assert await door.send(visitor, bytes(MIB), claimed_size=2**31 - 1) == StatusCode.RESOURCE_EXHAUSTED
    assert await door.send(visitor, bomb(), compressed=True) == StatusCode.RESOURCE_EXHAUSTED
    # gRPC itself answers these, with the code that its protocol gives to a broken frame.
    assert await door.send(visitor, b"not gzip", compressed=True) == StatusCode.INTERNAL
    assert await door.send(visitor, squeezed[:-9], compressed=True) == StatusCode.INTERNAL
    groups = b"\xfb\x7f" * 100_000 + b"\xfc\x7f" * 100_000
    for malformed in (groups, b"\xff" * 100, nested(1, b"abc")[:-1]):
        assert await door.send(visitor, malformed) == StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize(
    ("door", "method", "message"),
    [
        (doors.HISTORY, "AppendEntries", lambda: b"\x12\0" * (19 * MIB)),
        (doors.TRAJECTORY, "RecordRuns", lambda: nested(1, b"\x7a\0" * (9 * MIB))),
        (doors.TOOLS, "SubmitReview", lambda: nested(2, b"\x32\0" * (2 * MIB - 8))),
        (doors.OTLP_GRPC, "Export", lambda: nested(1, nested(2, b"\x12\0" * (9 * MIB)))),
        (doors.OTLP_GRPC, "Export", lambda: deep_export(2000)),
    ],
    ids=["entries", "steps", "findings", "spans", "depth"],
)
async def test_grpc_that_is_small_on_the_wire_and_vast_once_parsed(door, method, message, visitor, guarded):
    address, path = visitor.services[door.service].grpc, f"{door.path.rpartition('/')[0]}/{method}"
    code = await wire.grpc_call(address, path, door.headers(visitor), gzip.compress(message(), 1), compressed=True)
    assert code == StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize("door", HTTP_DOORS, ids=str)
async def test_http(door, visitor, guarded):
    async def status(body, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return (await door.send(visitor, body, {"content-type": JSON} | headers)).status

    assert await status(b"{}", content_length=2**40) == 413
    assert (await door.send(visitor, bytes(26 * MIB), chunked=True)).status == 413
    assert await status(b"[" * 100_000) == 400
    assert await status(b'{"a":' * 100_000 + b"1" + b"}" * 100_000) == 400
    assert await status(b'{"a":[' + b"[]," * (7 * MIB // 3) + b"[]]}") == 413
    assert await status(b'"\\' * (3 * MIB) + b"," * (2 * MIB - 8)) in (400, 413)
    form = await status(b"payload=" + b"%41" * 2 * MIB, content_type="application/x-www-form-urlencoded")
    assert form in (400, 415)
    # Only OTLP inflates a body. To the others, it is no JSON.
    assert await status(bomb(), content_encoding="gzip") == (413 if door is doors.OTLP_HTTP else 400)
    assert await status(b"not gzip", content_encoding="gzip") == 400
    assert await status(gzip.compress(b"{}")[:-9], content_encoding="gzip") == 400


@pytest.mark.parametrize("door", [*HTTP_DOORS, doors.CONSOLE], ids=str)
async def test_http_headers_without_end(door, visitor, guarded):
    try:
        assert (await door.send(visitor, door.body(visitor), {"padding": "a" * 8 * MIB})).status == 400
    except (ConnectionError, EOFError):
        return  # The server hung up on the rest, and its answer was lost with it.


@pytest.mark.parametrize("door", [doors.OTLP_HTTP, doors.OTLP_LOGS], ids=str)
async def test_otlp_that_is_small_on_the_wire_and_vast_once_parsed(door, visitor, guarded):
    for body, content_type, status in [
        (deep_export(2000), doors.PROTOBUF, 400),
        (nested(1, b"") * (9 * MIB), doors.PROTOBUF, 413),
        (b'{"resourceSpans":[' + b"{}," * (6 * MIB) + b"{}]}", JSON, 413),
    ]:
        headers = {"content-type": content_type, "content-encoding": "gzip"}
        assert (await door.send(visitor, gzip.compress(body, 1), headers)).status == status


@pytest.mark.parametrize("door", [doors.CONSOLE], ids=str)
async def test_the_consoles_forms(door, visitor, guarded):
    """Only the services verify a token, so anybody can post one."""
    url, stranger = f"{visitor.services['console'].http}/launch", {"authorization": "Bearer anything"}

    async def status(body, headers=stranger, **framing):
        return (await wire.http(url, headers, body, **framing)).status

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

"""Raw HTTP and gRPC clients. A library would not send these malformed requests, and would use too much CPU."""

import asyncio
import contextlib
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from grpc import StatusCode

_DATA, _HEADERS, _RESET, _SETTINGS, _WINDOW_UPDATE = 0, 1, 3, 4, 8
_END_STREAM, _END_HEADERS, _ACK = 1, 4, 1
_CODES = {code.value[0]: code for code in StatusCode}


@dataclass
class Response:
    status: int
    headers: dict = field(default_factory=dict)
    body: bytes = b""


@contextlib.asynccontextmanager
async def _connected(address):
    reader, writer = await asyncio.open_connection(*address.rsplit(":", 1))
    try:
        yield reader, writer
    finally:
        writer.transport.abort()


async def http(url, headers, body=None, *, chunked=False):
    """Sends a GET, or a POST if there is a body. It also reads a response that arrives before the body is sent."""
    target = urlsplit(url)
    if chunked:
        headers, body = headers | {"transfer-encoding": "chunked"}, b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
    elif body is not None:
        headers = {"content-length": len(body)} | headers
    lines = [f"{'GET' if body is None else 'POST'} {url.partition(target.netloc)[2]} HTTP/1.1"]
    lines += [f"{name}: {value}" for name, value in ({"host": target.netloc} | headers).items()]
    async with _connected(target.netloc) as (reader, writer):
        writer.write("\r\n".join([*lines, "", ""]).encode() + (body or b""))
        status, *fields = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        answered = dict(line.split(": ", 1) for line in fields)
        return Response(
            int(status.split()[1]), answered, await reader.readexactly(int(answered.get("content-length", 0)))
        )


async def grpc_call(address, path, headers, message, *, compressed=False, claimed_size=None):
    """Makes a gRPC call whose one message is exactly these bytes, and returns its status code."""
    sent = {":method": "POST", ":scheme": "http", ":path": path, ":authority": address, "te": "trailers"}
    sent |= {"content-type": "application/grpc", **({"grpc-encoding": "gzip"} if compressed else {}), **headers}
    block = b"".join(b"\0" + _literal(name) + _literal(value) for name, value in sent.items())
    left = memoryview(bytes([compressed]) + (claimed_size or len(message)).to_bytes(4) + message)
    # The flow-control windows of the connection and of its one stream.
    windows = [65_535, 65_535]
    async with _connected(address) as (reader, writer):
        writer.write(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + _frame(_SETTINGS, 0, 0))
        writer.write(_frame(_HEADERS, _END_HEADERS, 1, block))
        while True:
            while size := min(*windows, 16_384, len(left)):
                writer.write(_frame(_DATA, _END_STREAM * (size == len(left)), 1, left[:size]))
                left, windows = left[size:], [window - size for window in windows]
            head = await reader.readexactly(9)
            kind, flags, payload = head[3], head[4], await reader.readexactly(int.from_bytes(head[:3]))
            assert kind != _RESET, "the call was reset without a status"
            if kind == _WINDOW_UPDATE:
                windows[head[8]] += int.from_bytes(payload)
            elif kind == _SETTINGS and not flags:
                writer.write(_frame(_SETTINGS, _ACK, 0))
            elif kind == _HEADERS and flags & _END_STREAM:
                found = re.search(rb"grpc-status(?:\x01(\d)|\x02(\d\d))", payload)
                return _CODES[int(found[1] or found[2])]


def _frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def _literal(text):
    length = len(text)
    return (bytes([length]) if length < 127 else b"\x7f" + varint(length - 127)) + text.encode()


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def nested(field_number, content):
    """Encodes these bytes as a length-delimited protobuf field."""
    return varint(field_number << 3 | 2) + varint(len(content)) + content

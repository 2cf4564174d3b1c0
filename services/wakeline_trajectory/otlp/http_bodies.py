"""Decompresses, parses and writes the bodies of OTLP requests and responses, in protobuf or JSON."""

import zlib
from collections import Counter
from enum import StrEnum
from typing import Any

from google.protobuf.message import DecodeError, Message

from wakeline_chassis.errors import DomainError, InvalidArgument
from wakeline_chassis.http_server import BodyTooLarge
from wakeline_chassis.parse_limits import check_json, check_protobuf
from wakeline_trajectory.otlp import json_encoding
from wakeline_trajectory.otlp.traces_and_logs import TRACES, Signal

MAX_BYTES = 20 * 2**20
_MAX_GZIP_MEMBERS = 64


class UnsupportedBody(DomainError):
    status = "INVALID_ARGUMENT"
    reason = "UNSUPPORTED_MEDIA_TYPE"
    message = "A body must be application/x-protobuf or application/json, plain or with gzip or deflate."


class Format(StrEnum):
    PROTOBUF = "application/x-protobuf"
    JSON = "application/json"

    @classmethod
    def named(cls, content_type: str) -> "Format | None":
        return next((each for each in cls if each == content_type.partition(";")[0].strip().lower()), None)

    def read(self, body: bytes, signal: Signal = TRACES) -> tuple[Any, Counter[str]]:
        """Parses an export request. Also returns how many malformed items were left out, by reason."""
        try:
            if self is Format.JSON and body:
                check_json(body)
                request, malformed = json_encoding.decode(body, signal)
            else:
                check_protobuf(signal.request.DESCRIPTOR, body)
                request, malformed = signal.request.FromString(body), 0
        except (ValueError, DecodeError):
            raise InvalidArgument({"body": f"is not an {signal.request.DESCRIPTOR.name} in {self}"}) from None
        request.DiscardUnknownFields()
        return request, +Counter({f"A {signal.item} is not valid in OTLP's JSON.": malformed})

    def write(self, message: Message) -> bytes:
        return json_encoding.encode(message) if self is Format.JSON else message.SerializeToString()


def decompress(body: bytes, encoding: str) -> bytes:
    """Decompresses a gzip or deflate body. It stops at the size limit, so a decompression bomb costs little."""
    encoding = encoding.strip().lower()
    if encoding in ("", "identity"):
        return body
    if encoding not in ("gzip", "deflate"):
        raise UnsupportedBody
    whole = b""
    for _ in range(_MAX_GZIP_MEMBERS):
        if not body:
            return whole
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        try:
            whole += inflater.decompress(body, MAX_BYTES + 1 - len(whole))
        except zlib.error:
            raise InvalidArgument({"body": f"is not valid {encoding}"}) from None
        if len(whole) > MAX_BYTES:
            raise BodyTooLarge(f"A request may have {MAX_BYTES:,} bytes once it is decompressed.")
        if not inflater.eof:
            raise InvalidArgument({"body": f"ends in the middle of its {encoding}"})
        body = inflater.unused_data
    raise InvalidArgument({"body": f"must have fewer than {_MAX_GZIP_MEMBERS} gzip members"})

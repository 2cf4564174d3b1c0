"""What it takes to rebuild a request to a model, without a second copy of the conversation."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from wakeline.history.v1.service_pb2 import RenderContextRequest
from wakeline_runtime.models.interface import RequestOptions

_OPTIONS = TypeAdapter(RequestOptions)


@dataclass(frozen=True, slots=True)
class Recipe:
    run_id: str
    call_id: str
    execution_id: str
    # It names a checkpoint, which no rewind or later summary changes.
    rendering: RenderContextRequest
    # Options are the same from call to call, so they are stored once, under this.
    options_digest: bytes
    body_digest: bytes


def encode_body(body: Mapping[str, Any]) -> bytes:
    """The bytes that are sent, and whose digest is kept."""
    # Half of a surrogate pair has no UTF-8, and its Python escape is also its JSON escape.
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def digest_of(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def encode_options(options: RequestOptions) -> bytes:
    return _OPTIONS.dump_json(options)


def decode_options(data: bytes) -> RequestOptions:
    return _OPTIONS.validate_json(data)

"""A bounded in-memory log of recent requests to the simulated GitHub and the stand-in model."""

import itertools
import json
import re
import time
from collections import deque
from dataclasses import replace
from typing import Any

from starlette.requests import Request

from wakeline_sandbox.control_types import Bill, Effect, Exchange, ModelExchange

MAX_EXCHANGES = 20_000
MAX_BODY_BYTES = 1 << 20
MAX_KEPT_CHARACTERS = 64 << 20
MAX_MODEL_REQUESTS = 100

_CREDENTIAL_HEADERS = {"authorization", "proxy-authorization", "cookie"}
_ISSUED_TOKEN = re.compile(r'(?<="token":")[^"]+')


class RequestLog:
    def __init__(self) -> None:
        self._sequence = itertools.count(1)
        # Bodies are evicted long before their log entries, so that all requests of a large review stay listed.
        self._with_bodies: deque[Exchange] = deque()
        self._without_bodies: deque[Exchange] = deque()
        self._kept_characters = 0
        self._model_bodies: deque[bytes] = deque(maxlen=MAX_MODEL_REQUESTS)
        self._model_sequence = itertools.count(1)
        self._model_exchanges: deque[ModelExchange] = deque(maxlen=MAX_EXCHANGES)

    def add_exchange(
        self,
        request: Request,
        *,
        path: str,
        installation_id: int | None,
        body: bytes,
        fault: Effect | None,
        status: int,
        content_type: str,
        response: bytes,
    ) -> None:
        response_text = _text(response) if content_type.startswith("application/json") else None
        exchange = Exchange(
            sequence=next(self._sequence),
            time=time.time(),
            method=request.method,
            path=path,
            installation_id=installation_id,
            status=status,
            fault=fault,
            query={k: "redacted" if k == "token" else v for k, v in request.query_params.items()},
            request_headers={k: v for k, v in request.headers.items() if k not in _CREDENTIAL_HEADERS},
            request_body=_text(body),
            response_content_type=content_type,
            response_body=response_text and _ISSUED_TOKEN.sub("redacted", response_text),
        )
        self._with_bodies.append(exchange)
        self._kept_characters += _size(exchange)
        while self._kept_characters > MAX_KEPT_CHARACTERS or len(self._with_bodies) > MAX_EXCHANGES:
            oldest = self._with_bodies.popleft()
            self._kept_characters -= _size(oldest)
            self._without_bodies.append(replace(oldest, request_body=None, response_body=None))
        if len(self._without_bodies) + len(self._with_bodies) > MAX_EXCHANGES:
            self._without_bodies.popleft()

    def drop_bodies(self) -> None:
        self._without_bodies.extend(replace(row, request_body=None, response_body=None) for row in self._with_bodies)
        self._with_bodies.clear()
        self._kept_characters = 0
        self._model_bodies.clear()

    def exchanges(self, since: int) -> list[Exchange]:
        return [row for row in itertools.chain(self._without_bodies, self._with_bodies) if row.sequence > since]

    def add_model_request(self, body: bytes) -> None:
        self._model_bodies.append(body)
        while sum(map(len, self._model_bodies)) > MAX_KEPT_CHARACTERS:
            self._model_bodies.popleft()

    def add_model_exchange(self, status: int, fault: Effect | None, bill: Bill | None) -> None:
        self._model_exchanges.append(ModelExchange(next(self._model_sequence), status, fault, bill))

    def model_exchanges(self, since: int) -> list[ModelExchange]:
        return [row for row in self._model_exchanges if row.sequence > since]

    def model_requests(self) -> list[dict[str, Any]]:
        """Returns the logged model request bodies, skipping any that are not JSON objects."""
        return [parsed for body in list(self._model_bodies) if isinstance(parsed := _parse(body), dict)]


def _text(body: bytes) -> str | None:
    return body.decode(errors="replace") if len(body) <= MAX_BODY_BYTES else None


def _size(exchange: Exchange) -> int:
    return len(exchange.request_body or "") + len(exchange.response_body or "")


def _parse(body: bytes) -> object:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None

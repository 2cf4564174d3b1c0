"""Page sizes and page tokens."""

import base64
import copy
import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from wakeline._ids_and_utf8 import is_id
from wakeline_chassis.errors import InvalidArgument

DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000

_CHECK_BYTES = 12

T = TypeVar("T")
U = TypeVar("U")
Position = Sequence[int | str]


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    items: Sequence[T]
    next_token: str

    def map(self, convert: Callable[[T], U]) -> "Page[U]":
        return Page([convert(item) for item in self.items], self.next_token)


class Cursor:
    """The page size and position of a list request. Encodes and decodes page tokens.

    A checksum binds a token to the tenant and the rest of the request, so a foreign or altered one is refused. It needs
    no secret: a token holds only a position, and the query still filters by the caller.
    """

    def __init__(self, request: Any, scope: str, *, max_size: int = MAX_PAGE_SIZE) -> None:
        self.size: int = min(getattr(request, "page_size", 0) or DEFAULT_PAGE_SIZE, max_size)
        self.id_prefix: str = getattr(request, "id_prefix", "")
        self._token: str = request.page_token
        query = copy.copy(request)
        for field in {"page_token", "page_size"} & set(request.DESCRIPTOR.fields_by_name):
            query.ClearField(field)
        self._query = f"{scope}\0{query.DESCRIPTOR.full_name}\0".encode() + query.SerializeToString(deterministic=True)

    def position(self, *types: type[int | str]) -> list[Any] | None:
        if not self._token:
            return None
        try:
            decoded = base64.b64decode(self._token + "=" * (-len(self._token) % 4), b"-_", validate=True)
            check, payload = decoded[:_CHECK_BYTES], decoded[_CHECK_BYTES:]
            position = json.loads(payload) if check == self._check(payload) else None
        except (ValueError, RecursionError):
            position = None
        if not (isinstance(position, list) and _fits(position, types)):
            raise InvalidArgument({"page_token": "was not given out for this request"})
        return position

    def token(self, position: Position) -> str:
        payload = json.dumps(position, separators=(",", ":"), ensure_ascii=False).encode()
        return base64.urlsafe_b64encode(self._check(payload) + payload).decode().rstrip("=")

    def _check(self, payload: bytes) -> bytes:
        return hashlib.sha256(hashlib.sha256(self._query).digest() + payload).digest()[:_CHECK_BYTES]


def _fits(position: list[object], types: Sequence[type]) -> bool:
    return [type(value) for value in position] == list(types) and all(
        is_id(value) if isinstance(value, str) else isinstance(value, int) and 0 <= value < 2**58 for value in position
    )

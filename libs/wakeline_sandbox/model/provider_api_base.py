"""Base types and helpers shared by the provider APIs that the stand-in model serves: errors, requests and responses."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Annotated, Any, Protocol, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from wakeline_sandbox.model.conversation_types import Conversation, Reply
from wakeline_sandbox.model.reasoning_signatures import Verifier
from wakeline_sandbox.model.token_usage import Usage

_ANTHROPIC_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
ToolName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
PIECES_PER_VALUE = 4
MAX_PIECE_CHARACTERS = 4096

Json = dict[str, Any]


class ApiError(Exception):
    def __init__(self, message: str, param: str | None = None, *, status: int = 400, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.param = param
        self.status = status
        self.code = code

    def as_openai(self) -> dict[str, object]:
        status = self.status
        kind = "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
        return {"error": {"message": self.message, "type": kind, "param": self.param, "code": self.code}}

    def as_anthropic(self) -> dict[str, object]:
        kind = _ANTHROPIC_TYPES.get(self.status, "api_error" if self.status >= 500 else "invalid_request_error")
        message = f"{self.param}: {self.message}" if self.param else self.message
        return {"type": "error", "error": {"type": kind, "message": message}}


class Strict(BaseModel):
    model_config = ConfigDict(strict=True)

    def size(self) -> int:
        return len(self.model_dump_json(exclude_none=True))


class ModelRequest(Strict, ABC):
    model: str
    stream: bool | None = None

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            return cls.model_validate_json(body)
        except ValidationError as invalid:
            # For a union type, the deepest error comes from the variant that the caller intended.
            error = max(invalid.errors(), key=lambda error: len(error["loc"]))
            param = "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in error["loc"]).lstrip(".")
            raise ApiError(f"Invalid '{param or 'body'}': {error['msg']}.", param or None) from None

    @abstractmethod
    def conversation(self, verifier: Verifier) -> Conversation:
        """Converts the request to a `Conversation`. Raises `ApiError` if the real provider would reject it."""

    @abstractmethod
    def usage(self, reply: Reply) -> Usage: ...


class Answer(Protocol):
    def body(self) -> Json: ...

    def events(self) -> Iterator[str]:
        """Yields the response as server-sent events."""


def pieces(text: str) -> list[str]:
    size = min(len(text) // PIECES_PER_VALUE + 1, MAX_PIECE_CHARACTERS)
    return [text[start : start + size] for start in range(0, len(text), size)]


def named_event(name: str, /, **content: object) -> str:
    return f"event: {name}\ndata: {json.dumps({'type': name, **content})}\n\n"

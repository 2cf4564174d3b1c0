"""What the requests of all wire formats have in common."""

from abc import ABC, abstractmethod
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from wakeline_sandbox.model.conversation import Conversation, Reply
from wakeline_sandbox.model.errors import ApiError
from wakeline_sandbox.model.reasoning_signatures import Verifier
from wakeline_sandbox.model.token_usage import Usage

ToolName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]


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
            # Of a union's errors, the deepest is from the member that was meant.
            error = max(invalid.errors(), key=lambda error: len(error["loc"]))
            param = "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in error["loc"]).lstrip(".")
            raise ApiError(f"Invalid '{param or 'body'}': {error['msg']}.", param or None) from None

    @abstractmethod
    def conversation(self, seals: Verifier) -> Conversation:
        """Raises `ApiError` if the request breaks one of its provider's rules."""

    @abstractmethod
    def usage(self, reply: Reply) -> Usage: ...

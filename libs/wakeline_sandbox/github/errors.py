"""Exceptions that the simulated GitHub returns as HTTP error responses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

_T = TypeVar("_T")


@dataclass(eq=False)
class HttpError(Exception):
    status: int
    message: str
    errors: Sequence[str | Mapping[str, str]] = ()
    headers: Mapping[str, str] | None = None

    def __str__(self) -> str:
        return self.message

    def body(self) -> dict[str, object]:
        return {
            "message": self.message,
            **({"errors": self.errors} if self.errors else {}),
            "documentation_url": "https://docs.github.com/rest",
            "status": str(self.status),
        }


class NotFound(HttpError):
    def __init__(self, message: str = "Not Found") -> None:
        super().__init__(404, message)


def or_not_found(record: _T | None, message: str = "Not Found") -> _T:
    """Returns the result of a lookup, or raises `NotFound` if there is none."""
    if record is None:
        raise NotFound(message)
    return record


class ValidationFailed(HttpError):
    """An HTTP 422 error whose `errors` list holds objects, as most GitHub endpoints return."""

    def __init__(self, resource: str, field: str, message: str) -> None:
        error = {"resource": resource, "field": field, "code": "custom", "message": message}
        super().__init__(422, "Validation Failed", [error])


class Unprocessable(HttpError):
    """An HTTP 422 error whose `errors` list holds strings, as GitHub's review endpoints return."""

    def __init__(self, message: str) -> None:
        super().__init__(422, "Unprocessable Entity", [message])

"""Reads and verifies what GitHub posts."""

import hashlib
import hmac
from typing import Annotated
from urllib.parse import parse_qs

from pydantic import BaseModel, Field, ValidationError

from wakeline_chassis.errors import InvalidArgument

MAX_BODY_BYTES = 25 * 2**20

_Id = Annotated[int, Field(gt=0, lt=2**63)]


class _Installation(BaseModel):
    id: _Id


class _Repository(BaseModel):
    id: _Id
    full_name: str = Field(pattern=r"^[A-Za-z0-9_.-]{1,100}/[A-Za-z0-9_.-]{1,100}$")


class _PullRequest(BaseModel):
    number: int = Field(gt=0, lt=2**31)


class Payload(BaseModel):
    """Only what says where to look. A delivery may be late, so the facts are read from GitHub."""

    action: str = ""
    installation: _Installation | None = None
    repository: _Repository | None = None
    pull_request: _PullRequest | None = None

    def target(self) -> tuple[_Repository, int]:
        if self.repository is None or self.pull_request is None:
            raise InvalidArgument({"body": "must name a repository and a pull request"})
        return self.repository, self.pull_request.number


def document(body: bytes, content_type: str) -> bytes:
    # A form never begins with a brace, and curl labels JSON as a form unless told otherwise.
    if content_type.startswith("application/x-www-form-urlencoded") and not body.lstrip().startswith(b"{"):
        try:
            return parse_qs(body.decode(), max_num_fields=8)["payload"][0].encode()
        except (ValueError, KeyError):
            raise InvalidArgument({"body": "must be a form with a `payload` field"}) from None
    return body


def parse(json: bytes) -> Payload:
    try:
        return Payload.model_validate_json(json)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InvalidArgument({".".join(map(str, ("body", *fault["loc"]))): f"is invalid: {fault['msg']}"}) from None


def is_signed(body: bytes, signature: str, secret: str) -> bool:
    expected = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    return hmac.compare_digest(expected.encode(), signature.encode())

"""Parses the publisher's tool calls and results in a conversation. Results omit fields that have default values."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from wakeline_sandbox.model.conversation_types import Conversation, ToolUse

MAX_ERROR_CHARACTERS = 500


class ChangedFile(BaseModel):
    path: str
    status: str = ""
    additions: int = 0
    deletions: int = 0
    patch: str = ""


class PullRequestPage(BaseModel):
    head_sha: str
    files: list[ChangedFile] = []
    truncated: bool = False
    next_page_token: str = ""


class FilePage(BaseModel):
    path: str
    content: str = ""
    next_start_line: int = 0
    binary: bool = False
    line_truncated: bool = False


class Receipt(BaseModel):
    status: str = "unknown"
    code: str = ""


class Acknowledgement(BaseModel):
    receipt: Receipt


class Failure(BaseModel):
    reason: str = ""
    message: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.reason, self.message)))[:MAX_ERROR_CHARACTERS] or "no reason given"


class Arguments(BaseModel):
    section: str = "metadata"
    path: str = ""
    start_line: int = 1
    page_token: str = ""


class _Failed(BaseModel):
    error: Failure


_R = TypeVar("_R", bound=BaseModel)


@dataclass(frozen=True)
class Outcome(Generic[_R]):
    arguments: Arguments
    result: _R | Failure


@dataclass(frozen=True)
class Tool(Generic[_R]):
    """A publisher tool, matched by name suffix because an agent may prefix tool names with the MCP server's name."""

    suffix: str
    returns: type[_R]

    def offered_as(self, conversation: Conversation) -> str | None:
        prefix = _publishers_prefix(conversation.tools)
        return prefix + self.suffix if prefix + self.suffix in conversation.tools else None

    def outcomes(self, conversation: Conversation) -> list[Outcome[_R]]:
        name = self.offered_as(conversation)
        return [self._outcome(use) for use in conversation.uses if use.name == name]

    def arguments_of(self, use: ToolUse) -> Arguments:
        return _parse(Arguments, use.arguments) or Arguments()

    def _outcome(self, use: ToolUse) -> Outcome[_R]:
        arguments = self.arguments_of(use)
        if result := _parse(self.returns, use.result):
            return Outcome(arguments, result)
        failed = _parse(_Failed, use.result)
        return Outcome(arguments, failed.error if failed else Failure(message=use.result))


def _publishers_prefix(names: list[str]) -> str:
    """Returns the prefix on the publisher's tool names, judged by tools whose names no agent would also have."""
    for own in ("read_pull_request", "update_comment"):
        for name in names:
            if name.endswith(own):
                return name.removesuffix(own)
    return ""


def _parse(kind: type[_R], text: str) -> _R | None:
    try:
        return kind.model_validate_json(text)
    except ValidationError:
        return None


READ_PULL_REQUEST = Tool("read_pull_request", PullRequestPage)
READ_FILE = Tool("read_file", FilePage)
BEGIN_REVIEW = Tool("begin_review", Acknowledgement)
SUBMIT_REVIEW = Tool("submit_review", Acknowledgement)
COMMENT = Tool("comment", Acknowledgement)

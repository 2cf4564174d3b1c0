"""The publisher's tools, as they look in a conversation. Results leave out fields at their default."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from wakeline_sandbox.model.conversation import Conversation, ToolUse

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
    next_line: int = 0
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


class _Failed(BaseModel):
    error: Failure


_R = TypeVar("_R", bound=BaseModel)


@dataclass(frozen=True)
class Outcome(Generic[_R]):
    arguments: Arguments
    result: _R | Failure


@dataclass(frozen=True)
class Tool(Generic[_R]):
    """Known by the end of its name, because an agent may put its MCP server's name in front."""

    suffix: str
    returns: type[_R]

    def offered_as(self, conversation: Conversation) -> str | None:
        """Prefers the name nearest to `read_pull_request`'s: an agent may have a `read_file` of its own."""
        names = [name for name in conversation.tools if name.endswith(self.suffix)]
        names = [name for name in names if not name.endswith(f"update_{self.suffix}")]
        prefixes = {name.removesuffix(READ_PULL_REQUEST.suffix) for name in conversation.tools}
        siblings = [name for name in names if name.removesuffix(self.suffix) in prefixes]
        return next(iter(siblings or names), None)

    def outcomes(self, conversation: Conversation) -> list[Outcome[_R]]:
        name = self.offered_as(conversation)
        return [self._outcome(use) for use in conversation.uses if use.name == name]

    def _outcome(self, use: ToolUse) -> Outcome[_R]:
        arguments = _parse(Arguments, use.arguments) or Arguments()
        if result := _parse(self.returns, use.result):
            return Outcome(arguments, result)
        failed = _parse(_Failed, use.result)
        return Outcome(arguments, failed.error if failed else Failure(message=use.result))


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

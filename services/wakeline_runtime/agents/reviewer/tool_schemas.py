"""The tools with which the built-in reviewer hands in its work, and the parsing of their arguments.

Every request repeats these schemas, so they ask only for what the runtime cannot fill in itself.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from wakeline_runtime.tools.interface import ToolSpec
from wakeline_runtime.tools.publisher_tool_names import COMMENT, SUBMIT_REVIEW

SUBMIT_VERDICTS = "submit_verdicts"

_MAX_NAMED_PROBLEMS = 10

_Severity = Literal["info", "warning", "error"]
_Category = Literal["correctness", "security", "reliability", "maintainability"]
_LowerCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class InvalidArguments(Exception):
    """A tool's arguments were refused. The message tells the model what to fix."""


class _Arguments(BaseModel, frozen=True):
    @model_validator(mode="before")
    @classmethod
    def _null_means_omitted(cls, given: Any) -> Any:
        return {name: each for name, each in given.items() if each is not None} if isinstance(given, dict) else given


class FindingArguments(_Arguments, frozen=True):
    key: str = Field(min_length=1, max_length=240)
    path: str
    line: int = Field(0, ge=0, le=10**9)
    quote: str = Field(pattern=r"\S")
    side: Annotated[Literal["head", "base"], _LowerCase] = "head"
    severity: Annotated[_Severity, _LowerCase]
    category: Annotated[_Category, _LowerCase]
    body: str
    suggestion: str = ""
    delete_lines: bool = False


class ReviewArguments(_Arguments, frozen=True):
    summary: str = Field(pattern=r"\S")
    findings: list[FindingArguments] = Field([], max_length=300)
    score: int = Field(ge=0, le=5)
    omitted_paths: list[str] = []
    limitations: list[Annotated[str, Field(max_length=2000)]] = Field([], max_length=20)
    decision: Annotated[str, _LowerCase] = ""


class CommentArguments(_Arguments, frozen=True):
    body: str


class Verdict(_Arguments, frozen=True):
    key: str
    reason: str = ""
    holds: bool


class VerdictArguments(_Arguments, frozen=True):
    verdicts: list[Verdict]


A = TypeVar("A", bound=_Arguments)


def parse(model: type[A], arguments: Mapping[str, Any]) -> A:
    try:
        return model.model_validate(dict(arguments))
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors())
        raise InvalidArguments(" ".join(list(problems)[:_MAX_NAMED_PROBLEMS])) from None


def _value(kind: str, description: str = "", **more: object) -> dict[str, object]:
    return {"type": kind, **({"description": description} if description else {}), **more}


def _object(required: Mapping[str, object], optional: Mapping[str, object] | None = None) -> dict[str, object]:
    return {"type": "object", "properties": {**required, **(optional or {})}, "required": list(required)}


_FINDING = _object(
    {
        "key": _value("string", "A short slug"),
        "path": _value("string"),
        "line": _value("integer", "The quote's first line"),
        "quote": _value("string", "The faulty line or few lines, whole and exact, without numbers"),
        "severity": _value("string", enum=get_args(_Severity)),
        "category": _value("string", enum=get_args(_Category)),
        "body": _value("string"),
    },
    {
        "suggestion": _value("string", "Code to replace the quote, only if it is the whole fix"),
        "delete_lines": _value("boolean", "The fix is to delete the quote"),
        "side": _value("string", "base for removed lines", enum=["head", "base"]),
    },
)


def submit_review(decisions: Sequence[str]) -> ToolSpec:
    """Returns the tool that submits a review. `decisions` are the formal reviews that the policy allows."""
    required = {
        "summary": _value("string", "What the change does, in a sentence or two. No findings."),
        "findings": _value("array", items=_FINDING),
        "score": _value("integer", "5 nothing to fix, 3-4 warnings, 1-2 errors, 0 must not merge"),
    }
    optional = {
        "omitted_paths": _value("array", "Files that you could not review", items=_value("string")),
        "limitations": _value("array", items=_value("string")),
    }
    if decisions:
        meaning = "A formal GitHub review. Approve only if nothing needs fixing. Request changes for an error."
        optional["decision"] = _value("string", meaning, enum=list(decisions))
    return ToolSpec(SUBMIT_REVIEW, "Submit the review.", _object(required, optional), is_idempotent=True)


COMMENT_SPEC = ToolSpec(
    COMMENT, "Post your final answer.", _object({"body": _value("string", "Markdown")}), is_idempotent=True
)

_VERDICT = _object({"key": _value("string"), "reason": _value("string"), "holds": _value("boolean")})
VERDICTS_SPEC = ToolSpec(
    SUBMIT_VERDICTS,
    "Submit one verdict for each finding.",
    _object({"verdicts": _value("array", items=_VERDICT)}),
    is_idempotent=True,
)

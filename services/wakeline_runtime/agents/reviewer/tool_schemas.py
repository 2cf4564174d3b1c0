"""The tools with which the built-in reviewer hands in its work, and the parsing of their arguments.

Every request repeats these schemas, so they ask only for what the runtime cannot fill in itself.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from wakeline_chassis.tool_argument_repair import decode_strings
from wakeline_runtime.tools.interface import ToolSpec
from wakeline_runtime.tools.publisher_tool_names import COMMENT, SUBMIT_REVIEW, SUBMIT_VERDICTS

BEST_SCORE = 5

_MAX_NAMED_PROBLEMS = 10

_Severity = Literal["info", "warning", "error"]
_Category = Literal["correctness", "security", "reliability", "maintainability"]
_LowerCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
_OneOrMany = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
_JoinedLines = BeforeValidator(
    lambda value: "\n".join(value) if isinstance(value, list) and all(isinstance(x, str) for x in value) else value
)


class InvalidArguments(Exception):
    """A tool's arguments were refused. The message tells the model what to fix."""


class _Arguments(BaseModel, frozen=True):
    @model_validator(mode="before")
    @classmethod
    def _blank_means_omitted(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: each for name, each in given.items() if each not in (None, "")}


class FindingArguments(_Arguments, frozen=True):
    key: str = Field(min_length=1, max_length=240)
    path: str
    # The first request shows the number of a removed line with a minus sign.
    line: int = Field(0, ge=-(10**9), le=10**9)
    quote: Annotated[str, Field(pattern=r"\S"), _JoinedLines]
    side: Annotated[Literal["head", "base"], _LowerCase] = "head"
    severity: Annotated[_Severity, _LowerCase]
    category: Annotated[_Category, _LowerCase]
    body: str
    suggestion: Annotated[str, _JoinedLines] = ""
    delete_lines: bool = False


class ReviewArguments(_Arguments, frozen=True):
    summary: str = Field(pattern=r"\S")
    findings: list[FindingArguments] = Field([], max_length=300)
    score: int = Field(ge=0, le=BEST_SCORE)
    omitted_paths: Annotated[list[str], _OneOrMany] = []
    limitations: Annotated[list[Annotated[str, Field(max_length=2000)]], Field(max_length=20), _OneOrMany] = []
    decision: Annotated[str, _LowerCase] = ""
    # Not in the schema, but a profile's own instructions may ask for it.
    complete: bool = True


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


def parse_review(arguments: Mapping[str, Any]) -> ReviewArguments:
    """Also takes the nested arguments of the publisher's own tool, which a profile's instructions may describe."""
    given = dict(arguments)
    for wrapper in ("assessment", "coverage"):
        inner = decode_strings(given, _object({wrapper: _value("object")})).get(wrapper)
        given |= inner if isinstance(inner, dict) else {}
    review = parse(ReviewArguments, decode_strings(given, submit_review([]).parameters))
    if review.score < BEST_SCORE and "findings" not in review.model_fields_set:
        # They may be under another name, and would be lost.
        raise InvalidArguments("findings: Field required.")
    return review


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

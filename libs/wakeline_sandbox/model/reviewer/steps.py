"""Decides the next step of a review, or of an answer, from the conversation so far."""

from typing import Any, TypeVar

from pydantic import BaseModel

from wakeline_sandbox.model.conversation import Conversation, Reply, ToolCall
from wakeline_sandbox.model.reviewer import reading
from wakeline_sandbox.model.reviewer.assessment import assess
from wakeline_sandbox.model.reviewer.linter import LinterFailed
from wakeline_sandbox.model.reviewer.tools import (
    BEGIN_REVIEW,
    COMMENT,
    READ_FILE,
    READ_PULL_REQUEST,
    SUBMIT_REVIEW,
    Failure,
    Outcome,
    PullRequestPage,
    Receipt,
    Tool,
)

# A run has 200 model calls. Stopping at these turns leaves room to submit what was seen.
LAST_TURN_TO_LIST = 100
LAST_TURN_TO_READ = 180

_REVIEW_PROMPT = "Review pull request"
_ANSWER = (
    "A stand-in model wrote this answer. It can run a few checks on a pull request, but it cannot understand a"
    " question. Give this reviewer a real model to get an answer."
)

_R = TypeVar("_R", bound=BaseModel)


class _GiveUp(Exception):
    """A tool failed. Asking again would give the same answer, and cost another turn."""


def reply_to(conversation: Conversation) -> Reply:
    if not conversation.prompt.startswith(_REVIEW_PROMPT) and (name := COMMENT.offered_as(conversation)):
        return _answer(conversation, name)
    if not all(tool.offered_as(conversation) for tool in (READ_PULL_REQUEST, SUBMIT_REVIEW)):
        return _say("All I can do is review a pull request, and I was not given the tools for that.")
    try:
        return _next_step(conversation)
    except _GiveUp as reason:
        return _say(f"I gave up on the review, because {reason}")
    except LinterFailed as error:
        return _say(f"I gave up on the review, because ruff did not run ({error}).")


def _answer(conversation: Conversation, tool_name: str) -> Reply:
    outcomes = COMMENT.outcomes(conversation)
    if not outcomes:
        return _say("I will answer.", ToolCall(tool_name, {"key": "answer", "body": _ANSWER, "phase": "final"}))
    result = outcomes[-1].result
    if isinstance(result, Failure):
        return _say(f"I gave up on the answer, because {COMMENT.suffix} failed: {result}")
    return _say(_report("answer", result.receipt))


def _next_step(conversation: Conversation) -> Reply:
    def call(text: str, tool: Tool[Any], *arguments: dict[str, Any]) -> Reply:
        name = tool.offered_as(conversation) or tool.suffix
        return _say(text, *(ToolCall(name, each) for each in arguments))

    if submissions := SUBMIT_REVIEW.outcomes(conversation):
        return _say(_report("review", _succeeded(SUBMIT_REVIEW, submissions[-1]).receipt))

    reads = READ_PULL_REQUEST.outcomes(conversation)
    pages = [(read.arguments.section, _succeeded(READ_PULL_REQUEST, read)) for read in reads]
    if not pages:
        return call("I will read the pull request.", READ_PULL_REQUEST, {"section": "metadata"})
    head = {"head_sha": pages[0][1].head_sha}
    listing = [page for section, page in pages if section == "files"]
    if more := _next_listing(listing, conversation):
        return call("I will list the changed files.", READ_PULL_REQUEST, more)

    begun = [_succeeded(BEGIN_REVIEW, outcome) for outcome in BEGIN_REVIEW.outcomes(conversation)]
    if BEGIN_REVIEW.offered_as(conversation) and not begun:
        return call("I will mark the review as begun.", BEGIN_REVIEW, head)

    files = [file for page in listing for file in page.files]
    read = _files_read(conversation)
    may_read = READ_FILE.offered_as(conversation) and conversation.turns < LAST_TURN_TO_READ
    if may_read and (wanted := reading.next_reads(files, read)):
        arguments = [{"path": path, "side": "head", "start_line": line} for path, line in wanted]
        return call("I will read the changed source files.", READ_FILE, *arguments)

    all_listed = not listing[-1].next_page_token and not any(page.truncated for page in listing)
    assessment = assess(files, read, all_listed=all_listed)
    return call("I will submit my assessment.", SUBMIT_REVIEW, {**head, "assessment": assessment})


def _next_listing(listing: list[PullRequestPage], conversation: Conversation) -> dict[str, str] | None:
    if not listing:
        return {"section": "files"}
    if listing[-1].next_page_token and conversation.turns < LAST_TURN_TO_LIST:
        return {"section": "files", "page_token": listing[-1].next_page_token}
    return None


def _files_read(conversation: Conversation) -> dict[str, reading.Reading]:
    """One unreadable file is only omitted. A head that has moved ends the review."""
    outcomes = READ_FILE.outcomes(conversation)
    for outcome in outcomes:
        if isinstance(outcome.result, Failure) and "STALE_HEAD" in str(outcome.result):
            raise _GiveUp(f"{READ_FILE.suffix} failed: {outcome.result}")
    return reading.readings(outcomes)


def _succeeded(tool: Tool[_R], outcome: Outcome[_R]) -> _R:
    if isinstance(outcome.result, Failure):
        raise _GiveUp(f"{tool.suffix} failed: {outcome.result}")
    return outcome.result


def _report(what: str, receipt: Receipt) -> str:
    if receipt.status == "published":
        return f"The {what} is published."
    if receipt.code == "awaiting_approval":
        return f"The {what} was submitted, but is not published. It waits for an operator's approval."
    status = f"{receipt.status} ({receipt.code})" if receipt.code else receipt.status
    return f"The {what} was submitted, but is not published. Its status is {status}."


def _say(text: str, *calls: ToolCall) -> Reply:
    return Reply(f"[stand-in model] {text}", calls)

"""Decides the stand-in model's next reply or tool call from the conversation so far."""

import json
import re
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel

from wakeline_sandbox.model.conversation_types import Conversation, Reply, ToolCall, UserText
from wakeline_sandbox.model.reviewer import file_reads
from wakeline_sandbox.model.reviewer.assessment import assess
from wakeline_sandbox.model.reviewer.briefed_review import BriefedReview, Progress
from wakeline_sandbox.model.reviewer.linter import LinterFailed
from wakeline_sandbox.model.reviewer.publisher_tools import (
    BEGIN_REVIEW,
    COMMENT,
    MAX_ERROR_CHARACTERS,
    READ_FILE,
    READ_PULL_REQUEST,
    SUBMIT_REVIEW,
    Failure,
    Outcome,
    PullRequestPage,
    Receipt,
    Tool,
)
from wakeline_sandbox.model.reviewer.task_state import Notes, TaskState

# A run is limited to 200 model calls. Stopping at these turns leaves enough calls to submit a partial review.
LAST_TURN_TO_LIST = 100
LAST_TURN_TO_READ = 180
# The reviewer rereads files after each summary. After this many summaries it submits a partial review.
MAX_SUMMARIES = 3

_ECHO = "probe__echo"
_SUBMIT_VERDICTS = "submit_verdicts"
_FINDING_KEY = re.compile(r'^## ("(?:[^"\\]|\\.)*"|\S+): ', re.MULTILINE)
# On Anthropic's API the runtime requests a summary by prompt text only, without setting the tool choice to none.
_SUMMARY_REQUEST = "The conversation is about to outgrow your context."
_MARK = "[stand-in model] "
_ANSWER = (
    "A stand-in model wrote this answer. It can run a few checks on a pull request, but it cannot understand a"
    " question. Give this reviewer a real model to get an answer."
)
_CHAT = (
    "I am not a language model, and cannot understand your message. With the publisher's tools I can run a few"
    " checks on a pull request. For anything else, use a real model."
)

_R = TypeVar("_R", bound=BaseModel)


class _GiveUp(Exception):
    """Ends the review after a tool failure. A retry would fail the same way and cost another model call."""


def reply_to(conversation: Conversation) -> Reply:
    if conversation.forbids_calls or "".join(conversation.user_texts[-1:]).startswith(_SUMMARY_REQUEST):
        return _summary(conversation)
    if echo := next((name for name in conversation.tools if name.endswith(_ECHO)), None):
        return _probe(conversation, echo)
    return _next_step(TaskState.latest(conversation))


def _probe(conversation: Conversation, echo: str) -> Reply:
    """Answers the runtime's tool-calling self-test by calling the echo tool with the text quoted in the prompt."""
    quoted = re.search(r'the text "([^"]*)"', "".join(conversation.user_texts))
    if conversation.uses or not quoted:
        return _reply("Done.")
    return _reply("I will call the tool.", ToolCall(echo, {"text": quoted[1]}))


def _next_step(task_state: TaskState) -> Reply:
    conversation = task_state.conversation
    if _SUBMIT_VERDICTS in conversation.tools:
        return _confirm_findings(task_state.request)
    may_review = SUBMIT_REVIEW.offered_as(conversation) and (
        READ_PULL_REQUEST.offered_as(conversation) or task_state.is_briefed
    )
    comment = None if task_state.is_review else COMMENT.offered_as(conversation)
    if not (comment or may_review):
        return _reply(_CHAT)
    if task_state.notes.last_words:
        return _reply(task_state.notes.last_words)
    if comment:
        return _answer(conversation, comment)
    try:
        return _briefed_step(task_state) if task_state.is_briefed else _Review(task_state).next_step()
    except _GiveUp as reason:
        return _reply(f"I gave up on the review, because {reason}")
    except LinterFailed as error:
        return _reply(f"I gave up on the review, because ruff did not run ({error}).")


def _briefed_review(task_state: TaskState) -> BriefedReview:
    progress = task_state.notes.progress or Progress.of_briefing(task_state.request)
    return BriefedReview(task_state.conversation, progress)


def _briefed_step(task_state: TaskState) -> Reply:
    if submitted := [use for use in task_state.conversation.uses if use.name == SUBMIT_REVIEW.suffix]:
        return _reply(submitted[-1].result[:MAX_ERROR_CHARACTERS])
    review = _briefed_review(task_state)
    if reads := review.next_reads():
        return _reply("I will read the changed source files.", *(ToolCall(READ_FILE.suffix, each) for each in reads))
    return _reply("I will submit my assessment.", ToolCall(SUBMIT_REVIEW.suffix, review.submission()))


def _confirm_findings(request: str) -> Reply:
    """Answers the built-in reviewer's second pass. The stand-in cannot refute anything."""
    keys = _FINDING_KEY.findall(request.rpartition("# Findings to check")[2])
    verdicts = [
        {"key": json.loads(key) if key.startswith('"') else key, "reason": "A stand-in cannot judge.", "holds": True}
        for key in keys
    ]
    return _reply("I will let every finding stand.", ToolCall(_SUBMIT_VERDICTS, {"verdicts": verdicts}))


def _summary(conversation: Conversation) -> Reply:
    """Answers a request to summarize the conversation with the reviewer's progress notes, whatever its wording."""
    events = conversation.events
    if events and isinstance(events[-1], UserText):
        events = events[:-1]
    task_state = TaskState.latest(replace(conversation, events=events))
    notes = task_state.notes.model_copy(update={"summaries": task_state.notes.summaries + 1})
    step = _next_step(task_state)
    if not step.calls:
        notes.last_words = step.text.removeprefix(_MARK)
    elif task_state.is_briefed and task_state.is_review:
        notes.progress = _briefed_review(task_state).saved_progress()
    elif step.calls[0].name != COMMENT.offered_as(conversation):
        try:
            _Review(task_state).save_progress(notes, is_ready=step.calls[0].name.endswith(SUBMIT_REVIEW.suffix))
        except (_GiveUp, LinterFailed):
            notes.last_words = "I gave up on the review, because I could not summarize it."
    state = "My work is over." if notes.last_words else "My work is not finished."
    return _reply(f"{state} These notes are all that I need of it.\n{notes.serialize()}")


def _answer(conversation: Conversation, tool_name: str) -> Reply:
    outcomes = COMMENT.outcomes(conversation)
    if not outcomes:
        return _reply("I will answer.", ToolCall(tool_name, {"key": "answer", "body": _ANSWER, "phase": "final"}))
    result = outcomes[-1].result
    if isinstance(result, Failure):
        return _reply(f"I gave up on the answer, because {COMMENT.suffix} failed: {result}")
    return _reply(_report("answer", result.receipt))


class _Review:
    def __init__(self, task_state: TaskState) -> None:
        self._conversation, self._notes = task_state.conversation, task_state.notes
        self._head_sha = ""
        self._listing: list[PullRequestPage] = []
        for read in READ_PULL_REQUEST.outcomes(self._conversation):
            page = _succeeded(READ_PULL_REQUEST, read)
            self._head_sha = self._head_sha or page.head_sha
            # A summary may have dropped the first pages. Ignore later pages until the listing starts again.
            if read.arguments.section == "files" and (self._listing or not read.arguments.page_token):
                self._listing.append(page)
        self._files = [file for page in self._listing for file in page.files]

    def next_step(self) -> Reply:
        conversation, notes = self._conversation, self._notes
        if submissions := SUBMIT_REVIEW.outcomes(conversation):
            return _reply(_report("review", _succeeded(SUBMIT_REVIEW, submissions[-1]).receipt))
        if notes.submission and (notes.has_read_all or notes.summaries >= MAX_SUMMARIES):
            return self._call("I will submit my assessment.", SUBMIT_REVIEW, notes.submission)
        if not self._head_sha:
            return self._call("I will read the pull request.", READ_PULL_REQUEST, {"section": "metadata"})
        if more := self._next_listing():
            return self._call("I will list the changed files.", READ_PULL_REQUEST, more)
        if BEGIN_REVIEW.offered_as(conversation) and not self._has_begun():
            return self._call("I will mark the review as begun.", BEGIN_REVIEW, {"head_sha": self._head_sha})
        may_read = READ_FILE.offered_as(conversation) and conversation.turns < LAST_TURN_TO_READ
        if may_read and (wanted := file_reads.next_reads(self._files, self._files_read())):
            arguments = [{"path": path, "side": "head", "start_line": line} for path, line in wanted]
            return self._call("I will read the changed source files.", READ_FILE, *arguments)
        return self._call("I will submit my assessment.", SUBMIT_REVIEW, self._submission())

    def save_progress(self, notes: Notes, *, is_ready: bool) -> None:
        notes.has_begun = self._has_begun()
        if self._head_sha and not notes.has_read_all:
            submissions = filter(None, [self._submission(), notes.submission])
            notes.submission = max(submissions, key=lambda each: len(each["assessment"]["coverage"]["reviewed_paths"]))
            notes.has_read_all = is_ready

    def _call(self, text: str, tool: Tool[Any], *arguments: dict[str, Any]) -> Reply:
        name = tool.offered_as(self._conversation) or tool.suffix
        return _reply(text, *(ToolCall(name, each) for each in arguments))

    def _next_listing(self) -> dict[str, str] | None:
        if not self._listing:
            return {"section": "files"}
        if self._listing[-1].next_page_token and self._conversation.turns < LAST_TURN_TO_LIST:
            return {"section": "files", "page_token": self._listing[-1].next_page_token}
        return None

    def _has_begun(self) -> bool:
        begun = [_succeeded(BEGIN_REVIEW, outcome) for outcome in BEGIN_REVIEW.outcomes(self._conversation)]
        return bool(begun) or self._notes.has_begun

    def _files_read(self) -> dict[str, file_reads.FileRead]:
        """Returns the files read so far. Raises `_GiveUp` if the pull request's head commit has changed."""
        outcomes = READ_FILE.outcomes(self._conversation)
        for outcome in outcomes:
            if isinstance(outcome.result, Failure) and "STALE_HEAD" in str(outcome.result):
                raise _GiveUp(f"{READ_FILE.suffix} failed: {outcome.result}")
        return file_reads.collect_reads(outcomes)

    def _submission(self) -> dict[str, Any]:
        listing = self._listing
        all_listed = bool(listing) and not listing[-1].next_page_token and not any(page.truncated for page in listing)
        assessment = assess(
            self._files, self._files_read(), all_listed=all_listed, instructions=self._conversation.instructions
        )
        return {"head_sha": self._head_sha, "assessment": assessment}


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


def _reply(text: str, *calls: ToolCall) -> Reply:
    return Reply(_MARK + text, calls)

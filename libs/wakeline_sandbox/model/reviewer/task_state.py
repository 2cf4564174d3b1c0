"""Recovers the stand-in reviewer's current task from the conversation, with the progress saved in its last summary."""

import itertools
import re
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from wakeline_sandbox.model.conversation_types import Conversation, Event, UserText
from wakeline_sandbox.model.reviewer.briefed_review import Progress

# The first line of each of the publisher's prompts. An agent may put instructions of its own before it.
_TASK = re.compile(r"^(Review pull request|Answer a comment on|Answer on issue) .*", re.MULTILINE)
_BRIEFING = re.compile(r"^# Policy$", re.MULTILINE)
_NOTES = re.compile(r"^Notes: (\{.*\})$", re.MULTILINE)
# User messages that continue the current task instead of starting a new one.
_CONTINUATION = re.compile(r"Continue\.\Z|\[Wakeline\] ")


class Notes(BaseModel):
    """The progress that the stateless stand-in reviewer saves in a conversation summary, to resume from later."""

    task: str = ""
    summaries: int = 0
    has_begun: bool = False
    submission: dict[str, Any] | None = None
    """The `submit_review` arguments computed from the files read so far."""
    has_read_all: bool = False
    progress: Progress | None = None
    """The state of a review for the built-in reviewer, which uses none of the three fields above."""
    last_words: str = ""
    """The reviewer's final message, if it had finished the task before the summary."""

    def serialize(self) -> str:
        return f"Notes: {self.model_dump_json(exclude_defaults=True)}"

    @classmethod
    def parse(cls, text: str) -> Self | None:
        try:
            return cls.model_validate_json(found[1]) if (found := _NOTES.search(text)) else None
        except ValidationError:
            return None


@dataclass(frozen=True)
class TaskState:
    conversation: Conversation
    """The conversation after the latest user message. Earlier turns belong to other tasks."""
    notes: Notes
    request: str
    """The user texts that directly precede that conversation."""

    @property
    def is_review(self) -> bool:
        return self.notes.task.startswith("Review")

    @property
    def is_briefed(self) -> bool:
        """Whether the built-in reviewer has put the pull request in front of the task's prompt."""
        named = _TASK.search(self.request)
        return bool(self.notes.progress or (named and _BRIEFING.search(self.request, 0, named.start())))

    @classmethod
    def latest(cls, conversation: Conversation) -> Self:
        events = [
            each for each in conversation.events if not (isinstance(each, UserText) and _CONTINUATION.match(each.text))
        ]
        after = max((index + 1 for index, event in enumerate(events) if isinstance(event, UserText)), default=0)
        trailing = itertools.takewhile(lambda event: isinstance(event, UserText), reversed(events[:after]))
        request = "\n".join(reversed([event.text for event in trailing if isinstance(event, UserText)]))
        return cls(replace(conversation, events=events[after:]), _notes(events[:after]), request)


def prompt_in(text: str) -> str:
    """Returns a user message without the pull request that the built-in reviewer puts before a task's prompt."""
    named = _TASK.search(text)
    return text[named.start() :] if named and text.startswith("# ") else text


def _notes(events: list[Event]) -> Notes:
    """Reads the task and saved notes from the trailing user texts, which may be a summary followed by a prompt."""
    task = ""
    for event in reversed(events):
        if not isinstance(event, UserText):
            break
        named = _TASK.search(event.text)
        # A prompt quotes untrusted text after its first line, so notes are accepted only before that line.
        if notes := Notes.parse(event.text[: named.start()] if named else event.text):
            if not task:
                return notes
            # If a finished task is requested again, start it over.
            return notes if task == notes.task and not notes.last_words else Notes(task=task)
        task = task or (named[0] if named else "")
    return Notes(task=task)

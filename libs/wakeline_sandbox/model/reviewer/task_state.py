"""What the reviewer was last asked to do, and what it noted about that before a summary."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from wakeline_sandbox.model.conversation import Conversation, Event, UserText

# The first line of each of the publisher's prompts. An agent may put instructions of its own before it.
_TASK = re.compile(r"^(Review pull request|Answer a comment on|Answer on issue) .*", re.MULTILINE)
_NOTES = re.compile(r"^Notes: (\{.*\})$", re.MULTILINE)
# Neither of these is a new task.
_GO_ON = re.compile(r"Continue\.\Z|\[Wakeline\] ")


class Notes(BaseModel):
    """The stand-in has no memory, so its summary holds what it needs in order to finish."""

    task: str = ""
    summaries: int = 0
    has_begun: bool = False
    submission: dict[str, Any] | None = None
    """The arguments of `submit_review`, for what had been read."""
    has_read_all: bool = False
    last_words: str = ""
    """Set if the work was over."""

    def written(self) -> str:
        return f"Notes: {self.model_dump_json(exclude_defaults=True)}"

    @classmethod
    def within(cls, text: str) -> Self | None:
        try:
            return cls.model_validate_json(found[1]) if (found := _NOTES.search(text)) else None
        except ValidationError:
            return None


@dataclass(frozen=True)
class Assignment:
    conversation: Conversation
    """From the latest user message on, because earlier turns were other tasks."""
    notes: Notes

    @property
    def is_review(self) -> bool:
        return self.notes.task.startswith("Review")

    @classmethod
    def latest(cls, conversation: Conversation) -> Self:
        events = [each for each in conversation.events if not (isinstance(each, UserText) and _GO_ON.match(each.text))]
        after = max((index + 1 for index, event in enumerate(events) if isinstance(event, UserText)), default=0)
        return cls(replace(conversation, events=events[after:]), _notes(events[:after]))


def _notes(events: list[Event]) -> Notes:
    """A message may come as several texts in a row, and after a summary."""
    task = ""
    for event in reversed(events):
        if not isinstance(event, UserText):
            break
        named = _TASK.search(event.text)
        # What follows a prompt's first line is quoted from strangers, who must not be able to write the notes.
        if notes := Notes.within(event.text[: named.start()] if named else event.text):
            if not task:
                return notes
            # The same task, asked for again, is not over.
            return notes if task == notes.task and not notes.last_words else Notes(task=task)
        task = task or (named[0] if named else "")
    return Notes(task=task)

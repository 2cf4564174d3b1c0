"""What is known of one object that a task puts on GitHub."""

import enum
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from wakeline.type.v1.receipt_pb2 import PublishedObject, Receipt

# The slots that a task has one of. Any other is named for a key or a thread.
CHECK = "check"
REVIEW = "review"
SUMMARY = "summary"
REACTION = "reaction"


class Rank(enum.IntEnum):
    """How final an object's content is. An edit never lowers it, so late progress cannot hide a result."""

    PROGRESS = 1
    FAILURE = 2
    ANSWER = 3
    VERDICT = 4


@dataclass(frozen=True, slots=True)
class Write:
    """The row is committed before the request is sent."""

    task_id: str
    request_id: str
    slot: str
    # Set while a request may be stored without our knowing. After it, a search that finds nothing means that
    # there is nothing, and an edit can no longer be overtaken by an earlier one.
    settle_time: datetime | None = None
    # How often it may have been created. More than once calls for a sweep.
    sends: int = 0
    # GitHub's last answer was 422. It may have stored the object all the same.
    rejected: bool = False
    # For a review: the findings whose anchors GitHub refuses.
    refused_keys: Sequence[str] = ()
    # The object once it is known to exist. For a review, its findings follow it.
    published: Receipt = field(default_factory=Receipt)
    rank: int = 0
    # Of what was last sent, and whether GitHub is known to have that. Empty for an object that was only found.
    version: str = ""
    confirmed: bool = False

    @property
    def object(self) -> PublishedObject | None:
        first = self.published.objects[0] if self.published.objects else None
        return first if first and not first.finding_key else None


def version(rank: Rank, content: object) -> str:
    return f"{rank}:{hashlib.sha256(repr(content).encode()).hexdigest()[:16]}"


def keyed(kind: str, key: str) -> str:
    return f"{kind}:{hashlib.sha256(key.encode()).hexdigest()[:32]}"


def progress_slot(thread_id: int) -> str:
    """On the conversation, the progress comment is the one that becomes the summary."""
    return f"progress:{thread_id}" if thread_id else SUMMARY

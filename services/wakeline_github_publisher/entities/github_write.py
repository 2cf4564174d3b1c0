"""A write: the stored state of one object (comment, review, check or reaction) that a task puts on GitHub."""

import enum
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from wakeline.type.v1.receipt_pb2 import PublishedObject, Receipt

# A slot names an object within its task. These occur once in a task; others include a key or a thread id.
CHECK = "check"
REVIEW = "review"
SUMMARY = "summary"
REACTION = "reaction"
# Begins the slot of a formal review.
FORMAL_REVIEW = "formal"


class Rank(enum.IntEnum):
    """How final an object's content is. An edit never lowers the rank, so late progress cannot hide a result."""

    PROGRESS = 1
    FAILURE = 2
    ANSWER = 3
    VERDICT = 4


@dataclass(frozen=True, slots=True)
class Write:
    """The state of one GitHub object. The row is committed before the request is sent, so a crash cannot lose it."""

    task_id: str
    request_id: str
    slot: str
    # Set while a request's outcome is unknown. After this time, an empty search proves that the object does not exist,
    # and an earlier edit can no longer arrive late and overwrite a newer one.
    settle_time: datetime | None = None
    # How many create requests were sent. More than one schedules a sweep for duplicates.
    sends: int = 0
    # GitHub answered the last request with 422, which does not prove that it stored nothing.
    rejected: bool = False
    # For a review: the findings whose anchors GitHub refuses.
    refused_keys: Sequence[str] = ()
    # The object, once it is known to exist. A review is followed by the objects of its findings.
    published: Receipt = field(default_factory=Receipt)
    rank: int = 0
    # A hash of the content last sent (empty if the object was only found), and whether GitHub is known to have it.
    version: str = ""
    confirmed: bool = False

    @property
    def object(self) -> PublishedObject | None:
        first = self.published.objects[0] if self.published.objects else None
        return first if first and not first.finding_key else None


def version(rank: Rank, content: object) -> str:
    return f"{rank}:{hashlib.sha256(repr(content).encode()).hexdigest()[:16]}"


def hashed_key(kind: str, key: str) -> str:
    return f"{kind}:{hashlib.sha256(key.encode()).hexdigest()[:32]}"


def progress_slot(thread_id: int) -> str:
    """Returns the slot of a task's progress comment, which outside a review thread later becomes the summary."""
    return f"progress:{thread_id}" if thread_id else SUMMARY

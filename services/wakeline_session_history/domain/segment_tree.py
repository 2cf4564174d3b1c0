"""How transcripts share their entries.

Entries belong to segments, which form a tree. A session appends to one segment at a time. A fork or a rewind starts
a new one that goes on from a checkpoint in another, so a transcript is a path through the tree, and nothing is copied.
"""

import re
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self

from wakeline_session_history.domain.errors import CheckpointNotFound

# Reading the start of a transcript visits each of its segments once.
MAX_DEPTH = 10_000

_CHECKPOINT = re.compile(r"([0-9a-f]{32})\.([1-9][0-9]{0,15})")


class Checkpoint(NamedTuple):
    """An entry, and with it the whole transcript that ends there."""

    segment_id: uuid.UUID
    position: int

    @classmethod
    def parse(cls, checkpoint_id: str) -> Self:
        match = _CHECKPOINT.fullmatch(checkpoint_id)
        if match is None:
            raise CheckpointNotFound
        return cls(uuid.UUID(match[1]), int(match[2]))

    @classmethod
    def stored_as(cls, checkpoint_id: str) -> "Checkpoint":
        return cls.parse(checkpoint_id) if checkpoint_id else START

    def __str__(self) -> str:
        return f"{self.segment_id.hex}.{self.position}" if self.position else ""


# Of the empty transcript.
START = Checkpoint(uuid.UUID(int=0), 0)


class Rewind(NamedTuple):
    earlier_head: Checkpoint
    time: datetime | None
    # Empty if the session's owner made it.
    user: str


class Span(NamedTuple):
    """The positions that one segment gives to a transcript."""

    segment_id: uuid.UUID
    first: int
    last: int


@dataclass(frozen=True, slots=True)
class Path:
    """A transcript, or its latest part. The spans are in order."""

    spans: Sequence[Span]

    def at(self, position: int) -> Checkpoint:
        if position == 0:
            return START
        for span in self.spans:
            if span.first <= position <= span.last:
                return Checkpoint(span.segment_id, position)
        raise CheckpointNotFound

    def holds(self, checkpoint: Checkpoint) -> bool:
        segment_id, position = checkpoint
        return any(span.segment_id == segment_id and span.first <= position <= span.last for span in self.spans)

    def between(self, first: int, last: int) -> list[Span]:
        clipped = (Span(span.segment_id, max(span.first, first), min(span.last, last)) for span in self.spans)
        return [span for span in clipped if span.first <= span.last]

    def parts_from(self, other: Self) -> Checkpoint:
        """The last entry that two whole transcripts share."""
        lasts = {span.segment_id: span.last for span in other.spans}
        for span in reversed(self.spans):
            if span.segment_id in lasts:
                return Checkpoint(span.segment_id, min(span.last, lasts[span.segment_id]))
        return START


@dataclass(frozen=True, slots=True)
class Segment:
    segment_id: uuid.UUID
    parent_id: uuid.UUID | None
    # The position in the parent that it goes on from.
    base_position: int
    # The session that wrote it still exists, and so reaches all of it.
    is_live: bool
    # Where erasure last cut it.
    kept_position: int | None


def unreachable(tree: Iterable[Segment]) -> dict[uuid.UUID, int]:
    """For each segment with something to erase, the last position that a session still reaches, or 0 for none."""
    reached: dict[uuid.UUID, int] = {}
    cuts = {}
    # A segment's base is past its parent's, so this order sees every child before its parent.
    for segment in sorted(tree, key=lambda segment: -segment.base_position):
        kept = reached.get(segment.segment_id, 0)
        if segment.parent_id and (segment.is_live or kept):
            reached[segment.parent_id] = max(reached.get(segment.parent_id, 0), segment.base_position)
        if not segment.is_live and kept != segment.kept_position:
            cuts[segment.segment_id] = kept
    return cuts

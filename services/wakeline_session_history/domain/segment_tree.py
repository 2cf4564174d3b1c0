"""The tree of segments through which forks and rewinds share entries.

Every entry belongs to a segment, and a session appends to one segment at a time. A fork or a rewind starts a new
segment that continues from a checkpoint in another. A transcript is a path through this tree, so nothing is copied.
"""

import re
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from wakeline_session_history.domain.errors import CheckpointNotFound

# Reading the start of a transcript visits each of its segments once.
MAX_DEPTH = 10_000

_CHECKPOINT = re.compile(r"([0-9a-f]{32})\.([1-9][0-9]{0,15})")


class Checkpoint(NamedTuple):
    """Identifies an entry, and with it the whole transcript that ends at that entry."""

    segment_id: uuid.UUID
    position: int

    @classmethod
    def parse(cls, checkpoint_id: str) -> Self:
        match = _CHECKPOINT.fullmatch(checkpoint_id)
        if match is None:
            raise CheckpointNotFound
        return cls(uuid.UUID(match[1]), int(match[2]))

    @classmethod
    def parse_or_start(cls, checkpoint_id: str) -> "Checkpoint":
        return cls.parse(checkpoint_id) if checkpoint_id else START

    def __str__(self) -> str:
        return f"{self.segment_id.hex}.{self.position}" if self.position else ""


# The checkpoint of the empty transcript.
START = Checkpoint(uuid.UUID(int=0), 0)


class SegmentRange(NamedTuple):
    """The range of positions that one segment contributes to a transcript."""

    segment_id: uuid.UUID
    first: int
    last: int


@dataclass(frozen=True, slots=True)
class TranscriptPath:
    """A transcript, or its latest part, as an ordered list of segment ranges."""

    ranges: Sequence[SegmentRange]

    def at(self, position: int) -> Checkpoint:
        if position == 0:
            return START
        for part in self.ranges:
            if part.first <= position <= part.last:
                return Checkpoint(part.segment_id, position)
        raise CheckpointNotFound

    def contains(self, checkpoint: Checkpoint) -> bool:
        segment_id, position = checkpoint
        return any(part.segment_id == segment_id and part.first <= position <= part.last for part in self.ranges)

    def between(self, first: int, last: int) -> list[SegmentRange]:
        clipped = (SegmentRange(part.segment_id, max(part.first, first), min(part.last, last)) for part in self.ranges)
        return [part for part in clipped if part.first <= part.last]

    def last_common_checkpoint(self, other: Self) -> Checkpoint:
        """Returns the last checkpoint that two complete transcripts share."""
        lasts = {part.segment_id: part.last for part in other.ranges}
        for part in reversed(self.ranges):
            if part.segment_id in lasts:
                return Checkpoint(part.segment_id, min(part.last, lasts[part.segment_id]))
        return START


@dataclass(frozen=True, slots=True)
class Segment:
    segment_id: uuid.UUID
    parent_id: uuid.UUID | None
    # The position in the parent segment that this segment continues from.
    base_position: int
    # The session that wrote the segment still exists, so all of the segment is reachable.
    is_live: bool
    # The last position that the previous purge kept, or None if the segment was never purged.
    kept_position: int | None
    # The session that wrote the segment.
    session_id: str


def unreachable(tree: Iterable[Segment]) -> dict[uuid.UUID, int]:
    """Maps each segment that has entries to erase to the last position that a session still reaches, or to 0."""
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

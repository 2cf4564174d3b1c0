"""Works out which sessions reach a segment's entries: the one that wrote it, and the forks that descend from it."""

import math
import uuid
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple


class WrittenSegment(NamedTuple):
    """A segment, and the session that wrote it."""

    segment_id: uuid.UUID
    tree_id: uuid.UUID
    parent_id: uuid.UUID | None
    base_position: int
    session_id: str
    owner: str
    is_live: bool


class SegmentTrees:
    def __init__(self, segments: Iterable[WrittenSegment]) -> None:
        self._children = defaultdict[uuid.UUID | None, list[WrittenSegment]](list)
        for segment in sorted(segments, key=lambda segment: segment.session_id):
            self._children[segment.parent_id].append(segment)

    def readers(self, segment: WrittenSegment) -> Iterator[tuple[WrittenSegment, float]]:
        """Yields the segment and its descendants, nearest first, each with the last position in it that they reach."""
        yield segment, math.inf
        waiting = deque((child, child.base_position) for child in self._children[segment.segment_id])
        while waiting:
            descendant, reach = waiting.popleft()
            yield descendant, reach
            waiting += ((child, reach) for child in self._children[descendant.segment_id])

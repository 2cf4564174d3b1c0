"""Tracks the spans that a trace lacks, and keeps their absence from counting any usage twice.

A span whose parent is missing might lie beneath another span that repeats its usage. Until the parent arrives, the
outer figure is left out, so the sums are a lower bound.
"""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline_trajectory.domain.spans import Outline
from wakeline_trajectory.domain.traces import TracedCall

# Spans that describe one call begin within this time of each other.
NEAR_NANOS = 5 * 10**9
# How many later calls with equal counts a call is compared with, which keeps a burst of equal calls linear.
_MAX_COMPARED = 64


class MissingSpan(NamedTuple):
    span_id: str
    # It is a parent in another process, which may not report to Wakeline at all.
    is_remote: bool = False


def parents_of(spans: Iterable[Outline]) -> set[MissingSpan]:
    return {MissingSpan(span.parent_id, span.has_remote_parent) for span in spans if span.parent_id}


def of_unknown_user(spans: Mapping[str, Outline]) -> set[str]:
    """The spans whose chain of parents breaks off before any of them says whose it is."""
    cut = {
        key: span._replace(parent_id="") if span.names_user or span.is_from_member else span
        for key, span in spans.items()
    }
    return {key for key, top in _tops(cut).items() if top not in spans}


def may_repeat(calls: Iterable[ModelCall]) -> bool:
    """Whether a missing span could hide that one of these calls repeats another."""
    extents = sorted(filter(None, map(_Extent.of, calls)))
    return any(each.is_aggregate for each in extents) or any(
        outer.could_wrap(inner) for alike in _by_counts(extents) for outer, inner in itertools.pairwise(alike)
    )


def without_repeats(calls: Sequence[TracedCall], spans: Mapping[str, Outline]) -> list[TracedCall]:
    """Takes all the calls and spans of a trace that has a gap."""
    by_id = {each.call.call_id: each for each in calls}
    extents = sorted(filter(None, (_Extent.of(each.call) for each in calls)))
    tops = _tops(spans)
    # Calls with the same top are linked by spans that arrived, so how they relate is already known.
    top = {each.call_id: tops[by_id[each.call_id].spans[-1].span_id] for each in extents}
    detached = [each for each in extents if top[each.call_id] not in spans]
    # Where in `detached` the top changes.
    changes = [at for at in range(1, len(detached)) if top[detached[at].call_id] != top[detached[at - 1].call_id]]

    for outer in extents:
        if any(not span.parent_id for span in by_id[outer.call_id].spans):
            # Every span lies beneath the root.
            covers = bool(detached) and top[outer.call_id] in spans
        else:
            at = bisect.bisect_right(detached, outer)
            if at < len(detached) and top[detached[at].call_id] == top[outer.call_id]:
                later = bisect.bisect_right(changes, at)
                at = changes[later] if later < len(changes) else len(detached)
            covers = outer.is_aggregate and at < len(detached) and detached[at].start < outer.end
        if covers:
            del by_id[outer.call_id]

    for alike in _by_counts(each for each in extents if each.call_id in by_id):
        for at, outer in enumerate(alike, 1):
            for inner in alike[at : at + _MAX_COMPARED]:
                is_apart = top[inner.call_id] not in spans and top[inner.call_id] != top[outer.call_id]
                if is_apart and outer.could_wrap(inner) and _agree(by_id[outer.call_id], by_id[inner.call_id]):
                    kept = by_id[inner.call_id]
                    by_id[inner.call_id] = TracedCall(kept.call, [*kept.spans, *by_id.pop(outer.call_id).spans])
                    break
    return list(by_id.values())


class _Extent(NamedTuple):
    """A call that has usage. One that lasts from before another until after it sorts before it."""

    start: int
    negated_end: int
    is_call: bool
    call_id: str
    counts: tuple[int, int]

    @classmethod
    def of(cls, call: ModelCall) -> Self | None:
        usage = call.events[-1].usage
        if not any(counts := (usage.input.value, usage.output.value)):
            return None
        start, end = (time.seconds * 10**9 + time.nanos for time in (call.start_time, call.end_time))
        return cls(start, -end, not call.aggregate, call.call_id, counts)

    @property
    def end(self) -> int:
        return -self.negated_end

    @property
    def is_aggregate(self) -> bool:
        return not self.is_call

    def could_wrap(self, later: Self) -> bool:
        return later.start - self.start <= NEAR_NANOS and later.end <= self.end


def _by_counts(extents: Iterable[_Extent]) -> Iterable[list[_Extent]]:
    alike = defaultdict(list)
    for each in extents:
        if each.is_call:
            alike[each.counts].append(each)
    return alike.values()


def _agree(one: TracedCall, other: TracedCall) -> bool:
    """False if their response ids show that they are different calls."""
    ours, theirs = ({span.response_id for span in each.spans} - {""} for each in (one, other))
    return not (ours and theirs and ours.isdisjoint(theirs))


def _tops(spans: Mapping[str, Outline]) -> dict[str, str]:
    """For each span, the id at which the chain of its parents ends: a root's, or that of a span that is missing."""
    tops: dict[str, str] = {}
    for first in sorted(spans):
        chain, at = set[str](), first
        while at not in tops and at not in chain and at in spans and spans[at].parent_id:
            chain.add(at)
            at = spans[at].parent_id
        tops.update(dict.fromkeys((first, *chain), tops.get(at, at)))
    return tops

"""Tracks the spans that a trace lacks, and keeps their absence from counting any usage twice.

A span whose parent is missing might lie beneath another span that repeats its usage. Until the parent arrives, the
outer figure is left out, so the sums are a lower bound.
"""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline_trajectory.domain.call_detection import TracedCall, first_span_of
from wakeline_trajectory.domain.spans import Outline

# Spans that describe one call begin within this time of each other.
NEAR_NANOS = 5 * 10**9
# How many later calls with equal counts a call is compared with, which keeps a burst of equal calls linear.
_MAX_COMPARED = 32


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


def may_repeat(calls: Iterable[ModelCall], spans: Mapping[str, Outline]) -> bool:
    """Whether a missing span, now or later, could hide that one of these calls repeats another.

    `spans` must hold the calls' `lookalikes`, with their ancestors.
    """
    extents = _extents(calls)
    return any(each.is_aggregate for each in extents) or any(_repeats(extents, spans))


def lookalikes(calls: Iterable[ModelCall]) -> set[str]:
    """The ids of the first spans of those calls whose times and counts would fit another's."""
    return {each.span_id for pair in _nested_pairs(_extents(calls)) for each in pair}


def without_repeats(calls: Sequence[TracedCall], spans: Mapping[str, Outline]) -> list[TracedCall]:
    """Takes all the calls and spans of a trace that has a gap."""
    kept = {each.spans[-1].span_id: each for each in calls}
    extents, tops = _extents(each.call for each in calls), _tops(spans)
    detached = [each for each in extents if tops[each.span_id] not in spans]
    # Where in `detached` the top changes. Calls with one top are linked by spans that arrived, so nothing is hidden.
    changes = [at for at in range(1, len(detached)) if tops[detached[at].span_id] != tops[detached[at - 1].span_id]]

    for outer in extents:
        if any(not span.parent_id for span in kept[outer.span_id].spans):
            # Every span lies beneath the root.
            covers = bool(detached) and tops[outer.span_id] in spans
        else:
            at = bisect.bisect_right(detached, outer)
            if at < len(detached) and tops[detached[at].span_id] == tops[outer.span_id]:
                later = bisect.bisect_right(changes, at)
                at = changes[later] if later < len(changes) else len(detached)
            covers = outer.is_aggregate and at < len(detached) and detached[at].start < outer.end
        if covers:
            del kept[outer.span_id]

    for outer, inner in _repeats(extents, spans):
        if outer.span_id in kept and inner.span_id in kept:
            call, describing = kept[inner.span_id]
            kept[inner.span_id] = TracedCall(call, [*describing, *kept.pop(outer.span_id).spans])
    return list(kept.values())


class _Extent(NamedTuple):
    """A call that has usage. One that lasts from before another until after it sorts before it."""

    start: int
    negated_end: int
    is_call: bool
    # Of its first span.
    span_id: str
    counts: tuple[int, int]

    @property
    def end(self) -> int:
        return -self.negated_end

    @property
    def is_aggregate(self) -> bool:
        return not self.is_call


def _extents(calls: Iterable[ModelCall]) -> list[_Extent]:
    extents = []
    for call in calls:
        usage = call.events[-1].usage
        if any(counts := (usage.input.value, usage.output.value)):
            start, end = (time.seconds * 10**9 + time.nanos for time in (call.start_time, call.end_time))
            extents.append(_Extent(start, -end, not call.aggregate, first_span_of(call), counts))
    return sorted(extents)


def _nested_pairs(extents: Iterable[_Extent]) -> Iterator[tuple[_Extent, _Extent]]:
    """Calls with equal counts, of which the first began just before the second and ended no sooner."""
    by_counts = defaultdict(list)
    for each in extents:
        if each.is_call:
            by_counts[each.counts].append(each)
    for alike in by_counts.values():
        for at, outer in enumerate(alike, 1):
            for inner in alike[at : at + _MAX_COMPARED]:
                if inner.start - outer.start > NEAR_NANOS:
                    break
                if inner.end <= outer.end:
                    yield outer, inner


def _repeats(extents: Iterable[_Extent], spans: Mapping[str, Outline]) -> Iterator[tuple[_Extent, _Extent]]:
    """The nested pairs that a missing span may link, and that no response ids tell apart."""
    tops: dict[str, str] = {}
    for outer, inner in _nested_pairs(extents):
        tops = tops or _tops(spans)
        is_apart = tops[inner.span_id] not in spans and tops[inner.span_id] != tops[outer.span_id]
        if is_apart and len({spans[each.span_id].response_id for each in (outer, inner)} - {""}) < 2:
            yield outer, inner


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

"""Tracks the spans that are missing from a trace, and keeps those gaps from counting any usage twice.

A span whose parent is missing might lie beneath another span that repeats its usage. Until the parent arrives, the
outer span's usage is left out, so the sums are a lower bound.
"""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline_trajectory.domain.distinct_model_calls import TracedCall, first_span_of
from wakeline_trajectory.domain.spans import Outline

# Spans that describe the same call start within this many nanoseconds of each other.
NEAR_NANOS = 5 * 10**9
# A call is compared with at most this many later calls with equal counts, so a burst of them takes linear time.
_MAX_COMPARED = 32


class MissingSpan(NamedTuple):
    span_id: str
    # The missing span is a parent in another process, which may never report to Wakeline.
    is_remote: bool = False


def parents_of(spans: Iterable[Outline]) -> set[MissingSpan]:
    return {MissingSpan(span.parent_id, span.has_remote_parent) for span in spans if span.parent_id}


def of_unknown_user(spans: Mapping[str, Outline]) -> set[str]:
    """Returns the ids of the spans whose ancestor chain reaches a missing span before any span names a user."""
    cut = {
        key: span._replace(parent_id="") if span.names_user or span.is_from_member else span
        for key, span in spans.items()
    }
    return {key for key, top in _chain_ends(cut).items() if top not in spans}


def may_repeat(calls: Iterable[ModelCall], spans: Mapping[str, Outline]) -> bool:
    """Returns whether a missing span, now or later, could hide that one of these calls duplicates another.

    `spans` must contain the calls' `possible_repeats` and their ancestors.
    """
    intervals = _intervals(calls)
    return any(each.is_aggregate for each in intervals) or any(_repeats(intervals, spans))


def possible_repeats(calls: Iterable[ModelCall]) -> set[str]:
    """Returns the first span id of each call whose times and token counts could make it a duplicate of another."""
    return {each.span_id for pair in _nested_pairs(_intervals(calls)) for each in pair}


def without_repeats(calls: Sequence[TracedCall], spans: Mapping[str, Outline]) -> list[TracedCall]:
    """Drops the calls whose usage may duplicate that of a span beneath a gap. Needs all the trace's calls and spans."""
    kept = {each.spans[-1].span_id: each for each in calls}
    intervals, tops = _intervals(each.call for each in calls), _chain_ends(spans)
    detached = [each for each in intervals if tops[each.span_id] not in spans]
    # The indexes in `detached` at which the chain end changes. No gap separates calls with the same chain end.
    changes = [at for at in range(1, len(detached)) if tops[detached[at].span_id] != tops[detached[at - 1].span_id]]

    for outer in intervals:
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

    for outer, inner in _repeats(intervals, spans):
        if outer.span_id in kept and inner.span_id in kept:
            call, describing = kept[inner.span_id]
            kept[inner.span_id] = TracedCall(call, [*describing, *kept.pop(outer.span_id).spans])
    return list(kept.values())


class _Interval(NamedTuple):
    """The time interval of a call that has usage. An interval sorts before every interval that it contains."""

    start: int
    negated_end: int
    is_call: bool
    # The id of the call's first span.
    span_id: str
    counts: tuple[int, int]

    @property
    def end(self) -> int:
        return -self.negated_end

    @property
    def is_aggregate(self) -> bool:
        return not self.is_call


def _intervals(calls: Iterable[ModelCall]) -> list[_Interval]:
    intervals = []
    for call in calls:
        usage = call.events[-1].usage
        if any(counts := (usage.input.value, usage.output.value)):
            start, end = (time.seconds * 10**9 + time.nanos for time in (call.start_time, call.end_time))
            intervals.append(_Interval(start, -end, not call.aggregate, first_span_of(call), counts))
    return sorted(intervals)


def _nested_pairs(intervals: Iterable[_Interval]) -> Iterator[tuple[_Interval, _Interval]]:
    """Yields pairs of calls with equal token counts in which the first started just earlier and ended no sooner."""
    by_counts = defaultdict(list)
    for each in intervals:
        if each.is_call:
            by_counts[each.counts].append(each)
    for alike in by_counts.values():
        for at, outer in enumerate(alike, 1):
            for inner in alike[at : at + _MAX_COMPARED]:
                if inner.start - outer.start > NEAR_NANOS:
                    break
                if inner.end <= outer.end:
                    yield outer, inner


def _repeats(intervals: Iterable[_Interval], spans: Mapping[str, Outline]) -> Iterator[tuple[_Interval, _Interval]]:
    """Yields the nested pairs of calls that a missing span may link, unless their response ids differ."""
    tops: dict[str, str] = {}
    for outer, inner in _nested_pairs(intervals):
        tops = tops or _chain_ends(spans)
        is_apart = tops[inner.span_id] not in spans and tops[inner.span_id] != tops[outer.span_id]
        if is_apart and len({spans[each.span_id].response_id for each in (outer, inner)} - {""}) < 2:
            yield outer, inner


def _chain_ends(spans: Mapping[str, Outline]) -> dict[str, str]:
    """Maps each span id to the id at which its ancestor chain ends, which is a root or a missing span."""
    tops: dict[str, str] = {}
    for first in sorted(spans):
        chain, at = set[str](), first
        while at not in tops and at not in chain and at in spans and spans[at].parent_id:
            chain.add(at)
            at = spans[at].parent_id
        tops.update(dict.fromkeys((first, *chain), tops.get(at, at)))
    return tops

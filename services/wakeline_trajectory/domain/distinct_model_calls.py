"""Finds the distinct model calls in a trace, even when several spans describe the same call.

Model spans with the same response id are one call if they overlap in time. With a short id, they must also agree and
come from different instrumentations. A model span with exactly one call beneath it is that same call, unless a tool or
an agent lies in between. Any other span's usage counts only if no span beneath it reports usage.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from wakeline._call_usage import inclusive
from wakeline._usage_tally import CACHE_WRITE_1H
from wakeline.trajectory.v1 import observation_pb2 as observed
from wakeline.trajectory.v1.run_pb2 import STEP_KIND_AGENT, STEP_KIND_TOOL_CALL
from wakeline_trajectory.domain.run import SUGGESTS_MODEL_CALL, Header
from wakeline_trajectory.domain.spans import LABEL, OTHER_CHARGES, TOTAL, Claims, Outline, set_nanos

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SEPARATORS = (STEP_KIND_AGENT, STEP_KIND_TOOL_CALL)

# A span is compared with at most this many calls with its response id, so a burst of them takes linear time.
_MAX_COMPARED = 64


class TracedCall(NamedTuple):
    call: observed.ModelCall
    # The spans that describe the call, the latest first.
    spans: list[Outline]


def header_of(claims: Claims) -> Header:
    given: dict[str, Any] = {"labels": {}}
    for name, (*_, value) in claims.items():
        if name.startswith(LABEL):
            given["labels"][name.removeprefix(LABEL)] = value
        elif name != SUGGESTS_MODEL_CALL:
            given[name] = _EPOCH + timedelta(microseconds=value // 1000) if name.endswith("_time") else value
    return Header(**given)


def call_id_prefix(start_nanos: int) -> str:
    """Returns the id prefix of a call that started at this time. Calls are listed by id, so they sort by time."""
    return f"{min(max(start_nanos, 0), 2**64 - 1):016x}-"


def first_span_of(call: observed.ModelCall) -> str:
    return call.call_id.partition("-")[2]


def calls_in(spans: Mapping[str, Outline]) -> list[TracedCall]:
    joined, responses = _UnionFind(), _response_groups(spans.values())
    # The calls beneath each span, by span id. A call is named by its response, or else by its innermost span's id.
    beneath = defaultdict[str, list[str]](list)
    covered = _ancestors_of_usage(spans)
    describing, aggregates, auxiliary = [], [], set[str]()
    for span, parent_id in _deepest_first(spans):
        calls = beneath.pop(span.span_id, [])
        if span.is_model_call:
            calls = [call for call in set(calls) if span.is_auxiliary or call not in auxiliary]
        if span.is_model_call and len(calls) <= 1:
            names = [*calls, *filter(None, [responses.get(span.span_id)]), span.span_id]
            joined.join(*names)
            describing.append(span)
            calls = [max(names, key=len)]  # A response's name is longer than a span's id.
            auxiliary.update(calls if span.is_auxiliary else ())
        elif span.has_usage and span.span_id not in covered:
            aggregates.append(span)
        if span.kind not in _SEPARATORS:
            # Append the shorter list to the longer, or a deep trace would be copied at every level.
            shorter, beneath[parent_id] = sorted((beneath[parent_id], calls), key=len)
            beneath[parent_id] += shorter

    groups = defaultdict[str, list[Outline]](list)
    for span in sorted(describing, key=lambda span: (span.start_nanos, span.span_id), reverse=True):
        groups[joined.find(span.span_id)].append(span)
    return [
        *(TracedCall(_build_call(group, aggregate=False), group) for group in groups.values()),
        *(TracedCall(_build_call([span], aggregate=True), [span]) for span in aggregates),
    ]


def _response_groups(spans: Iterable[Outline]) -> dict[str, str]:
    """Maps span ids to group names, where the spans of a group report the same model response.

    An equal response id is not enough: Ollama has only 999 of them, and a cache or a gateway may repeat one.
    """
    names = {}
    recent = defaultdict[str, list[list[Outline]]](list)
    for span in sorted((span for span in spans if span.response_id), key=lambda span: (span.start_nanos, span.span_id)):
        groups = recent[span.response_id]
        fitting = [group for group in groups[-_MAX_COMPARED:] if _could_join(span, group)]
        if fitting:
            group = min(fitting, key=lambda group: _distance(span, group[0]))
        else:
            groups.append(group := [])
        group.append(span)
        names[span.span_id] = span.response_id + group[0].span_id
    return names


def _could_join(span: Outline, group: Sequence[Outline]) -> bool:
    first = group[0]
    overlaps = span.start_nanos < first.end_nanos or span.start_nanos == first.start_nanos
    if not overlaps or not span.source:
        return overlaps
    # The response id is short. One instrumentation reports a call only once, so the sources must differ.
    return not _contradicts(span, first) and all(each.source != span.source for each in group)


def _contradicts(span: Outline, other: Outline) -> bool:
    """Returns whether two spans describe different calls. A model prefix or version, or one count, may differ."""
    shorter, longer = sorted((each.model.lower().rpartition("/")[2] for each in (span, other)), key=len)
    counts = [(span.tokens.get(name), other.tokens.get(name)) for name in ("input", "output")]
    return shorter not in longer or all(one and two and one != two for one, two in counts)


def _distance(span: Outline, other: Outline) -> tuple[bool, int]:
    return span.tokens.get("output") != other.tokens.get("output"), abs(span.end_nanos - other.end_nanos)


def _ancestors_of_usage(spans: Mapping[str, Outline]) -> set[str]:
    """Returns the ids of spans that have usage beneath them. The set only grows, so part of a trace can be counted."""
    above: set[str] = set()
    for span in spans.values():
        ancestor = spans.get(span.parent_id) if span.has_usage else None
        while ancestor and ancestor.span_id not in above:
            above.add(ancestor.span_id)
            ancestor = spans.get(ancestor.parent_id)
    return above


def _deepest_first(spans: Mapping[str, Outline]) -> list[tuple[Outline, str]]:
    """Lists each span with its parent's id, children first. Spans whose parents form a cycle get no parent."""
    children = defaultdict[str, list[Outline]](list)
    for span in spans.values():
        children[span.parent_id if span.parent_id in spans else ""].append(span)
    ordered, level = [], children.pop("", [])
    while level:
        ordered += [(span, span.parent_id) for span in level]
        level = [child for span in level for child in children.pop(span.span_id, [])]
    ordered += [(span, "") for span in itertools.chain(*children.values())]
    return ordered[::-1]


def _build_call(latest_first: Sequence[Outline], *, aggregate: bool) -> observed.ModelCall:
    """Combines the spans of one call, preferring the innermost span's model and the higher of two token counts."""
    first = latest_first[-1]
    end = max(span.end_nanos for span in latest_first)
    tokens: dict[str, int] = {}
    for span in latest_first:
        for name, count in span.tokens.items():
            tokens[name] = max(count, tokens.get(name, 0))
    failed = any(span.failed for span in latest_first)
    failure = observed.FAILURE_KIND_OTHER if failed else observed.FAILURE_KIND_UNSPECIFIED

    call = observed.ModelCall(call_id=call_id_prefix(first.start_nanos) + first.span_id, failure_kind=failure)
    call.aggregate = aggregate
    set_nanos(call.start_time, first.start_nanos)
    set_nanos(call.end_time, end)
    event = call.events.add(
        sequence=1,
        kind=observed.CALL_EVENT_KIND_CALL_FINISHED,
        time=call.end_time,
        backend=next((span.backend for span in latest_first if span.backend), ""),
        model=next((span.model for span in latest_first if span.model), ""),
        service_tier=next((span.service_tier for span in latest_first if span.service_tier), ""),
        other_charges=bool(tokens.pop(OTHER_CHARGES, 0)),
        attempt=1,
        dispatched=True,
        outcome=observed.OUTCOME_FAILED if failed else observed.OUTCOME_SUCCEEDED,
        failure_kind=failure,
    )
    set_nanos(event.duration, end - first.start_nanos)
    event.usage.cache_write_1h, total = tokens.pop(CACHE_WRITE_1H, 0), tokens.pop(TOTAL, 0)
    counts = inclusive(tokens)
    # Tokens that appear only in the total may be input or output, so then both are incomplete.
    adds_up = total <= counts.get("input", 0) + counts.get("output", 0)
    for name, value in counts.items():
        reported = getattr(event.usage, name)
        reported.value, reported.known, reported.complete = value, True, adds_up
    return call


class _UnionFind:
    def __init__(self) -> None:
        self._towards: dict[str, str] = {}

    def find(self, name: str) -> str:
        while (above := self._towards.get(name, name)) != name:
            self._towards[name] = self._towards.get(above, above)
            name = self._towards[name]
        return name

    def join(self, name: str, *others: str) -> None:
        for other in others:
            self._towards[self.find(name)] = self.find(other)

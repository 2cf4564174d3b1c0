"""Recounts a trace's model calls when its spans change, reading as few stored spans as possible."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import DomainError
from wakeline_chassis.prices import PriceList
from wakeline_trajectory.domain import distinct_model_calls, trace_gaps
from wakeline_trajectory.domain.distinct_model_calls import TracedCall
from wakeline_trajectory.domain.model_calls import CountedCall, count_and_price
from wakeline_trajectory.domain.pending_changes import Draft
from wakeline_trajectory.domain.spans import Outline
from wakeline_trajectory.store import calls, spans
from wakeline_trajectory.store.spans import StoredSpan

_MAX_ROUNDS = 16


class _Calls(NamedTuple):
    """The model calls found in a whole trace or in a part of it, beside those that are stored."""

    new: list[TracedCall]
    # The stored spans of that part, and the calls that they described, both by id.
    stored: Mapping[str, StoredSpan]
    old: Mapping[str, CountedCall]


async def recount(tx: Transaction, drafts: Sequence[Draft], prices: PriceList) -> dict[str, DomainError]:
    """Updates each draft's model calls from its spans. Returns the errors of the runs that became too large, by id."""
    counts = await _count_parts(tx, [draft for draft in drafts if draft.before and not _needs_all_spans(draft)])
    refusals = {}
    for draft in drafts:
        count = counts.get(draft.run.run_id)
        if count is None or _needs_all_spans(draft):
            count = await _count_all(tx, draft)
        try:
            _apply(draft, count, prices)
            draft.check_limits()
        except DomainError as error:
            refusals[draft.run.run_id] = error
    return refusals


async def recount_all(tx: Transaction, draft: Draft, prices: PriceList) -> None:
    _apply(draft, await _count_all(tx, draft), prices)


def _needs_all_spans(draft: Draft) -> bool:
    """Returns whether to read the whole trace, because a gap may separate a span from one that repeats its usage."""
    return draft.run.may_repeat and any(run and run.missing_steps for run in (draft.before, draft.run))


async def _count_all(tx: Transaction, draft: Draft) -> _Calls:
    if not draft.before:
        return _Calls(_calls_in_all(draft, draft.outlines), {}, {})
    stored, old = await spans.of_run(tx, draft.run.run_id), await calls.of_run(tx, draft.run.run_id)
    # Counting a long trace can take seconds, so it runs in a thread to keep the event loop responsive.
    return _Calls(await asyncio.to_thread(_calls_in_all, draft, _outlines(draft, stored)), stored, old)


def _calls_in_all(draft: Draft, outlines: Mapping[str, Outline]) -> list[TracedCall]:
    new = distinct_model_calls.calls_in(outlines)
    draft.change(may_repeat=_root_has_usage(new) or trace_gaps.may_repeat([each.call for each in new], outlines))
    return trace_gaps.without_repeats(new, outlines) if draft.run.may_repeat and draft.run.missing_steps else new


async def _count_parts(tx: Transaction, drafts: Sequence[Draft]) -> dict[str, _Calls]:
    """Finds the calls around each run's new spans, by run id. Omits a run with too many related spans to follow."""
    around = await _related_spans(tx, drafts)
    linked = {(each.run_id, each.call_id) for near in around.values() for each in near.values() if each.call_id}
    old = defaultdict[str, dict[str, CountedCall]](dict)
    for (run_id, call_id), call in (await calls.find(tx, linked)).items():
        old[run_id][call_id] = call

    counts, periods = {}, {}
    for draft in (draft for draft in drafts if draft.run.run_id in around):
        run_id, near = draft.run.run_id, around[draft.run.run_id]
        new = [
            each for each in distinct_model_calls.calls_in(_outlines(draft, near)) if not _is_covered(each, draft, near)
        ]
        counts[run_id] = _Calls(new, near, old[run_id])
        if not draft.run.may_repeat and (starts := [each.spans[-1].start_nanos for each in new]):
            periods[run_id] = min(starts) - trace_gaps.NEAR_NANOS, max(starts) + trace_gaps.NEAR_NANOS
    neighbours = await calls.begun_in(tx, periods)
    for draft in (draft for draft in drafts if draft.run.run_id in periods):
        await _detect_repeats(tx, draft, counts[draft.run.run_id], neighbours[draft.run.run_id])
    return counts


async def _detect_repeats(tx: Transaction, draft: Draft, count: _Calls, neighbours: Mapping[str, CountedCall]) -> None:
    nearby = [each.call for each in count.new] + [each.call for key, each in neighbours.items() if key not in count.old]
    outlines = _outlines(draft, count.stored)
    if unread := trace_gaps.possible_repeats(nearby) - outlines.keys():
        outlines = await spans.with_ancestors(tx, draft.run.run_id, list(unread)) | outlines
    if _root_has_usage(count.new) or trace_gaps.may_repeat(nearby, outlines):
        draft.change(may_repeat=True)


async def _related_spans(tx: Transaction, drafts: Sequence[Draft]) -> dict[str, dict[str, StoredSpan]]:
    """Loads, by run id, only the stored spans whose calls the new spans could change, to spare reading a long trace."""
    found = {draft.run.run_id: dict[str, StoredSpan]() for draft in drafts}
    frontier = [(draft.run.run_id, span) for draft in drafts for span in draft.outlines.values() if _is_relevant(span)]
    for span in await spans.find(tx, [(draft.run.run_id, key) for draft in drafts for key in draft.revised]):
        found[span.run_id][span.outline.span_id] = span
        frontier.append((span.run_id, span.outline))
    for _ in range(_MAX_ROUNDS):
        if not frontier:
            break
        relatives, frontier = await spans.relatives(tx, frontier), []
        for span in relatives:
            if found[span.run_id].setdefault(span.outline.span_id, span) is span and span.outline.is_model_call:
                frontier.append((span.run_id, span.outline))
    unfinished = {run_id for run_id, _ in frontier}
    return {run_id: near for run_id, near in found.items() if run_id not in unfinished}


def _is_relevant(span: Outline) -> bool:
    """Returns whether a span can change any call. A root without usage cannot, so its trace need not be read."""
    return bool(span.parent_id or span.is_model_call or span.has_usage)


def _outlines(draft: Draft, stored: Mapping[str, StoredSpan]) -> dict[str, Outline]:
    return {key: each.outline for key, each in stored.items()} | draft.outlines


def _is_covered(found: TracedCall, draft: Draft, near: Mapping[str, StoredSpan]) -> bool:
    """Returns whether this is an unchanged span that describes no call, and so has usage somewhere beneath it."""
    span = found.spans[0]
    is_unchanged = span.span_id in near and span.span_id not in draft.outlines
    return is_unchanged and not span.is_model_call and not near[span.span_id].call_id


def _root_has_usage(found: Sequence[TracedCall]) -> bool:
    return any(
        not span.parent_id and any(other.has_usage for other in each.spans) for each in found for span in each.spans
    )


def _apply(draft: Draft, count: _Calls, prices: PriceList) -> None:
    old, links = dict(count.old), {}
    for call, describing in count.new:
        links.update({span.span_id: call.call_id for span in describing})
        before = old.pop(call.call_id, None)
        if before is None or before.call != call:
            draft.replace_call(call.call_id, before, count_and_price(call, prices))
    for call_id, gone in old.items():
        draft.replace_call(call_id, gone, None)
    draft.links = dict.fromkeys(count.stored, "") | links
    for key, each in count.stored.items():
        # A revised step's row is written whole, with its link.
        if draft.links[key] == each.call_id and key not in draft.revised:
            del draft.links[key]

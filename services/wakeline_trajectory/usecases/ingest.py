"""Adds spans to the runs that their traces are."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import DomainError
from wakeline_chassis.identity.caller import Caller
from wakeline_trajectory.domain import traces
from wakeline_trajectory.domain.calls import CountedCall, counted
from wakeline_trajectory.domain.draft import Draft
from wakeline_trajectory.domain.prices import PriceList
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.domain.spans import Authority, Claims, Outline, Span, prevailing
from wakeline_trajectory.store import calls, runs, spans, steps
from wakeline_trajectory.store.spans import StoredSpan
from wakeline_trajectory.usecases.save import save

# One answer for both, so that a member cannot tell a colleague's run from a deleted one.
_CLOSED = "The trace's run was deleted, or is another's."
_CHANGED = "A span with this id was already stored with other content."
_MAX_ROUNDS = 16
_TANGLED = f"The spans of one model call may be {_MAX_ROUNDS} links apart."


async def ingest(tx: Transaction, given: Sequence[Span], prices: PriceList) -> Counter[str]:
    """Returns how many spans were refused, by reason. The others are stored."""
    refused = Counter[str]()
    ids = {span.run_id for span in given}
    removed = await runs.lock(tx, ids)
    stored = await runs.find(tx, ids)
    known = await steps.digests(tx, {(s.run_id, s.outline.span_id) for s in given if s.run_id in stored})

    new = defaultdict[str, list[Span]](list)
    for span in given:
        key = span.run_id, span.outline.span_id
        if span.run_id in removed or not _may_extend(tx.caller, stored.get(span.run_id), span):
            refused[_CLOSED] += 1
        elif key not in known:
            known[key] = span.step.digest
            new[span.run_id].append(span)
        elif known[key] != span.step.digest:
            refused[_CHANGED] += 1

    around, tangled = await _surroundings(tx, [s for run_id in new.keys() & stored.keys() for s in new[run_id]])
    for run_id in tangled:
        refused[_TANGLED] += len(new.pop(run_id))
    linked = {(each.run_id, each.call_id) for near in around.values() for each in near.values() if each.call_id}
    old_calls = defaultdict[str, dict[str, CountedCall]](dict)
    for (run_id, call_id), call in (await calls.find(tx, linked)).items():
        old_calls[run_id][call_id] = call

    drafts = []
    for run_id, arrived in new.items():
        draft = Draft.of(stored.get(run_id), run_id, tx.now)
        try:
            _add_spans(draft, arrived, tx.caller)
            _recount(draft, around[run_id], old_calls[run_id], prices)
            draft.check_limits()
        except DomainError as error:
            refused[error.message] += len(arrived)
        else:
            drafts.append(draft)
    await save(tx, drafts)
    return refused


def _may_extend(caller: Caller, run: Run | None, span: Span) -> bool:
    if run is None:
        return True
    if run.claims is None or not caller.sees(run.header.owner):
        return False
    # A member who begins a trace must not come to read what a collector sends in it for somebody else.
    is_a_members = run.claims["owner"][0] == Authority.MEMBER_TOKEN
    for_another = "owner" in span.claims and span.claims["owner"][-1] != run.header.owner
    return not (caller.sees_whole_tenant and is_a_members and for_another)


async def _surroundings(
    tx: Transaction, new: Sequence[Span]
) -> tuple[defaultdict[str, dict[str, StoredSpan]], set[str]]:
    """By run, the stored spans whose calls the new ones could change, so that a long trace is not read again.

    Also returns the runs in which the search did not come to an end.
    """
    found = defaultdict[str, dict[str, StoredSpan]](dict)
    frontier: list[tuple[str, Outline]] = [(span.run_id, span.outline) for span in new]
    for _ in range(_MAX_ROUNDS):
        if not frontier:
            break
        relatives, frontier = await spans.relatives(tx, frontier), []
        for span in relatives:
            if found[span.run_id].setdefault(span.outline.span_id, span) is span and span.outline.is_model_call:
                frontier.append((span.run_id, span.outline))
    return found, {run_id for run_id, _ in frontier}


def _add_spans(draft: Draft, arrived: Sequence[Span], caller: Caller) -> None:
    authority = Authority.SENDER if caller.sees_whole_tenant else Authority.MEMBER_TOKEN
    sender: Claims = {"owner": [authority, 0, "", caller.user]}
    claims = prevailing([draft.run.claims or {}, sender, *(span.claims for span in arrived)])
    draft.change(claims=claims, header=traces.header_of(claims))
    draft.add_steps([span.step for span in arrived])
    draft.outlines = {span.outline.span_id: span.outline for span in arrived}


def _recount(draft: Draft, near: Mapping[str, StoredSpan], old: dict[str, CountedCall], prices: PriceList) -> None:
    links = {}
    for call, describing in traces.calls_in({**{key: each.outline for key, each in near.items()}, **draft.outlines}):
        stored = near.get(describing[0].span_id)
        if stored and not stored.outline.is_model_call and not stored.call_id:
            # Something beneath this agent already reports its usage. It is only not among the spans at hand.
            continue
        links.update({span.span_id: call.call_id for span in describing})
        before = old.pop(call.call_id, None)
        if before is None or before.call != call:
            draft.replace_call(call.call_id, before, counted(call, prices))
    for call_id, gone in old.items():
        draft.replace_call(call_id, gone, None)
    draft.links = dict.fromkeys(near, "") | links
    for key, each in near.items():
        if draft.links[key] == each.call_id:
            del draft.links[key]

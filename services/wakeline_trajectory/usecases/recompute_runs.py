"""Recomputes stored runs' headers, usage and cost by the current rules, from their stored spans and calls."""

import time
from typing import Any, NamedTuple

from wakeline_chassis.database import erasure_tombstones
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.prices import PriceList
from wakeline_trajectory.domain import trace_gaps
from wakeline_trajectory.domain.errors import RunTooLarge
from wakeline_trajectory.domain.model_calls import count_and_price
from wakeline_trajectory.domain.pending_changes import Draft
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.domain.spans import INVALID_USER, Authority, Claims, Identities, Outline, merge_claims
from wakeline_trajectory.domain.trace_gaps import MissingSpan
from wakeline_trajectory.store import calls, runs, spans, steps
from wakeline_trajectory.store.purge_queue import PurgeScope
from wakeline_trajectory.usecases import delete_runs
from wakeline_trajectory.usecases.count_calls import recount_all
from wakeline_trajectory.usecases.reparse_spans import Source, reparse
from wakeline_trajectory.usecases.save_runs import save

_RUNS_PER_CALL = 500
_SPANS_PER_BATCH = 1000
# One RPC starts no further run after this many seconds.
_CALL_SECONDS = 2


class Progress(NamedTuple):
    examined: int
    changed: int
    # The id of the last run examined, or empty if no run follows it.
    last_id: str


async def recompute_after(database: Database, caller: Caller, after: str, prices: PriceList) -> Progress:
    """Recomputes the runs that follow the id `after`, each in its own transaction so that no writer waits long."""
    async with database.transaction(caller) as tx:
        ids = await runs.ids_after(tx, after, _RUNS_PER_CALL + 1)
    deadline, changed = time.monotonic() + _CALL_SECONDS, 0
    for examined, run_id in enumerate(ids, 1):
        async with database.transaction(caller) as tx:
            changed += await recompute(tx, run_id, prices)
        if examined < len(ids) and (examined == _RUNS_PER_CALL or time.monotonic() > deadline):
            return Progress(examined, changed, run_id)
    return Progress(len(ids), changed, "")


async def recompute(tx: Transaction, run_id: str, prices: PriceList) -> bool:
    """Recomputes one run, and returns whether its figures, its header or who may read it changed."""
    run = await runs.lock_with_root(tx, run_id)
    if run is None:
        return False
    draft = Draft.of(run, run_id, tx.now)
    if run.claims is not None:
        await _reparse_trace(tx, draft, run.claims)
        try:
            await recount_all(tx, draft, prices)
            draft.check_limits()
        except RunTooLarge:
            # The spans exceed a run's limits, so keep the stored figures and mark them incomplete.
            identities, draft = draft.identities, Draft.of(run, run_id, tx.now)
            draft.set_claims(run.claims, identities)
            draft.set_dropped(1)
    await _reprice(tx, draft, prices)
    # An earlier erasure can have missed this run only for a user whom the run's row does not name.
    for user in draft.identities.users - {INVALID_USER, *run.identities.users}:
        if await erasure_tombstones.covers(tx, user, run.create_time):
            await delete_runs.remove_runs(tx, [run], PurgeScope.ALL)
            return True
    await save(tx, [draft], is_arrival=False)
    return bool(draft.calls) or _visible_state(draft.run) != _visible_state(run)


def _visible_state(run: Run) -> object:
    return run.header, run.sums, run.erased


async def _reparse_trace(tx: Transaction, draft: Draft, old_claims: Claims) -> None:
    run_id = draft.run.run_id
    outlines = {key: each.outline for key, each in (await spans.of_run(tx, run_id)).items()}
    logged = await spans.ids_with_logs(tx, run_id)
    if draft.run.erased:
        # Erasure removed the spans. Their outlines are enough to find gaps and to tell calls apart.
        authority, _, entry_id, _ = old_claims.get("name", [None] * 4)
        if authority == Authority.ENTRY_SPAN:
            outlines[entry_id] = outlines[entry_id]._replace(has_remote_parent=True)
    else:
        await _reparse_spans(tx, draft, old_claims, outlines, logged)
    referred = trace_gaps.parents_of((outlines | draft.outlines).values()) | set(map(MissingSpan, logged))
    missing, noted = {span for span in referred if span.span_id not in outlines}, await spans.missing_from(tx, run_id)
    draft.update_missing(newly_missing=missing - noted, found=noted - missing)


async def _reparse_spans(
    tx: Transaction, draft: Draft, old_claims: Claims, outlines: dict[str, Outline], logged: set[str]
) -> None:
    run_id, ids = draft.run.run_id, list(outlines)
    authority, *_, owner = old_claims["owner"]
    is_members = authority == Authority.MEMBER_TOKEN
    # Release 0.1.0 did not note who sent a span, and took no logs.
    is_unmarked = is_members and not logged and not any(each.is_from_member for each in outlines.values())
    claims: dict[str, list[Any]] = {"owner": old_claims["owner"]}
    identities = []
    for start in range(0, len(ids), _SPANS_PER_BATCH):
        keys = [(run_id, span_id) for span_id in ids[start : start + _SPANS_PER_BATCH]]
        texts, refs = await steps.texts_of(tx, keys), await spans.logs_of(tx, [key for key in keys if key[1] in logged])
        for span in await reparse(tx, [Source(run_id, texts[key], refs[key]) for key in keys], {}):
            old = outlines[span.outline.span_id]
            merge_claims(claims, span.claims)
            identities.append(span.identities._replace(users=frozenset()) if old.is_from_member else span.identities)
            new = span.from_member() if old.is_from_member or is_unmarked else span
            if new.outline != old or new.step.texts != texts[span.key]:
                draft.revise(new)
    if draft.revised:
        # A span that an earlier release took for a tool call may be something else by the current rules.
        draft.change(by_tool=None)
    named = Identities.union(identities)
    if is_members and owner not in named.users:
        # If no span of an unknown sender names the member, the member sent them all.
        named = named._replace(users=frozenset())
    # Logs whose span never came may have named the session.
    kept = {name: set_claims for name, set_claims in old_claims.items() if name in ("session_id", "dropped_records")}
    draft.set_claims(kept | claims, named)


async def _reprice(tx: Transaction, draft: Draft, prices: PriceList) -> None:
    """Prices again the calls whose cost is incomplete. A complete cost is kept, as prices may have changed since."""
    for call_id, old in (await calls.of_run(tx, draft.run.run_id)).items():
        if call_id not in draft.calls and old.tally["cost_gaps"]:
            new = count_and_price(old.call, prices)
            if new != old and (not new.tally["cost_gaps"] or new.tally["cost_known"] > old.tally["cost_known"]):
                draft.replace_call(call_id, old, new)

"""Writes the drafts of any number of runs, in a fixed number of statements."""

from collections.abc import Collection

from wakeline.trajectory.v1.events_pb2 import RunCompleted
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.protobuf import timestamp
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.domain.run_draft import Draft
from wakeline_trajectory.store import (
    calls,
    deleted_sessions,
    logs,
    missing_spans,
    purge_queue,
    run_identities,
    runs,
    spans,
    steps,
    texts,
    usage,
)


async def save(tx: Transaction, drafts: Collection[Draft], *, is_arrival: bool = True) -> None:
    """The runs' ids must be locked. Only a new part that arrives changes when a run was last heard of."""
    if is_arrival:
        drafts = [draft for draft in drafts if draft.is_news]
        for draft in (draft for draft in drafts if draft.before):
            draft.change(update_time=tx.now)
    await _honour_erasures(tx, drafts)
    news = [draft for draft in drafts if draft.is_news]
    for draft in news:
        _announce(tx, draft)
    await texts.insert(tx, [draft for draft in news if not draft.run.erased])
    await steps.save(tx, news)
    await logs.insert(tx, news)
    await missing_spans.save(tx, news)
    await run_identities.save(tx, news)
    await spans.link(tx, news)
    await calls.save(tx, news)
    await runs.save(tx, [draft.run for draft in news])
    await runs.save_labels(tx, [d.run for d in news if not d.before or _listing(d.before) != _listing(d.run)])
    await usage.exchange(tx, old=[draft.before for draft in news if draft.before], new=[draft.run for draft in news])


async def _honour_erasures(tx: Transaction, drafts: Collection[Draft]) -> None:
    """A run may name its session, or its user, only after some of its text was stored."""
    readable = {draft.run.run_id: draft for draft in drafts if not draft.run.erased}
    named = [
        (run_id, each) for run_id, draft in readable.items() for each in draft.names.sessions | draft.run.names.sessions
    ]
    deleted = await deleted_sessions.named_by(tx, named)
    users = await run_identities.users_among(
        tx, {(run_id, each.owner) for run_id, each in deleted if readable[run_id].run.shared}
    )
    late = {
        run_id
        for run_id, session in deleted
        for draft in [readable[run_id]]
        if session.erases(draft.run, shares_run=session.owner in draft.names.users or (run_id, session.owner) in users)
    }
    for run_id in late:
        readable[run_id].change(erased=True)
    await purge_queue.add(tx, [run_id for run_id in late if readable[run_id].before], purge_queue.Extent.TEXT)


def _listing(run: Run) -> object:
    """What its labels' rows hold. A later part can give a run its start, and a trace its owner."""
    return run.header.labels, run.header.owner, run.sort_time


def _announce(tx: Transaction, draft: Draft) -> None:
    if not draft.run.header.termination:
        return
    event = _completed(draft.run)
    if draft.before is None or event != _completed(draft.before):
        draft.change(revision=draft.run.revision + 1)
        event.revision = draft.run.revision
        tx.emit(event)


def _completed(run: Run) -> RunCompleted:
    sums = run.sums
    return RunCompleted(
        run_id=run.run_id,
        owner=run.header.owner,
        agent_id=run.header.agent_id,
        model=run.header.model,
        termination=run.header.termination,
        usage=sums.usage(),
        cost=sums.cost(),
        start_time=timestamp(run.header.start_time),
        session_id=run.header.session_id,
        labels=run.header.labels,
    )

"""Writes the pending changes of any number of runs, in a fixed number of SQL statements."""

from collections.abc import Collection

from wakeline.trajectory.v1.events_pb2 import RunCompleted
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.protobuf_conversion import timestamp
from wakeline_trajectory.domain.pending_changes import Draft
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.store import (
    calls,
    deleted_sessions,
    feedback,
    purge_queue,
    regression_sets,
    runs,
    shared_runs,
    spans,
    steps,
    texts,
)
from wakeline_trajectory.usecases.delete_runs import follow_erased_text


async def save(tx: Transaction, drafts: Collection[Draft], *, is_arrival: bool = True) -> None:
    """Saves pending changes to locked runs. Recomputation passes `is_arrival=False`, which keeps `update_time`."""
    if is_arrival:
        drafts = [draft for draft in drafts if draft.has_changes]
        for draft in (draft for draft in drafts if draft.before):
            draft.change(update_time=tx.now)
    await _apply_session_deletions(tx, drafts)
    changed = [draft for draft in drafts if draft.has_changes]
    changed += await _emit_completed(tx, changed)
    await texts.insert(tx, [draft for draft in changed if not draft.run.erased])
    await steps.save(tx, changed)
    await spans.insert_logs(tx, changed)
    await spans.save_missing(tx, changed)
    await shared_runs.save(tx, changed)
    await spans.link(tx, changed)
    await calls.save(tx, changed)
    await runs.save(tx, [draft.run for draft in changed])
    await runs.save_labels(tx, [d.run for d in changed if not d.before or _label_rows(d.before) != _label_rows(d.run)])
    reowned = [d.run for d in changed if d.before and d.before.header.owner != d.run.header.owner]
    await regression_sets.follow_owners(tx, reowned)
    await follow_erased_text(tx, [d.run for d in changed if d.before and d.run.erased and not d.before.erased])
    await feedback.follow_runs(tx, [d.run for d in changed if d.before and _listed_by(d.before) != _listed_by(d.run)])


async def _apply_session_deletions(tx: Transaction, drafts: Collection[Draft]) -> None:
    """Marks runs as erased if they name a deleted session, which a run may do only after some text was stored."""
    readable = {draft.run.run_id: draft for draft in drafts if not draft.run.erased}
    named = [
        (run_id, each)
        for run_id, draft in readable.items()
        for each in draft.identities.sessions | draft.run.identities.sessions
    ]
    deleted = await deleted_sessions.find_for_runs(tx, named)
    users = await shared_runs.users_among(
        tx, {(run_id, each.owner) for run_id, each in deleted if readable[run_id].run.shared}
    )
    late = {
        run_id
        for run_id, session in deleted
        for draft in [readable[run_id]]
        if session.erases(
            draft.run, shares_run=session.owner in draft.identities.users or (run_id, session.owner) in users
        )
    }
    for run_id in late:
        readable[run_id].change(erased=True)
    await purge_queue.add(tx, [run_id for run_id in late if readable[run_id].before], purge_queue.PurgeScope.TEXT)


def _label_rows(run: Run) -> object:
    return runs.indexed_labels(run), _listed_by(run)


def _listed_by(run: Run) -> object:
    """Returns the values that a run's label and feedback rows repeat. A later part can change both."""
    return run.header.owner, run.sort_time


async def _emit_completed(tx: Transaction, changed: Collection[Draft]) -> list[Draft]:
    """Emits `RunCompleted` for each ended run whose figures change. A subrun's are reported by its root.

    Returns the changes to the roots that are not among `changed`, and have a new revision.
    """
    subruns = [draft.run for draft in changed if draft.run.header.root_run_id]
    other_ids = {run.root_id for run in subruns} - {draft.run.run_id for draft in changed}
    others = [Draft(root, root) for root in (await runs.find(tx, other_ids)).values()]
    ended = [each for each in (*changed, *others) if each.run.header.termination and not each.run.header.root_run_id]
    stored = {run.run_id: found async for run, found in runs.with_subruns(tx, (draft.run for draft in ended))}
    for draft in ended:
        before = stored.get(draft.run.run_id, [])
        after = {each.run_id: each for each in (*before, *filter(draft.run.includes, subruns))}
        event = _completed(draft.run, after.values())
        if draft.before is None or event != _completed(draft.before, before):
            draft.change(revision=draft.run.revision + 1)
            event.revision = draft.run.revision
            tx.emit(event)
    return [draft for draft in others if draft.has_changes]


def _completed(run: Run, subruns: Collection[Run]) -> RunCompleted:
    sums = run.sums + run.sums_of_subruns(subruns)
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
        replay_id=run.header.replay_id,
        source_run_id=run.header.source_run_id,
    )

"""Stores the run parts that arrive through `RecordRuns` or a `RunRecorded` event."""

from collections.abc import Iterable, Mapping, Sequence

from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline.trajectory.v1.run_pb2 import RunRecord
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument, PermissionDenied
from wakeline_chassis.prices import PriceList
from wakeline_trajectory.domain.errors import RunConflict, RunDeleted, RunNotFound
from wakeline_trajectory.domain.model_calls import CountedCall, count_and_price, merge
from wakeline_trajectory.domain.pending_changes import Draft
from wakeline_trajectory.domain.run import Header, Run
from wakeline_trajectory.domain.steps import NewStep
from wakeline_trajectory.store import calls, runs, steps
from wakeline_trajectory.usecases.delete_runs import reclaim, remove_with_subruns
from wakeline_trajectory.usecases.outcome_feedback import apply_early_outcomes
from wakeline_trajectory.usecases.refuse_erased_runs import check_not_erased
from wakeline_trajectory.usecases.save_runs import save


async def record_from_runtime(tx: Transaction, part: RunRecord, prices: PriceList) -> None:
    """Stores the part in a `RunRecorded` event. If it is a replay's and the source is gone, removes its run instead."""
    if not part.source_run_id or await _lock_source(tx, part.source_run_id):
        await record(tx, [part], prices, from_runtime=True)
        return
    # Storing the run without its text, and removing it, also removes its subruns and refuses their later parts.
    empty = RunRecord(run_id=part.run_id, owner=part.owner, execution_id=part.execution_id, replay_id=part.replay_id)
    await record(tx, [empty], prices, from_runtime=True)
    await remove_with_subruns(tx, await runs.get_visible(tx, part.run_id))


async def _lock_source(tx: Transaction, run_id: str) -> bool:
    """Keeps a run from being removed until the commit. Returns whether it exists, with its text."""
    is_deleted = await runs.last_owner(tx, run_id) is not None
    return not is_deleted and any(not run.erased for run in (await runs.find(tx, [run_id])).values())


async def record(tx: Transaction, parts: Sequence[RunRecord], prices: PriceList, *, from_runtime: bool = False) -> None:
    ids = {part.run_id for part in parts}
    locked = ids | {part.root_run_id for part in parts if part.root_run_id}
    removed = await runs.lock(tx, locked)
    stored = await runs.find(tx, locked | {part.parent_run_id for part in parts if part.parent_run_id})
    of_runtime = [part for part in parts if from_runtime and part.execution_id]
    for run_id in {each for part in of_runtime for each in (part.run_id, part.root_run_id) if each}:
        # A member can learn a run's id before the runtime records it, and must not be able to forge or block it.
        is_taken = run_id in stored and not stored[run_id].header.execution_id
        if is_taken or (run_id in removed and await runs.is_reclaimable(tx, run_id)):
            await reclaim(tx, run_id)
            stored.pop(run_id, None)
            removed.pop(run_id, None)
    if removed:
        raise RunDeleted
    # A parent is checked once. If somebody else takes its id afterwards, the child's parts must still be stored.
    linked = {(run.run_id, run.header.parent_run_id) for run in stored.values()}
    named = locked | {part.parent_run_id for part in parts if (part.run_id, part.parent_run_id) not in linked}
    if not all(tx.caller.sees(stored[run_id].header.owner) for run_id in named & stored.keys()):
        raise RunNotFound
    continuing = [part for part in parts if part.run_id in stored]
    known_steps = await steps.digests(tx, {(part.run_id, step.step_id) for part in continuing for step in part.steps})
    known_calls = await calls.find(tx, {(part.run_id, call.call_id) for part in continuing for call in part.calls})

    drafts = {run_id: Draft.of(stored.get(run_id), run_id, tx.now) for run_id in ids}
    # Parts that name an owner go first, so that the order of a batch does not decide who owns a new run.
    for part in sorted(parts, key=lambda part: not part.owner):
        draft = drafts[part.run_id]
        if draft.run.claims is not None:
            raise RunConflict("A trace with this run's id")
        if not tx.caller.sees_whole_tenant:
            _check_member_may_write(part, draft.run.header)
        # Only a part that names the root holds the root's lock.
        if draft.run.header.owner and draft.run.header.root_run_id != part.root_run_id:
            raise RunConflict("The run's root_run_id")
        if not draft.run.header.owner:
            draft.change(unattributed=tx.caller.sees_whole_tenant and not part.owner)
        header = draft.run.header if draft.run.header.owner else Header(owner=tx.caller.owner_for(part.owner))
        draft.change(header=header.merged_with(part))
        _add_steps(draft, part, known_steps)
        _add_calls(draft, part, known_calls, prices)
        draft.check_limits()
    # The runtime's events arrive in any order, and the inbox has dropped those from before an erasure.
    checked = [] if from_runtime else drafts.values()
    _check_roots(checked, stored | {key: each.run for key, each in drafts.items()})
    await check_not_erased(tx, checked)
    await save(tx, drafts.values())
    await apply_early_outcomes(tx, [draft.run for draft in drafts.values() if not draft.before])


def _check_member_may_write(*headers: RunRecord | Header) -> None:
    # An author could otherwise forge the record of their own review, or have the true one refused as a conflict.
    if any(each.execution_id for each in headers):
        raise PermissionDenied("A member cannot write to the run of an execution.")
    if any(each.replay_id or each.source_run_id for each in headers):
        raise PermissionDenied("A member cannot write to the run of a replay.")


def _check_roots(drafts: Iterable[Draft], known: Mapping[str, Run]) -> None:
    """Refuses a new subrun that its root would not include, because no listing or event would report its usage."""
    for run in (draft.run for draft in drafts if draft.run.header.root_run_id and not draft.before):
        root = known.get(run.root_id)
        if root is None or root.claims is not None or not root.includes(run):
            raise InvalidArgument({"root_run_id": "must be a run that `RecordRuns` has stored for the same owner"})


def _add_steps(draft: Draft, part: RunRecord, known: dict[tuple[str, str], bytes]) -> None:
    new = []
    for given in map(NewStep.recorded, part.steps):
        key = part.run_id, given.step.step_id
        if key not in known:
            known[key] = given.digest
            new.append(given)
        elif known[key] != given.digest:
            raise RunConflict(f"Step {given.step.step_id}")
    draft.add_steps(new)


def _add_calls(draft: Draft, part: RunRecord, known: dict[tuple[str, str], CountedCall], prices: PriceList) -> None:
    for given in part.calls:
        old = known.get((part.run_id, given.call_id))
        call = merge(old.call if old else ModelCall(), given)
        if old is None or call != old.call:
            new = known[part.run_id, call.call_id] = count_and_price(call, prices)
            draft.replace_call(call.call_id, old, new)

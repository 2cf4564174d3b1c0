"""Adds a part to a run."""

from collections.abc import Sequence
from dataclasses import replace

from wakeline.trajectory.v1.events_pb2 import RunCompleted
from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline.trajectory.v1.run_pb2 import RunRecord, Step
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.digest import digest
from wakeline_trajectory.domain.calls import merge
from wakeline_trajectory.domain.errors import RunConflict, RunNotFound
from wakeline_trajectory.domain.pricing import cost_of
from wakeline_trajectory.domain.run import Header, Run
from wakeline_trajectory.domain.tally import Tally
from wakeline_trajectory.store import calls, runs, steps


async def record(tx: Transaction, part: RunRecord) -> None:
    before = await _lock_or_create(tx, part)
    parent = await runs.find(tx, part.parent_run_id) if part.parent_run_id else None
    if not all(tx.caller.sees(run.header.owner) for run in (before, parent) if run):
        raise RunNotFound

    run = replace(
        before,
        header=before.header.completed_by(part),
        step_count=before.step_count + await _add_steps(tx, part.run_id, part.steps),
        tally=before.tally + await _add_calls(tx, part.run_id, part.calls),
    )
    if run.header.termination and (not before.header.termination or run.sums != before.sums):
        run = replace(run, revision=run.revision + 1)
        tx.emit(_completed(run))
    if run != before:
        await runs.update(tx, run)


async def _lock_or_create(tx: Transaction, part: RunRecord) -> Run:
    while (run := await runs.find(tx, part.run_id, lock=True)) is None:
        new = Run(part.run_id, Header(tx.caller.owner_for(part.owner)), Tally(), step_count=0, revision=0)
        if await runs.insert_new(tx, new):
            return new
    return run


async def _add_steps(tx: Transaction, run_id: str, given: Sequence[Step]) -> int:
    known = await steps.digests(tx, run_id, (step.step_id for step in given)) if given else {}
    new = []
    for step in given:
        if step.step_id not in known:
            known[step.step_id] = digest(step)
            new.append(step)
        elif known[step.step_id] != digest(step):
            raise RunConflict(f"Step {step.step_id}")
    await steps.insert(tx, run_id, new)
    return len(new)


async def _add_calls(tx: Transaction, run_id: str, given: Sequence[ModelCall]) -> Tally:
    """Returns how the run's sums change."""
    known = await calls.find(tx, run_id, (part.call_id for part in given)) if given else {}
    changed, change = {}, Tally()
    for part in given:
        old = known.get(part.call_id)
        call = merge(old.call if old else ModelCall(), part)
        if old is None or call != old.call:
            new = known[call.call_id] = changed[call.call_id] = calls.PricedCall(call, cost_of(call))
            change += Tally.of(*new) - (Tally.of(*old) if old else Tally())
    await calls.save(tx, run_id, changed.values())
    return change


def _completed(run: Run) -> RunCompleted:
    return RunCompleted(
        run_id=run.run_id,
        owner=run.header.owner,
        agent_id=run.header.agent_id,
        model=run.header.model,
        termination=run.header.termination,
        usage=run.sums.usage(),
        cost=run.sums.cost(),
        revision=run.revision,
    )

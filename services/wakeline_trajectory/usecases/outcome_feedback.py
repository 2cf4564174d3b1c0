"""Turns what became of a published finding on GitHub into feedback on the run that reported it."""

from collections.abc import Collection

from wakeline._outcomes import IS_ACCEPTED, name_of
from wakeline.publisher.v1.events_pb2 import FindingOutcomeChanged
from wakeline.publisher.v1.outcome_pb2 import OUTCOME_OPEN, Outcome
from wakeline.trajectory.v1.feedback_pb2 import FeedbackValue
from wakeline_chassis.database.transaction import Transaction
from wakeline_trajectory.domain.feedback import Feedback, FeedbackKey, Value
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.store import feedback, finding_outcomes, runs

# The feedback names no person, so that the publisher alone holds the logins of those who reacted.
AUTHOR = "_github"


async def on_outcome_changed(tx: Transaction, event: FindingOutcomeChanged) -> None:
    # The lock makes the run's first part either come first, or find this outcome.
    was_deleted = await runs.lock(tx, [event.run_id])
    if was_deleted or not await finding_outcomes.save_if_later(tx, event):
        return
    # A member may be giving feedback too, and holds the run's row meanwhile.
    if await runs.find(tx, [event.run_id]):
        await _give(tx, await runs.lock_visible(tx, event.run_id), event.owner, event.finding_key, event.outcome)


async def apply_early_outcomes(tx: Transaction, new_runs: Collection[Run]) -> None:
    """Gives newly stored runs the outcomes that arrived before them."""
    by_id = {run.run_id: run for run in new_runs}
    for row in await finding_outcomes.of_runs(tx, by_id):
        await _give(tx, by_id[row.run_id], row.owner, row.finding_key, row.outcome)


async def _give(tx: Transaction, run: Run, owner: str, finding_key: str, outcome: Outcome.ValueType) -> None:
    # The owners must agree, or a member could read another's outcomes by recording a run under the same id.
    if run.header.owner != owner:
        return
    values = {
        "outcome": FeedbackValue(category=name_of(outcome)) if outcome != OUTCOME_OPEN else None,
        "accepted": FeedbackValue(boolean=IS_ACCEPTED[outcome]) if outcome in IS_ACCEPTED else None,
    }
    for name, value in values.items():
        key = FeedbackKey(run.run_id, "", finding_key, name, AUTHOR)
        if value is None:
            await feedback.delete(tx, key)
            continue
        new, old = Feedback(key, Value.of(value, name), "", tx.now, tx.now), await feedback.find(tx, key)
        if old is None:
            await feedback.insert(tx, new, run)
        elif old.value != new.value:
            await feedback.update(tx, new)

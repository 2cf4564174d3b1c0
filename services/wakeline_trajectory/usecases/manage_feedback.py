"""Sets, lists and deletes the feedback on a run that the caller may see."""

from dataclasses import replace

from wakeline.trajectory.v1 import feedback_pb2 as pb
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_trajectory.domain.errors import RunTooLarge, TextErased
from wakeline_trajectory.domain.feedback import MAX_PER_RUN, Feedback, FeedbackKey, Value
from wakeline_trajectory.domain.run import Run
from wakeline_trajectory.store import feedback, runs, steps


async def set_feedback(tx: Transaction, request: pb.SetFeedbackRequest) -> Feedback:
    key, value = FeedbackKey.of(request, tx.caller), Value.of(request.value, "value")
    # The lock makes a deletion, an erasure or a change of owner either come first, or see this feedback.
    run = await runs.lock_visible(tx, key.run_id)
    if key.step_id:
        await steps.get(tx, key.run_id, key.step_id)
    if run.erased and request.comment:
        raise TextErased("The run's text has been erased, so its feedback cannot have a comment.")

    old = await feedback.find(tx, key)
    if old is None:
        if await feedback.count(tx, key.run_id) >= MAX_PER_RUN:
            raise RunTooLarge(MAX_PER_RUN, "items of feedback")
        new = Feedback(key, value, request.comment, tx.now, tx.now)
        await feedback.insert(tx, new, run)
        return new
    if (old.value, old.comment) == (value, request.comment):
        return old
    changed = replace(old, value=value, comment=request.comment, update_time=tx.now)
    await feedback.update(tx, changed)
    return changed


async def list_feedback(tx: Transaction, request: pb.ListFeedbackRequest) -> Page[Feedback]:
    run = await runs.get_visible(tx, request.run_id)
    return (await feedback.page(tx, request)).map(lambda each: _readable(each, run))


async def list_feedback_of_runs(tx: Transaction, request: pb.BatchListFeedbackRequest) -> Page[Feedback]:
    visible = await runs.find_visible(tx, request.run_ids)
    listed = await feedback.page_of_runs(tx, request.run_ids, visible, Cursor(request, tx.tenant))
    return listed.map(lambda each: _readable(each, visible[each.key.run_id]))


async def delete_feedback(tx: Transaction, request: pb.DeleteFeedbackRequest) -> bool:
    key = FeedbackKey.of(request, tx.caller)
    await runs.lock_visible(tx, key.run_id)
    return await feedback.delete(tx, key)


def _readable(item: Feedback, run: Run) -> Feedback:
    """An erased run's comments are unreadable at once, and purged soon after."""
    return replace(item, comment="") if run.erased else item

"""Stores what each review was given, and the replays that repeat a review from it."""

import zlib
from collections.abc import Sequence

import sqlalchemy as sa

from wakeline.publisher.v1.pull_request_pb2 import ChangedFile
from wakeline.publisher.v1.review_context_pb2 import ReviewInputs
from wakeline.publisher.v1.service_pb2 import ReadPullRequestResponse
from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.record_mapper import Records
from wakeline_chassis.database.transaction import Transaction
from wakeline_github_publisher.entities.replay import Replay
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.errors import ReplayedReviewNotFound
from wakeline_github_publisher.store import tables

replays = Records(tables.replays, Replay, ReplayedReviewNotFound)

_inputs = tables.review_inputs


def pack_files(files: Sequence[ChangedFile]) -> bytes:
    return zlib.compress(ReadPullRequestResponse(files=files).SerializeToString())


def unpack_files(packed: bytes) -> Sequence[ChangedFile]:
    return ReadPullRequestResponse.FromString(zlib.decompress(packed)).files


async def save_inputs(tx: Transaction, task: Task, inputs: ReviewInputs, packed_files: bytes | None) -> None:
    """Stores the inputs of the task's run, unless it has read the pull request before or was erased meanwhile."""
    attached = sa.select(tables.attachments.c.run_id).where(tx.in_tenant(tables.attachments, run_id=task.run_id))
    if await tx.first(attached.with_for_update(read=True, key_share=True)):
        row = {"run_id": task.run_id, "task_id": task.task_id, "inputs": inputs, "files": packed_files}
        await tx.insert_new(_inputs, row)


async def inputs_of(tx: Transaction, run_id: str) -> ReviewInputs | None:
    row = await tx.first(sa.select(_inputs.c.inputs).where(tx.in_tenant(_inputs, run_id=run_id)))
    return row.inputs if row else None


async def packed_files_of(tx: Transaction, replay: Replay) -> bytes | None:
    of_source = tx.in_tenant(_inputs, run_id=replay.source_run_id, task_id=replay.source_task_id)
    row = await tx.first(sa.select(_inputs.c.files).where(of_source))
    return row.files if row else None


async def delete(tx: Transaction, run_id: str) -> None:
    await tx.execute(tables.replays.delete().where(tx.in_tenant(tables.replays, run_id=run_id)))


async def delete_inputs_of_pull_request(tx: Transaction, task: Task) -> None:
    """Deletes the stored inputs of every review of a task's pull request, since later ones quote earlier findings."""
    same = {name: getattr(task, name) for name in ("connection_id", "repository_id", "number")}
    task_ids = sa.select(tables.tasks.c.task_id).where(tx.in_tenant(tables.tasks, **same))
    await tx.execute(_inputs.delete().where(tx.in_tenant(_inputs), _inputs.c.task_id.in_(task_ids)))


async def forget_runs(tx: Transaction, run_ids: Sequence[str]) -> set[str]:
    """Deletes these runs' inputs, and empties the replays that they are or that repeat them. Returns those replays."""
    await tx.execute(_inputs.delete().where(tx.in_tenant(_inputs), is_one_of(_inputs.c.run_id, run_ids)))
    table, emptied = tables.replays, set[str]()
    empty = table.update().values(inputs=None, token_hash=None, review=None, request_digest=b"", is_deleted=True)
    for column in (table.c.run_id, table.c.source_run_id):
        these = empty.where(tx.in_tenant(table), is_one_of(column, run_ids))
        emptied.update((await tx.execute(these.returning(table.c.run_id))).scalars())
    return emptied

"""Records what a review is given that GitHub could not show again, and reads it back for a replay."""

import asyncio
import copy

from wakeline.publisher.v1.pull_request_pb2 import ChangedFile
from wakeline.publisher.v1.review_context_pb2 import ReviewInputs, ReviewOverview
from wakeline_chassis.database.database import Database
from wakeline_chassis.protobuf_conversion import timestamp
from wakeline_github_publisher.entities.pull_request import Diff
from wakeline_github_publisher.entities.replay import Replay
from wakeline_github_publisher.store import replays as store
from wakeline_github_publisher.tools.authorizer import AuthorizedCall

MAX_PACKED_DIFF_BYTES = 16 * 2**20


async def record(database: Database, call: AuthorizedCall, overview: ReviewOverview, diff: Diff | None) -> None:
    """Stores the inputs of a task's run. Give `diff` only if a comparison of the two commits would not list it."""
    task = call.task
    inputs = ReviewInputs(
        reviewer=task.reviewer,
        base_sha=call.pull.base_sha,
        head_sha=task.head_sha,
        prompt=task.prompt,
        read_time=timestamp(call.authorization.read_time),
        overview=overview,
    )
    packed = await asyncio.to_thread(_pack, call, diff) if diff else None
    async with database.transaction(call.caller) as tx:
        await store.save_inputs(tx, task, inputs, packed)


async def recorded_files(database: Database, call: AuthorizedCall, replay: Replay) -> list[ChangedFile] | None:
    async with database.transaction(call.caller) as tx:
        packed = await store.packed_files_of(tx, replay)
    return list(await asyncio.to_thread(store.unpack_files, packed)) if packed else None


def _pack(call: AuthorizedCall, diff: Diff) -> bytes | None:
    ignored, files = call.authorization.ignored, [copy.copy(file) for file in diff.files]
    for file in filter(ignored.file, files):
        file.ClearField("patch")
    packed = store.pack_files(files)
    return packed if len(packed) <= MAX_PACKED_DIFF_BYTES else None

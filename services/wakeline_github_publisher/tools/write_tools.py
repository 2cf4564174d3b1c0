"""The tools that write. Each commits an intent, and the publisher's worker carries it out."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.publisher.v1 import task_pb2
from wakeline.type.v1 import receipt_pb2
from wakeline.type.v1.receipt_pb2 import PublicationKind, Receipt
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.identity.caller import Caller, service_caller
from wakeline_github_publisher import errors
from wakeline_github_publisher.entities import write
from wakeline_github_publisher.entities.publication import MAX_PER_RUN, Publication
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.entities.tool import Tool
from wakeline_github_publisher.github import pull_requests
from wakeline_github_publisher.github.errors import GitHubUnavailable, RateLimited
from wakeline_github_publisher.publishing import assessment
from wakeline_github_publisher.publishing.receipt_waiter import Progress
from wakeline_github_publisher.publishing.redaction import redacted_request
from wakeline_github_publisher.store import queue, writes
from wakeline_github_publisher.store.records import publications, tasks
from wakeline_github_publisher.tasks.approvals import enqueue, park
from wakeline_github_publisher.tools.authorizer import Admitted, Gate
from wakeline_github_publisher.tools.read_tools import Reading
from wakeline_github_publisher.usecases import authority

# Checks a new call against GitHub, and gives its publication's fields.
Prepare = Callable[[Admitted], Awaitable[dict[str, Any]]]

# An assessment may be sent with 3 MiB, and `[redacted]` may be longer than what it replaces.
_MAX_STORED_BYTES = 3 * 2**20 + 64 * 1024

_KINDS: dict[Tool, PublicationKind.ValueType] = {
    Tool.BEGIN_REVIEW: receipt_pb2.PUBLICATION_KIND_CHECK_START,
    Tool.SUBMIT_REVIEW: receipt_pb2.PUBLICATION_KIND_ASSESSMENT,
    Tool.COMMENT: receipt_pb2.PUBLICATION_KIND_COMMENT,
    Tool.UPDATE_COMMENT: receipt_pb2.PUBLICATION_KIND_COMMENT,
    Tool.FORMAL_REVIEW: receipt_pb2.PUBLICATION_KIND_FORMAL_REVIEW,
}


@dataclass(frozen=True)
class Writing:
    database: Database
    gate: Gate
    reading: Reading
    progress: Progress

    async def begin_review(self, request: pb.BeginReviewRequest, run: Caller) -> pb.BeginReviewResponse:
        async def prepare(call: Admitted) -> dict[str, Any]:
            _require_head(call.task, request.head_sha)
            return {}

        # It does not wait: nothing that the agent does next depends on the check being there.
        publication = await self._commit(run, Tool.BEGIN_REVIEW, request, prepare)
        async with self.database.transaction(service_caller(run.tenant)) as tx:
            return pb.BeginReviewResponse(receipt=await writes.receipt_of(tx, publication))

    async def submit_review(self, request: pb.SubmitReviewRequest, run: Caller) -> pb.SubmitReviewResponse:
        async def prepare(call: Admitted) -> dict[str, Any]:
            _require_head(call.task, request.head_sha)
            diff = await self.reading.diff(call)
            assessment.check(request.assessment, diff)
            return {
                "conclusion": assessment.conclusion(request.assessment, call.task.policy),
                "excerpts": await asyncio.to_thread(assessment.excerpts, request.assessment, diff),
                "withheld": assessment.withheld(request.assessment, call.authority.policy, call.authority.ignored),
            }

        return pb.SubmitReviewResponse(receipt=await self._publish(run, Tool.SUBMIT_REVIEW, request, prepare))

    async def comment(self, request: pb.CommentRequest, run: Caller) -> pb.CommentResponse:
        async def prepare(call: Admitted) -> dict[str, Any]:
            thread_id = await _thread(call, request.thread_id) if request.thread_id else call.task.thread_id
            if not request.phase:
                return {"slot": write.keyed("comment", request.key), "thread_id": thread_id}
            return {"slot": write.progress_slot(thread_id), "thread_id": thread_id}

        return pb.CommentResponse(receipt=await self._publish(run, Tool.COMMENT, request, prepare))

    async def update_comment(self, request: pb.UpdateCommentRequest, run: Caller) -> pb.UpdateCommentResponse:
        async def prepare(call: Admitted) -> dict[str, Any]:
            async with self.database.transaction(call.caller) as tx:
                posted = await _earlier(tx, call.task, Tool.COMMENT, request.comment_key)
            if posted is None:
                raise errors.CommentNotFound
            return {"slot": posted.slot, "thread_id": posted.thread_id}

        return pb.UpdateCommentResponse(receipt=await self._publish(run, Tool.UPDATE_COMMENT, request, prepare))

    async def formal_review(self, request: pb.SubmitFormalReviewRequest, run: Caller) -> pb.SubmitFormalReviewResponse:
        async def prepare(call: Admitted) -> dict[str, Any]:
            _require_head(call.task, request.head_sha)
            if refusal := call.authority.decision_refusal(approves=request.decision == pb.DECISION_APPROVE):
                raise errors.ToolNotAllowed(refusal)
            async with self.database.transaction(call.caller) as tx:
                submitted = await _earlier(tx, call.task, Tool.SUBMIT_REVIEW, "")
            if not (submitted and submitted.request.assessment.complete):
                raise errors.AssessmentRequired
            return {"slot": write.keyed("formal", request.key)}

        return pb.SubmitFormalReviewResponse(receipt=await self._publish(run, Tool.FORMAL_REVIEW, request, prepare))

    async def _publish(self, run: Caller, tool: Tool, request: Any, prepare: Prepare) -> Receipt:
        publication = await self._commit(run, tool, request, prepare)
        return await self.progress.receipt(service_caller(run.tenant), publication.publication_id)

    async def _commit(self, run: Caller, tool: Tool, request: Any, prepare: Prepare) -> Publication:
        task = (await self.gate.authority(run)).task
        request = await asyncio.to_thread(redacted_request, request)
        if request.ByteSize() > _MAX_STORED_BYTES:
            raise InvalidArgument({"assessment": "is too large once its secrets are replaced. Quote fewer of them"})
        async with self.database.transaction(service_caller(run.tenant)) as tx:
            first = await _earlier(tx, task, tool, getattr(request, "key", ""))
        try:
            call = await self.gate.admit(run, tool, request)
        except (GitHubUnavailable, RateLimited):
            # A repeat asks how its publication is doing, and matters most while GitHub is down.
            if first is None:
                raise
        if first is None:
            fields = await prepare(call)
            async with self.database.transaction(call.caller) as tx:
                first = await _insert(tx, call.task, tool, request, fields)
        if first.request != request:
            raise errors.AssessmentExists if tool is Tool.SUBMIT_REVIEW else errors.KeyExists
        return first


async def _insert(tx: Transaction, seen: Task, tool: Tool, request: Any, fields: dict[str, Any]) -> Publication:
    standing = await authority.load(tx, seen.task_id, seen.run_id, lock=True)
    task, key = standing.task, getattr(request, "key", "")
    if first := await _earlier(tx, seen, tool, key):
        return first
    standing.check()
    if task.run_id != seen.run_id or (standing.attachment and standing.attachment.termination):
        raise errors.TaskEnded
    if await queue.count_of_run(tx, task) >= MAX_PER_RUN and tool is not Tool.SUBMIT_REVIEW:
        raise errors.TooManyWrites(f"A run may make {MAX_PER_RUN} writes, besides its assessment.")

    arguments = request.SerializeToString()
    publication = await enqueue(tx, task, _KINDS[tool], tool=tool, key=_stored(key), arguments=arguments, **fields)
    if tool is Tool.BEGIN_REVIEW:
        await tasks.update(tx, task, expects_review=True)
    elif tool is Tool.SUBMIT_REVIEW:
        submitted = {"status": task_pb2.TASK_STATUS_PUBLISHING, "publication_id": publication.publication_id}
        await tasks.update(tx, task, expects_review=True, **submitted)
    if not standing.needs_approval(tool):
        return publication
    if tool is Tool.SUBMIT_REVIEW:
        # Otherwise the check is simply created with its conclusion. Here that may be hours away.
        await enqueue(tx, task, receipt_pb2.PUBLICATION_KIND_CHECK_START)
    return await park(tx, task, publication)


async def _earlier(tx: Transaction, task: Task, tool: Tool, key: str) -> Publication | None:
    return await publications.find(tx, task_id=task.task_id, run_id=task.run_id, tool=tool, key=_stored(key))


def _stored(key: str) -> str:
    """A key is a model's text, which a `text` column might refuse."""
    return write.keyed("key", key)


async def _thread(call: Admitted, thread_id: int) -> int:
    listed = (
        []
        if call.task.is_on_issue
        else (await pull_requests.remarks(call.repository, f"/pulls/{call.task.number}/comments"))[0]
    )
    # GitHub takes a reply only to a thread's first comment.
    found = next((remark.thread_id for remark in listed if remark.github_id == thread_id), None)
    if found is None:
        raise InvalidArgument({"thread_id": "is not a review thread of this pull request"})
    return found


def _require_head(task: Task, head_sha: str) -> None:
    if head_sha != task.head_sha:
        raise InvalidArgument({"head_sha": f"must be {task.head_sha}, the commit under review"})

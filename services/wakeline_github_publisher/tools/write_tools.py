"""Implements the tools that write to GitHub. Each stores a publication, which the publication worker then sends."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from wakeline.publisher.v1 import audit_pb2, task_pb2
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.type.v1 import receipt_pb2
from wakeline.type.v1.receipt_pb2 import PublicationKind, Receipt
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument
from wakeline_chassis.identity.caller import Caller, service_caller
from wakeline_chassis.protobuf_conversion import digest, timestamp
from wakeline_github_publisher import errors
from wakeline_github_publisher.entities import github_write
from wakeline_github_publisher.entities.publication import MAX_PER_RUN, Publication
from wakeline_github_publisher.entities.replay import REPLAY_CANNOT_WRITE, REPLAY_RECEIPT
from wakeline_github_publisher.entities.task import Task, Tool
from wakeline_github_publisher.github import pull_requests
from wakeline_github_publisher.github.errors import GitHubUnavailable, RateLimited
from wakeline_github_publisher.publishing import assessment_rules
from wakeline_github_publisher.publishing.receipt_waiter import ReceiptWaiter
from wakeline_github_publisher.publishing.redaction import redacted_request
from wakeline_github_publisher.store import writes
from wakeline_github_publisher.store.queries import publications, tasks
from wakeline_github_publisher.store.replays import replays
from wakeline_github_publisher.tasks.approvals import hold_for_approval
from wakeline_github_publisher.tasks.attach_run import is_replay, load_authorization
from wakeline_github_publisher.tools import assessment_check
from wakeline_github_publisher.tools.authorizer import AuthorizedCall, ToolAuthorizer
from wakeline_github_publisher.tools.read_tools import ReadTools

# Validates a new tool call, and returns the extra fields of its publication.
Prepare = Callable[[AuthorizedCall], Awaitable[dict[str, Any]]]

# An assessment may be sent with 3 MiB. It then gains permalinks, and `[redacted]` may be longer than what it replaces.
_MAX_STORED_BYTES = 3 * 2**20 + 64 * 1024

_KINDS: dict[Tool, PublicationKind.ValueType] = {
    Tool.BEGIN_REVIEW: receipt_pb2.PUBLICATION_KIND_CHECK_START,
    Tool.SUBMIT_REVIEW: receipt_pb2.PUBLICATION_KIND_ASSESSMENT,
    Tool.COMMENT: receipt_pb2.PUBLICATION_KIND_COMMENT,
    Tool.UPDATE_COMMENT: receipt_pb2.PUBLICATION_KIND_COMMENT,
    Tool.FORMAL_REVIEW: receipt_pb2.PUBLICATION_KIND_FORMAL_REVIEW,
}


@dataclass(frozen=True)
class WriteTools:
    database: Database
    authorizer: ToolAuthorizer
    read_tools: ReadTools
    receipt_waiter: ReceiptWaiter

    async def begin_review(self, request: pb.BeginReviewRequest, run: Caller) -> pb.BeginReviewResponse:
        async def prepare(call: AuthorizedCall) -> dict[str, Any]:
            _require_head(call.task, request.head_sha)
            return {}

        # This tool does not wait for GitHub, because the agent's next steps do not depend on the check.
        publication = await self._enqueue(run, Tool.BEGIN_REVIEW, request, prepare)
        async with self.database.transaction(service_caller(run.tenant)) as tx:
            return pb.BeginReviewResponse(receipt=await writes.receipt_of(tx, publication))

    async def submit_review(self, request: pb.SubmitReviewRequest, run: Caller) -> pb.SubmitReviewResponse:
        async def check(call: AuthorizedCall) -> assessment_check.Checked:
            _require_head(call.task, request.head_sha)
            return await assessment_check.check(self.read_tools, call, request)

        async def prepare(call: AuthorizedCall) -> dict[str, Any]:
            assessment, excerpts = await check(call)
            corrected = await _redacted(pb.SubmitReviewRequest(head_sha=request.head_sha, assessment=assessment))
            return {
                "arguments": corrected.SerializeToString(),
                "conclusion": assessment_rules.conclusion(assessment, call.task.policy),
                "excerpts": assessment_rules.encode_excerpts(excerpts),
                "withheld": assessment_rules.withheld(
                    assessment, call.authorization.policy, call.authorization.ignored
                ),
            }

        if request.validate_only:
            checked = await check(
                await self.authorizer.authorize(run, Tool.SUBMIT_REVIEW, request, accepts_recent=True)
            )
            return pb.SubmitReviewResponse(assessment=checked.assessment)
        if is_replay(run):
            return pb.SubmitReviewResponse(receipt=await self._store_replayed(run, request))
        return pb.SubmitReviewResponse(receipt=await self._enqueue_and_wait(run, Tool.SUBMIT_REVIEW, request, prepare))

    async def comment(self, request: pb.CommentRequest, run: Caller) -> pb.CommentResponse:
        async def prepare(call: AuthorizedCall) -> dict[str, Any]:
            thread_id = await _resolve_thread_id(call, request.thread_id) if request.thread_id else call.task.thread_id
            if not request.phase:
                return {"slot": github_write.hashed_key("comment", request.key), "thread_id": thread_id}
            return {"slot": github_write.progress_slot(thread_id), "thread_id": thread_id}

        return pb.CommentResponse(receipt=await self._enqueue_and_wait(run, Tool.COMMENT, request, prepare))

    async def update_comment(self, request: pb.UpdateCommentRequest, run: Caller) -> pb.UpdateCommentResponse:
        async def prepare(call: AuthorizedCall) -> dict[str, Any]:
            async with self.database.transaction(call.caller) as tx:
                posted = await _find_publication(tx, call.task, Tool.COMMENT, request.comment_key)
            if posted is None:
                raise errors.CommentNotFound
            return {"slot": posted.slot, "thread_id": posted.thread_id}

        return pb.UpdateCommentResponse(
            receipt=await self._enqueue_and_wait(run, Tool.UPDATE_COMMENT, request, prepare)
        )

    async def formal_review(self, request: pb.SubmitFormalReviewRequest, run: Caller) -> pb.SubmitFormalReviewResponse:
        async def prepare(call: AuthorizedCall) -> dict[str, Any]:
            _require_head(call.task, request.head_sha)
            if refusal := call.authorization.decision_refusal(approves=request.decision == pb.DECISION_APPROVE):
                raise errors.ToolNotAllowed(refusal)
            async with self.database.transaction(call.caller) as tx:
                submitted = await _find_publication(tx, call.task, Tool.SUBMIT_REVIEW, "")
            if not (submitted and submitted.request.assessment.complete):
                raise errors.AssessmentRequired
            return {"slot": github_write.hashed_key(github_write.FORMAL_REVIEW, request.key)}

        return pb.SubmitFormalReviewResponse(
            receipt=await self._enqueue_and_wait(run, Tool.FORMAL_REVIEW, request, prepare)
        )

    async def _store_replayed(self, run: Caller, request: pb.SubmitReviewRequest) -> Receipt:
        """Checks a replay's assessment like any other, and stores it with the replay instead of in a publication."""
        request = await _redacted(request)
        call = await self.authorizer.authorize(run, Tool.SUBMIT_REVIEW, request)
        _require_head(call.task, request.head_sha)
        assessment, excerpts = await assessment_check.check(self.read_tools, call, request)
        assessment = (await _redacted(pb.SubmitReviewRequest(assessment=assessment))).assessment
        withheld = assessment_rules.withheld(assessment, call.task.policy, call.authorization.ignored)
        review = assessment_rules.review_of(assessment, excerpts, withheld)
        async with self.database.transaction(call.caller) as tx:
            replay = await replays.find(tx, run_id=run.run_id, lock=True)
            if replay is None or replay.is_deleted:
                raise errors.TaskEnded
            if replay.review is None:
                review.publication.CopyFrom(
                    audit_pb2.Publication(receipt=REPLAY_RECEIPT, run_id=run.run_id, create_time=timestamp(tx.now))
                )
                await replays.update(tx, replay, review=review, request_digest=digest(request))
            elif replay.request_digest != digest(request):
                raise errors.AssessmentExists
        return REPLAY_RECEIPT

    async def _enqueue_and_wait(self, run: Caller, tool: Tool, request: Any, prepare: Prepare) -> Receipt:
        publication = await self._enqueue(run, tool, request, prepare)
        return await self.receipt_waiter.wait(service_caller(run.tenant), publication.publication_id)

    async def _enqueue(self, run: Caller, tool: Tool, request: Any, prepare: Prepare) -> Publication:
        if is_replay(run):
            raise errors.ToolNotAllowed(REPLAY_CANNOT_WRITE)
        task = (await self.authorizer.authorization(run)).task
        request = await _redacted(request)
        async with self.database.transaction(service_caller(run.tenant)) as tx:
            existing = await _find_publication(tx, task, tool, getattr(request, "key", ""))
        try:
            call = await self.authorizer.authorize(run, tool, request, accepts_recent=tool is Tool.BEGIN_REVIEW)
        except (GitHubUnavailable, RateLimited):
            # A repeated call only asks for its publication's status, which must work while GitHub is down.
            if existing is None:
                raise
        if existing is None:
            fields = await prepare(call)
            async with self.database.transaction(call.caller) as tx:
                existing = await _insert_publication(tx, call.task, tool, request, fields)
        if existing.request_digest != digest(request) and existing.request != request:
            raise errors.AssessmentExists if tool is Tool.SUBMIT_REVIEW else errors.KeyExists
        return existing


async def _redacted(request: Any) -> Any:
    redacted = await asyncio.to_thread(redacted_request, request)
    if redacted.ByteSize() > _MAX_STORED_BYTES:
        raise InvalidArgument({"assessment": "is too large once it has its links and no secrets. Shorten it"})
    return redacted


async def _insert_publication(
    tx: Transaction, seen: Task, tool: Tool, request: Any, fields: dict[str, Any]
) -> Publication:
    authorization = await load_authorization(tx, seen.task_id, seen.run_id, lock=True)
    task, key = authorization.task, getattr(request, "key", "")
    if existing := await _find_publication(tx, seen, tool, key):
        return existing
    authorization.check()
    if task.run_id != seen.run_id or (authorization.attachment and authorization.attachment.termination):
        raise errors.TaskEnded
    if await publications.count_of_run(tx, task) >= MAX_PER_RUN and tool is not Tool.SUBMIT_REVIEW:
        raise errors.TooManyWrites(f"A run may make {MAX_PER_RUN} writes, besides its assessment.")

    fields = {"arguments": request.SerializeToString(), "request_digest": digest(request), **fields}
    publication = await publications.enqueue(tx, task, _KINDS[tool], tool=tool, key=_stored_key(key), **fields)
    if tool is Tool.BEGIN_REVIEW:
        await tasks.update(tx, task, expects_review=True)
    elif tool is Tool.SUBMIT_REVIEW:
        submitted = {"status": task_pb2.TASK_STATUS_PUBLISHING, "publication_id": publication.publication_id}
        await tasks.update(tx, task, expects_review=True, **submitted)
    if not authorization.needs_approval(tool):
        return publication
    if tool is Tool.SUBMIT_REVIEW:
        # Show the check as in progress, because the approval may take hours.
        await publications.enqueue(tx, task, receipt_pb2.PUBLICATION_KIND_CHECK_START)
    return await hold_for_approval(tx, task, publication)


async def _find_publication(tx: Transaction, task: Task, tool: Tool, key: str) -> Publication | None:
    return await publications.find(tx, task_id=task.task_id, run_id=task.run_id, tool=tool, key=_stored_key(key))


def _stored_key(key: str) -> str:
    """Hashes a call's idempotency key for storage, since a model's text may hold bytes that PostgreSQL refuses."""
    return github_write.hashed_key("key", key)


async def _resolve_thread_id(call: AuthorizedCall, thread_id: int) -> int:
    path = f"/pulls/{call.task.number}/comments"
    listed = [] if call.task.is_on_issue else (await pull_requests.remarks(call.repository, path))[0]
    # GitHub takes a reply only to a thread's first comment.
    found = next((remark.thread_id for remark in listed if remark.github_id == thread_id), None)
    if found is None:
        raise InvalidArgument({"thread_id": "is not a review thread of this pull request"})
    return found


def _require_head(task: Task, head_sha: str) -> None:
    if head_sha != task.head_sha:
        raise InvalidArgument({"head_sha": f"must be {task.head_sha}, the commit under review"})

"""A publication: a stored intent to write something to GitHub, with the progress of its attempts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Self

from wakeline.publisher.v1 import service_pb2
from wakeline.type.v1 import receipt_pb2
from wakeline.type.v1.receipt_pb2 import PublicationKind, PublicationStatus, Receipt
from wakeline_chassis.protobuf_conversion import timestamp
from wakeline_github_publisher.entities import github_write
from wakeline_github_publisher.entities.task import Tool

MAX_FAILURES = 8
# For this long after a publication is created, GitHub's outages and rate limits do not count as failures.
OUTAGE_ALLOWANCE = timedelta(hours=24)
MAX_PER_RUN = 200
AWAITING_APPROVAL = "awaiting_approval"
AWAITING_REVIEWS = "awaiting_reviews"
CLEANUP_KINDS = (receipt_pb2.PUBLICATION_KIND_CLEANUP, receipt_pb2.PUBLICATION_KIND_SWEEP)

_REQUESTS: dict[str, Any] = {
    Tool.BEGIN_REVIEW: service_pb2.BeginReviewRequest,
    Tool.SUBMIT_REVIEW: service_pb2.SubmitReviewRequest,
    Tool.COMMENT: service_pb2.CommentRequest,
    Tool.UPDATE_COMMENT: service_pb2.UpdateCommentRequest,
    Tool.FORMAL_REVIEW: service_pb2.SubmitFormalReviewRequest,
}
_SLOTS = {
    receipt_pb2.PUBLICATION_KIND_CHECK_START: [github_write.CHECK],
    receipt_pb2.PUBLICATION_KIND_ASSESSMENT: [github_write.SUMMARY, github_write.REVIEW, github_write.CHECK],
    receipt_pb2.PUBLICATION_KIND_CHECK_UPDATE: [github_write.CHECK],
    receipt_pb2.PUBLICATION_KIND_CLEANUP: [github_write.CHECK],
    receipt_pb2.PUBLICATION_KIND_MERGE_GROUP: [github_write.CHECK],
}


@dataclass(frozen=True, slots=True)
class Publication:
    publication_id: str
    task_id: str
    request_id: str
    run_id: str
    owner: str
    subject: str
    kind: PublicationKind.ValueType
    create_time: datetime
    # None once the publication has ended, and while it waits for an approval.
    next_attempt_time: datetime | None
    # The tool call that requested the publication, if any: its tool, idempotency key and encoded request.
    # A merge group's `arguments` hold its verdict, once that is decided.
    tool: str = ""
    key: str = ""
    arguments: bytes = b""
    # The digest of the request as it was sent. An assessment in `arguments` has been corrected since.
    request_digest: bytes = b""
    # An assessment's diff excerpts and withholding reasons. They are stored because the diff and the policy change.
    excerpts: bytes = b""
    withheld: bytes = b""
    # For a comment, a formal review or a reaction: the slot of its `Write`, and its review thread.
    slot: str = ""
    thread_id: int = 0
    conclusion: str = ""
    status: PublicationStatus.ValueType = receipt_pb2.PUBLICATION_STATUS_PENDING
    attempts: int = 0
    failures: int = 0
    code: str = ""
    detail: str = ""
    cancel_requested: bool = False

    @property
    def is_pending(self) -> bool:
        return self.status == receipt_pb2.PUBLICATION_STATUS_PENDING

    @property
    def request(self) -> Any:
        return _REQUESTS[self.tool].FromString(self.arguments)

    def depends_on(self, other: Self) -> bool:
        """Returns whether this is an update of the comment `other`, or a formal review of the assessment `other`."""
        if other.run_id != self.run_id or self.cancel_requested:
            return False
        if self.tool == Tool.UPDATE_COMMENT:
            return other.tool == Tool.COMMENT and other.slot == self.slot
        return self.tool == Tool.FORMAL_REVIEW and other.tool == Tool.SUBMIT_REVIEW

    def ended(self, status: PublicationStatus.ValueType, code: str = "", detail: str = "") -> Self:
        return replace(self.postponed(code, detail, None, failed=False), status=status)

    def postponed(self, code: str, detail: str, until: datetime | None, *, failed: bool) -> Self:
        failures, attempts = self.failures + failed, self.attempts + 1
        return replace(self, code=code, detail=detail, attempts=attempts, failures=failures, next_attempt_time=until)

    def receipt(self, writes: Sequence[github_write.Write]) -> Receipt:
        by_slot = {each.slot: each for each in writes if each.request_id == self.request_id}
        own = [by_slot[slot] for slot in _SLOTS.get(self.kind, [self.slot]) if slot in by_slot]
        return Receipt(
            publication_id=self.publication_id,
            kind=self.kind,
            status=self.status,
            attempts=self.attempts,
            code=self.code,
            detail=self.detail,
            next_attempt_time=timestamp(self.next_attempt_time),
            objects=[published for each in own for published in each.published.objects],
            conclusion=self.conclusion,
        )


def next_in_line(pending: Sequence[Publication]) -> list[Publication]:
    """Picks the pending publications of one pull request that may be attempted next.

    These are the oldest, and any sweep or cancellation. One that awaits approval, or depends on one that does, waits.
    """
    held = [each for each in pending if each.next_attempt_time is None]
    ready = [each for each in pending if each.next_attempt_time and not any(map(each.depends_on, held))]
    in_line = [each for each in ready if each.kind != receipt_pb2.PUBLICATION_KIND_SWEEP]
    skipping = [each for each in ready if each.kind == receipt_pb2.PUBLICATION_KIND_SWEEP or each.cancel_requested]
    return [*in_line[:1], *skipping]

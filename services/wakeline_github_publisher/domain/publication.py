"""An intent to publish, and what is known of each write to GitHub."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Self

from wakeline.publisher.v1.assessment_pb2 import Assessment
from wakeline.type.v1 import receipt_pb2
from wakeline.type.v1.receipt_pb2 import (
    ObjectKind,
    PublicationKind,
    PublicationStatus,
    PublishedObject,
    Receipt,
)
from wakeline_chassis.times import timestamp

MAX_FAILURES = 8
# For this long, an outage or a rate limit is GitHub's fault, and uses none of the failures.
OUTAGE_ALLOWANCE = timedelta(hours=24)


@dataclass(frozen=True, slots=True)
class Publication:
    publication_id: str
    task_id: str
    run_id: str
    owner: str
    subject: str
    kind: PublicationKind.ValueType
    assessment: Assessment | None
    conclusion: str
    create_time: datetime
    next_attempt_time: datetime | None
    status: PublicationStatus.ValueType = receipt_pb2.PUBLICATION_STATUS_PENDING
    attempts: int = 0
    failures: int = 0
    code: str = ""

    @property
    def is_pending(self) -> bool:
        return self.status == receipt_pb2.PUBLICATION_STATUS_PENDING

    def ended(self, status: PublicationStatus.ValueType, code: str = "") -> Self:
        return replace(self, status=status, code=code, attempts=self.attempts + 1, next_attempt_time=None)

    def postponed(self, code: str, until: datetime, *, failed: bool) -> Self:
        return replace(
            self, code=code, attempts=self.attempts + 1, failures=self.failures + failed, next_attempt_time=until
        )


@dataclass(frozen=True, slots=True)
class Write:
    """One object that a task puts on GitHub. The row is committed before the request is sent."""

    kind: ObjectKind.ValueType
    # Set while a request may have been stored without our knowing. After it, a search that finds nothing
    # means that there is nothing.
    settle_time: datetime | None = None
    # GitHub answered 422. It may have stored the object all the same.
    rejected: bool = False
    # The object once it is known to exist. For a review, its findings follow it.
    published: Receipt = field(default_factory=Receipt)
    # For a check: it has its conclusion.
    completed: bool = False

    @property
    def object(self) -> PublishedObject | None:
        return self.published.objects[0] if self.published.objects else None

    def found(self, *objects: PublishedObject, completed: bool = False) -> Self:
        return replace(self, settle_time=None, published=Receipt(objects=objects), completed=completed)


def receipt(publication: Publication, writes: Sequence[Write]) -> Receipt:
    is_assessment = publication.kind == receipt_pb2.PUBLICATION_KIND_ASSESSMENT
    own = [write for write in writes if is_assessment or write.kind == receipt_pb2.OBJECT_KIND_CHECK]
    return Receipt(
        publication_id=publication.publication_id,
        kind=publication.kind,
        status=publication.status,
        attempts=publication.attempts,
        code=publication.code,
        next_attempt_time=timestamp(publication.next_attempt_time),
        objects=[each for write in sorted(own, key=lambda write: write.kind) for each in write.published.objects],
        conclusion=publication.conclusion,
    )

"""A replay, which is a run that repeats a past review and publishes nothing, and the inputs that are kept for it."""

from dataclasses import dataclass
from datetime import UTC, datetime

from wakeline.publisher.v1 import task_pb2
from wakeline.publisher.v1.policy_pb2 import TRIGGER_API
from wakeline.publisher.v1.review_context_pb2 import ReviewInputs
from wakeline.publisher.v1.service_pb2 import GetPublicationResponse
from wakeline.type.v1 import receipt_pb2
from wakeline_github_publisher.entities.pull_request import Person, Pull
from wakeline_github_publisher.entities.task import Task

REPLAY_CANNOT_WRITE = "A replay publishes nothing."
REPLAY_RECEIPT = receipt_pb2.Receipt(
    kind=receipt_pb2.PUBLICATION_KIND_ASSESSMENT,
    status=receipt_pb2.PUBLICATION_STATUS_CANCELLED,
    code="replay",
    detail=REPLAY_CANNOT_WRITE,
)


@dataclass(frozen=True, slots=True)
class Replay:
    run_id: str
    source_run_id: str
    # The source run's task, for erasure. It is empty if another platform made the review.
    source_task_id: str
    owner: str
    connection_id: str
    repository_id: int
    repository: str
    repository_url: str
    # The GitHub account whose right to read the repository each call needs. An operator needs none, and has the id 0.
    reader_login: str
    reader_id: int
    # None once the token has expired.
    inputs: ReviewInputs | None
    expire_time: datetime
    token_hash: bytes | None = None
    review: GetPublicationResponse | None = None
    # The digest of the request that submitted `review`, which has been corrected since.
    request_digest: bytes = b""
    # The run or its source was deleted. The row stays until it expires, so that the run cannot attach again.
    is_deleted: bool = False

    @property
    def original(self) -> ReviewInputs:
        return self.inputs or ReviewInputs()

    @property
    def read_time(self) -> datetime:
        return self.original.read_time.ToDatetime(UTC)

    @property
    def pull(self) -> Pull:
        """Returns the pull request as the original review saw it."""
        original = self.original
        metadata = original.overview.pull_request
        return Pull(
            metadata,
            original.head_sha,
            original.base_sha,
            Person(metadata.author, 0, is_bot=False),
            is_open=True,
            is_draft=False,
            repository_url=self.repository_url,
        )

    @property
    def task(self) -> Task:
        """Describes the replay's work to the tools. The task is not stored and has no id, so no row can refer to it."""
        original = self.original
        return Task(
            task_id="",
            connection_id=self.connection_id,
            reviewer=original.reviewer,
            repository_id=self.repository_id,
            number=original.overview.pull_request.number,
            head_sha=original.head_sha,
            origin_id="",
            create_time=self.read_time,
            owner=self.owner,
            repository=self.repository,
            generation=0,
            assigned_profile="",
            agent_profile="",
            policy=original.overview.policy,
            policy_revision=0,
            request_id="",
            trigger=TRIGGER_API,
            initiator_login=self.reader_login,
            initiator_id=self.reader_id,
            initiator_is_bot=False,
            expects_review=True,
            prompt=original.prompt,
            comment_id=0,
            thread_id=0,
            status=task_pb2.TASK_STATUS_COMPLETED if self.review else task_pb2.TASK_STATUS_RUNNING,
            reason="",
            run_id=self.run_id,
            publication_id="",
            base_ref=original.overview.pull_request.base_ref,
            base_sha=original.base_sha,
        )

"""A finding that was published on a pull request, the facts that are known about it, and the outcome that follows."""

from dataclasses import dataclass
from datetime import datetime

from wakeline.publisher.v1 import outcome_pb2 as pb
from wakeline.publisher.v1.assessment_pb2 import Category, Finding
from wakeline.publisher.v1.outcome_pb2 import Outcome


@dataclass(frozen=True, slots=True)
class PublishedFinding:
    # The pull request, and the marker that stands for the reviewer and the finding's key. Once another finding has
    # taken that key, the marker ends with the thread's id.
    subject: str
    marker: str
    connection_id: str
    repository_id: int
    repository: str
    reviewer: str

    # The fields below come from the review that first published it.
    owner: str
    model: str
    category: Category.ValueType
    create_time: datetime

    # The fields below come from the latest review that reported it. The finding's `quote` holds the code around it.
    finding: Finding
    head_sha: str
    url: str

    update_time: datetime
    outcome: Outcome.ValueType = pb.OUTCOME_OPEN
    # Orders the events about the outcome.
    revision: int = 0

    # A commit whose review omitted the finding, until the code has been compared. `omission` is then set to FIXED or
    # NOT_REPEATED.
    omitted_sha: str = ""
    omission: Outcome.ValueType = pb.OUTCOME_UNSPECIFIED
    # The fields below come from the finding's thread, as it was last read.
    thread_id: int = 0
    decision: Outcome.ValueType = pb.OUTCOME_OPEN
    decided_by_login: str = ""
    decided_by_id: int = 0
    is_outdated: bool = False
    # Whether a review reported the finding although its lines had changed, so that the change did not fix it.
    outlived_change: bool = False

    def outcome_of_facts(self) -> Outcome.ValueType:
        if self.decision == pb.OUTCOME_THUMBS_DOWN:
            return self.decision
        if self.omission == pb.OUTCOME_FIXED:
            return self.omission
        if self.decision == pb.OUTCOME_RESOLVED and self.is_outdated:
            return (self.omission or pb.OUTCOME_OPEN) if self.outlived_change else pb.OUTCOME_FIXED
        return (self.omission or self.decision) if self.decision == pb.OUTCOME_OPEN else self.decision


@dataclass(frozen=True, slots=True)
class Watch:
    """A pull request with published findings, whose threads are read in the background."""

    subject: str
    # Any task of the pull request, which names its connection and repository.
    task_id: str
    # When it last had a review, a comment, or a thread resolved or reopened.
    active_time: datetime
    # When the latest stored read began. A read that began earlier is discarded.
    read_time: datetime

"""A task, and the run that is attached to it."""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime

from wakeline.publisher.v1 import task_pb2
from wakeline.publisher.v1.policy_pb2 import Policy, Trigger
from wakeline.type.v1.termination_pb2 import TERMINATION_UNSPECIFIED, Termination
from wakeline_github_publisher.entities.pull_request import Person

UNDER_WAY = (task_pb2.TASK_STATUS_OPEN, task_pb2.TASK_STATUS_RUNNING)
# The reasons for which nobody waits on a task's check any more.
NEEDS_NO_VERDICT = ("stale_head", "closed", "superseded")


@dataclass(frozen=True, slots=True)
class Task:
    task_id: str
    connection_id: str
    reviewer: str
    repository_id: int
    number: int
    head_sha: str
    # The explicit request that first opened it. Empty for an automatic review.
    origin_id: str
    create_time: datetime

    # From here on, each is set anew when the task is opened again.
    owner: str
    repository: str
    generation: int
    # The reviewer's profile at the time, and the one that was launched, which for an outside agent is none.
    assigned_profile: str
    agent_profile: str
    policy: Policy
    policy_revision: int
    request_id: str
    trigger: Trigger.ValueType
    initiator_login: str
    initiator_id: int
    initiator_is_bot: bool
    expects_review: bool
    prompt: str
    # The comment that asked, and the review thread that it is in. Zero if there is none.
    comment_id: int
    thread_id: int
    status: task_pb2.TaskStatus.ValueType
    reason: str
    run_id: str
    publication_id: str

    @property
    def pull_request(self) -> str:
        return f"{self.repository}#{self.number}"

    @property
    def subject(self) -> str:
        return pull_request_subject(self.connection_id, self.repository_id, self.number)

    @property
    def check_name(self) -> str:
        return check_name(self.reviewer)

    @property
    def is_on_issue(self) -> bool:
        return not self.head_sha

    @property
    def initiator(self) -> Person | None:
        return Person(self.initiator_login, self.initiator_id, self.initiator_is_bot) if self.initiator_id else None

    def marker(self, kind: str, *which: str) -> str:
        """Names an object on GitHub. No generated id goes in: a restored backup must give the same marker."""
        facts = [self.repository_id, self.number, self.reviewer, self.head_sha, self.request_id, kind, *which]
        return f"wakeline:{kind}:{_hash(facts)}"

    @property
    def finding_prefix(self) -> str:
        """Without the head, so that a later review knows the threads of this one."""
        return f"wakeline:finding:{_hash([self.repository_id, self.number, self.reviewer])[:12]}:"

    def finding_marker(self, key: str) -> str:
        return self.finding_prefix + _hash([key])[:20]


@dataclass(frozen=True, slots=True)
class Attachment:
    run_id: str
    task_id: str
    create_time: datetime
    expire_time: datetime
    token_hash: bytes | None = None
    low_trust: bool = False
    # Unspecified while the run goes on.
    termination: Termination.ValueType = TERMINATION_UNSPECIFIED


def check_name(reviewer: str) -> str:
    return f"Wakeline / {reviewer}"


def pull_request_subject(connection_id: str, repository_id: int, number: int) -> str:
    """What a worker leases, so that a pull request has one reader of webhooks and one writer at a time."""
    return f"{connection_id}/{repository_id}/{number}"


def _hash(facts: list[object]) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]

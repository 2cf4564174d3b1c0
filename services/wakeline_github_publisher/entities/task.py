"""A task, which is one reviewer's job on one commit or issue, with its attached run and that run's tools."""

import enum
import hashlib
import json
from dataclasses import dataclass
from datetime import datetime

from wakeline.publisher.v1 import task_pb2
from wakeline.publisher.v1.policy_pb2 import Policy, Trigger
from wakeline.type.v1.termination_pb2 import TERMINATION_UNSPECIFIED, Termination
from wakeline_github_publisher.entities.pull_request import Person
from wakeline_wording.stored_review import check_name as check_name


class Tool(enum.StrEnum):
    """The tools that a run can call, by the names that policies and MCP use."""

    READ_PULL_REQUEST = "read_pull_request"
    READ_FILE = "read_file"
    READ_ARCHIVE = "read_archive"
    BEGIN_REVIEW = "begin_review"
    SUBMIT_REVIEW = "submit_review"
    COMMENT = "comment"
    UPDATE_COMMENT = "update_comment"
    FORMAL_REVIEW = "formal_review"


READ_TOOLS = frozenset({Tool.READ_PULL_REQUEST, Tool.READ_FILE, Tool.READ_ARCHIVE})
LOW_TRUST_TOOLS = READ_TOOLS | {Tool.SUBMIT_REVIEW}
ISSUE_TOOLS = frozenset({Tool.COMMENT, Tool.UPDATE_COMMENT})
ACTIVE_STATUSES = (task_pb2.TASK_STATUS_OPEN, task_pb2.TASK_STATUS_RUNNING)
UNFINISHED_STATUSES = (*ACTIVE_STATUSES, task_pb2.TASK_STATUS_PUBLISHING)
# When a task ends for one of these reasons, nobody is waiting for its check.
OBSOLETE_REASONS = ("stale_head", "closed", "superseded")


@dataclass(frozen=True, slots=True)
class Task:
    task_id: str
    connection_id: str
    reviewer: str
    repository_id: int
    number: int
    head_sha: str
    # The id of the explicit request that first opened the task. Empty for an automatic review.
    origin_id: str
    create_time: datetime

    # The fields below are reset when the task is reopened.
    owner: str
    repository: str
    generation: int
    # The reviewer's profile when the task was opened, and the profile launched, which is empty for an outside agent.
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
    # The comment that triggered the task, and the review thread that it is in. Zero if there is none.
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
        """Returns the marker that identifies a GitHub object. It uses no generated id, so it survives a restore."""
        facts = [self.repository_id, self.number, self.reviewer, self.head_sha, self.request_id, kind, *which]
        return f"wakeline:{kind}:{_hash(facts)}"

    @property
    def finding_prefix(self) -> str:
        """Returns the prefix of this reviewer's finding markers. It omits the commit, so later reviews find them."""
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
    # Unspecified until the run ends.
    termination: Termination.ValueType = TERMINATION_UNSPECIFIED


def pull_request_subject(connection_id: str, repository_id: int, number: int) -> str:
    """Returns the key that workers lease, so that a pull request has one webhook worker and one writer at a time."""
    return f"{connection_id}/{repository_id}/{number}"


def _hash(facts: list[object]) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]

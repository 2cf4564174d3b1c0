"""A task, which is one reviewer's job on one commit or issue, with its attached run and that run's tools."""

import enum
import hashlib
import json
from dataclasses import dataclass, field
from datetime import datetime

from wakeline.publisher.v1 import task_pb2
from wakeline.publisher.v1.policy_pb2 import TRIGGER_MERGE_GROUP, Policy, Trigger
from wakeline.type.v1.termination_pb2 import TERMINATION_UNSPECIFIED, Termination
from wakeline_github_publisher.entities.pull_request import Person, Pull
from wakeline_github_publisher.entities.reported_state import SUSPECTED_LAG
from wakeline_wording.stored_review import check_name as check_name


class Tool(enum.StrEnum):
    """The tools that a run can call, by the names that policies and MCP use."""

    READ_PULL_REQUEST = "read_pull_request"
    READ_FILE = "read_file"
    SEARCH_REPOSITORY = "search_repository"
    LIST_FOLDER = "list_folder"
    READ_ARCHIVE = "read_archive"
    BEGIN_REVIEW = "begin_review"
    SUBMIT_REVIEW = "submit_review"
    COMMENT = "comment"
    UPDATE_COMMENT = "update_comment"
    FORMAL_REVIEW = "formal_review"


# These show what `read_file` shows, so they follow its rule unless the policy gives them their own.
BROWSING_TOOLS = frozenset({Tool.SEARCH_REPOSITORY, Tool.LIST_FOLDER})
READ_TOOLS = BROWSING_TOOLS | {Tool.READ_PULL_REQUEST, Tool.READ_FILE, Tool.READ_ARCHIVE}
LOW_TRUST_TOOLS = READ_TOOLS | {Tool.SUBMIT_REVIEW}
ISSUE_TOOLS = frozenset({Tool.COMMENT, Tool.UPDATE_COMMENT})
ACTIVE_STATUSES = (task_pb2.TASK_STATUS_OPEN, task_pb2.TASK_STATUS_RUNNING)
UNFINISHED_STATUSES = (*ACTIVE_STATUSES, task_pb2.TASK_STATUS_PUBLISHING)
GROUP_DESTROYED = "group_destroyed"
# When a task ends for one of these reasons, nobody is waiting for its check.
OBSOLETE_REASONS = ("stale_head", "closed", "superseded", GROUP_DESTROYED)
# The conclusions that satisfy a required check.
PASSING_CONCLUSIONS = ("success", "neutral")
# The kind of origin id that an automatic review has when its head commit was given another base branch.
NEW_BASE = "base"


@dataclass(frozen=True, slots=True)
class Task:
    task_id: str
    connection_id: str
    reviewer: str
    repository_id: int
    number: int
    head_sha: str
    # The id of the explicit request that first opened the task. An automatic review has none, or a `NEW_BASE` id.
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

    # The fields below describe the diff when the task was first opened. They are empty if it is not known.
    base_ref: str = ""
    base_sha: str = ""
    diff_size: str = ""
    # The head commit or base branch that this one replaced, which GitHub's API may still report for a moment.
    replaced: str = ""
    carried_over: task_pb2.CarriedOver = field(default_factory=task_pb2.CarriedOver)

    @property
    def pull_request(self) -> str:
        return f"{self.repository}#{self.number}"

    @property
    def subject(self) -> str:
        subject = pull_request_subject(self.connection_id, self.repository_id, self.number)
        # A merge group has a line of its own, or it would hold up the review that it waits for.
        return f"{subject}/{self.head_sha}" if self.is_merge_group else subject

    @property
    def is_merge_group(self) -> bool:
        return self.trigger == TRIGGER_MERGE_GROUP

    @property
    def is_automatic(self) -> bool:
        return not self.origin_id or self.origin_id.startswith(f"{NEW_BASE}:")

    @property
    def check_name(self) -> str:
        return check_name(self.reviewer)

    @property
    def is_on_issue(self) -> bool:
        return not self.head_sha

    @property
    def initiator(self) -> Person | None:
        return Person(self.initiator_login, self.initiator_id, self.initiator_is_bot) if self.initiator_id else None

    def reviews(self, pull: Pull) -> bool:
        """Returns whether the pull request still has the head commit and the base branch that this task is for."""
        return self.head_sha == pull.head_sha and self.base_ref in ("", pull.metadata.base_ref)

    def is_ahead_of(self, pull: Pull, now: datetime) -> bool:
        """Returns whether GitHub's API probably lags behind the push or retarget that opened this task."""
        return pull.shows(self.replaced) and not self.reviews(pull) and now - self.create_time < SUSPECTED_LAG

    def marker(self, kind: str, *which: str) -> str:
        """Returns the marker that identifies a GitHub object. It uses no generated id, so it survives a restore."""
        facts = [self.repository_id, self.number, self.reviewer, self.head_sha, self.request_id, kind, *which]
        return f"wakeline:{kind}:{_hash(facts)}"

    @property
    def reviewer_hash(self) -> str:
        return _hash([self.repository_id, self.number, self.reviewer])[:12]

    @property
    def finding_prefix(self) -> str:
        """Returns the prefix of this reviewer's finding markers. It omits the commit, so later reviews find them."""
        return f"wakeline:finding:{self.reviewer_hash}:"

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
    model: str = ""


def pull_request_subject(connection_id: str, repository_id: int, number: int) -> str:
    """Returns the key that workers lease, so that a pull request has one webhook worker and one writer at a time."""
    return f"{connection_id}/{repository_id}/{number}"


def _hash(facts: list[object]) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]

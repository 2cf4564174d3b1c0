"""A task, and the run that is attached to it."""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime

from wakeline.publisher.v1 import task_pb2
from wakeline.publisher.v1.connection_pb2 import Policy
from wakeline.type.v1.termination_pb2 import Termination

AWAITING_ASSESSMENT = (task_pb2.TASK_STATUS_OPEN, task_pb2.TASK_STATUS_RUNNING)


@dataclass(frozen=True, slots=True)
class Task:
    task_id: str
    owner: str
    connection_id: str
    reviewer: str
    # As it stood when the task was opened, with its defaults filled in.
    policy: Policy
    repository_id: int
    repository: str
    number: int
    head_sha: str
    # The explicit request that asked for this review. Empty for an automatic one.
    request_id: str
    create_time: datetime
    status: task_pb2.TaskStatus.ValueType = task_pb2.TASK_STATUS_OPEN
    reason: str = ""
    run_id: str = ""
    publication_id: str = ""

    @property
    def pull_request(self) -> str:
        return f"{self.repository}#{self.number}"

    @property
    def subject(self) -> str:
        return pull_request_subject(self.connection_id, self.repository_id, self.number)

    @property
    def check_name(self) -> str:
        return f"Wakeline / {self.reviewer}"

    def marker(self, *what: str) -> str:
        """Names an object on GitHub. No generated id goes in: a restored backup must give the same marker."""
        facts = [self.repository_id, self.number, self.reviewer, self.head_sha, self.request_id, *what]
        return f"wakeline:{what[0]}:{hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]}"

    def prompt(self) -> str:
        # The title and the description are a stranger's words. They reach the agent only as a tool's result.
        request = f"Review pull request {self.pull_request} at commit {self.head_sha}."
        if not self.policy.instructions:
            return request
        return f"{request}\n\nThe team's instructions:\n{self.policy.instructions}"


@dataclass(frozen=True, slots=True)
class Attachment:
    run_id: str
    task_id: str
    token_hash: bytes | None
    expire_time: datetime
    # Unspecified while the run goes on.
    termination: Termination.ValueType


def pull_request_subject(connection_id: str, repository_id: int, number: int) -> str:
    """What a worker leases, so that a pull request has one reader of webhooks and one writer at a time."""
    return f"{connection_id}/{repository_id}/{number}"

"""Decides whether a task may still act. The rules run on every tool call, and before every write to GitHub."""

from dataclasses import dataclass
from datetime import datetime

from wakeline.publisher.v1 import policy_pb2, task_pb2
from wakeline.publisher.v1.policy_pb2 import Policy
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED, TERMINATION_UNSPECIFIED
from wakeline_github_publisher.connections import policy as rules
from wakeline_github_publisher.connections.ignored_paths import IgnoredPaths
from wakeline_github_publisher.entities.connection import Connection
from wakeline_github_publisher.entities.pull_request import Pull
from wakeline_github_publisher.entities.replay import REPLAY_CANNOT_WRITE, Replay
from wakeline_github_publisher.entities.task import (
    BROWSING_TOOLS,
    ISSUE_TOOLS,
    LOW_TRUST_TOOLS,
    READ_TOOLS,
    Attachment,
    Task,
    Tool,
)
from wakeline_github_publisher.errors import AuthorizationChanged, StaleHead, Superseded, TaskEnded
from wakeline_github_publisher.github.errors import NotSent

NO_RIGHT_TO_READ = "The replay's owner is not linked to a GitHub account that can read the repository."


@dataclass(frozen=True, slots=True)
class Authorization:
    """A snapshot of the stored facts that decide what a task's run may do."""

    task: Task
    connection: Connection
    # None until a run is attached.
    attachment: Attachment | None
    initiator_is_linked: bool
    is_superseded: bool
    read_time: datetime

    @property
    def policy(self) -> Policy:
        """Returns the reviewer's current policy, which may differ from the snapshot taken when the task was opened."""
        reviewer = self.connection.reviewer(self.task.reviewer)
        return rules.effective(reviewer, self.task.repository_id) if reviewer else self.task.policy

    @property
    def ignored(self) -> IgnoredPaths:
        return IgnoredPaths(self.task.policy, self.policy)

    def check_connection(self) -> None:
        """Raises unless the connection is active. Cleanups need only this check, as they follow a cancellation."""
        if not self.connection.is_active:
            raise AuthorizationChanged("The connection is suspended or deleted.")

    def check(self) -> None:
        self.check_connection()
        task, connection = self.task, self.connection
        reviewer, person = connection.reviewer(task.reviewer), task.initiator
        ended = self.attachment.termination if self.attachment else TERMINATION_UNSPECIFIED
        changes = {
            "The connection's App, credentials or installation changed.": connection.generation != task.generation,
            "The repository is no longer enabled.": not connection.covers(task.repository_id),
            "The agent is no longer assigned.": not reviewer or reviewer.agent_profile != task.assigned_profile,
            "The run failed or was stopped.": ended not in (TERMINATION_UNSPECIFIED, TERMINATION_COMPLETED),
            "The policy no longer lets the person who asked invoke the reviewer.": person
            and rules.person_refusal(self.policy, task.trigger, person, linked=self.initiator_is_linked),
        }
        if task.status == task_pb2.TASK_STATUS_CANCELLED and task.reason == "stale_head":
            raise StaleHead
        if change := next((change for change, applies in changes.items() if applies), None):
            raise AuthorizationChanged(change)
        if self.is_superseded:
            raise Superseded
        if task.status == task_pb2.TASK_STATUS_CANCELLED:
            raise TaskEnded

    def check_person(self, permission: str) -> None:
        if not rules.has_access(self.policy, permission, linked=self.initiator_is_linked):
            raise AuthorizationChanged("The person who asked no longer has access to the repository.")

    def check_pull(self, pull: Pull) -> None:
        if self.task.is_ahead_of(pull, self.read_time):
            raise NotSent("GitHub still shows the pull request as it was before its latest change.")
        if not self.task.reviews(pull):
            raise StaleHead
        # An operator's own request is not filtered.
        if self.task.initiator and (refusal := rules.event_refusal(self.policy, self.task.trigger, pull)):
            raise AuthorizationChanged(f"The policy no longer admits this: {refusal.replace('_', ' ')}.")

    def tool_refusal(self, tool: Tool) -> str | None:
        policy = self.policy
        refusals = {
            "An issue's task can only comment.": self.task.is_on_issue and tool not in ISSUE_TOOLS,
            f"A low-trust agent may not use {tool}.": self.attachment
            and self.attachment.low_trust
            and tool not in LOW_TRUST_TOOLS,
            f"The policy denies {tool}.": self._rule(tool) == policy_pb2.TOOL_RULE_DENY,
            "The policy allows no formal review.": tool is Tool.FORMAL_REVIEW
            and not (policy.allow_approve or policy.allow_request_changes),
        }
        return next((refusal for refusal, applies in refusals.items() if applies), None)

    def decision_refusal(self, *, approves: bool) -> str | None:
        if approves:
            return None if self.policy.allow_approve else "The policy does not allow approving."
        return None if self.policy.allow_request_changes else "The policy does not allow requesting changes."

    def needs_approval(self, tool: Tool) -> bool:
        return self._rule(tool) == policy_pb2.TOOL_RULE_REQUIRE_APPROVAL

    def _rule(self, tool: Tool) -> policy_pb2.ToolRule.ValueType | None:
        listed = self.policy.tools
        return listed.get(tool) or (listed.get(Tool.READ_FILE) if tool in BROWSING_TOOLS else None)


@dataclass(frozen=True, slots=True)
class ReplayAuthorization(Authorization):
    """Decides what a replay may do. It needs a present right to read, whatever became of the task that it repeats."""

    replay: Replay

    def check(self) -> None:
        self.check_connection()
        if not self.connection.covers(self.task.repository_id):
            raise AuthorizationChanged("The repository is no longer enabled.")
        if self.task.initiator and not self.initiator_is_linked:
            raise AuthorizationChanged(NO_RIGHT_TO_READ)

    def check_person(self, permission: str) -> None:
        if permission == "none":
            raise AuthorizationChanged(NO_RIGHT_TO_READ)

    def tool_refusal(self, tool: Tool) -> str | None:
        if tool not in READ_TOOLS:
            return None if tool is Tool.SUBMIT_REVIEW else REPLAY_CANNOT_WRITE
        if self.needs_approval(tool):
            return f"The policy requires an approval for {tool}, which a replay does not ask for."
        return Authorization.tool_refusal(self, tool)

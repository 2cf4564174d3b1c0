"""Describes what triggered a task, decides whether a reviewer's policy admits it, and builds the agent's prompt."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from wakeline.publisher.v1 import task_pb2
from wakeline.publisher.v1.connection_pb2 import Reviewer
from wakeline.publisher.v1.policy_pb2 import Policy, Trigger
from wakeline_github_publisher.connections import policy as rules
from wakeline_github_publisher.entities.connection import Connection
from wakeline_github_publisher.entities.pull_request import UNTRUSTED_NOTICE, Person, Pull, without_download_urls
from wakeline_github_publisher.entities.reported_state import ReportedState
from wakeline_wording.safe_markdown import fenced

_MAX_QUOTED_CHARS = 3000
# A mention inside a quotation or code is someone else's, or an example.
_QUOTES_AND_CODE = re.compile(r"^ {0,3}>.*$|^ {0,3}(```|~~~)[\s\S]*?(?:^ {0,3}\1|\Z)|`[^`\n]*`", re.MULTILINE)


class MergeGroup(NamedTuple):
    head_sha: str
    base_ref: str
    is_destroyed: bool


class LabelChange(NamedTuple):
    name: str
    added: bool


@dataclass(frozen=True, slots=True)
class TaskTrigger:
    """A webhook event or API request that may open a task: where it happened, who asked, and for what."""

    repository_id: int
    repository: str
    number: int
    # Unspecified when a pull request is closed, which only ends tasks.
    kind: Trigger.ValueType
    on_issue: bool = False
    # The id of the comment, check or API request that asked for the task. Empty for an automatic review.
    request_id: str = ""
    # None for an automatic review, for which the pull request's author counts as the requester.
    requester: Person | None = None
    text: str = ""
    wants_review: bool = True
    comment_id: int = 0
    thread_id: int = 0
    is_mention: bool = False
    # For a click on "Re-run": the name of the check, which identifies the reviewer.
    check_name: str = ""
    # For a `pull_request` webhook: the pull request as the event left it.
    reported: ReportedState | None = None
    label: LabelChange | None = None
    merge_group: MergeGroup | None = None

    @property
    def is_automatic(self) -> bool:
        return self.kind in rules.AUTOMATIC_TRIGGERS

    def prompt(self, pull: Pull, policy: Policy) -> str:
        place = f"{pull.metadata.repository}#{self.number}"
        if self.wants_review:
            parts = [f"Review pull request {place} at commit {pull.head_sha}."]
        elif pull.is_issue:
            # An issue's task has no tool to read with.
            issue = _quoted(f"{pull.metadata.title}\n\n{pull.metadata.body}")
            parts = [f"Answer on issue {place}, with the comment tool.", f"The issue. {UNTRUSTED_NOTICE}\n{issue}"]
        else:
            parts = [f"Answer a comment on pull request {place} at commit {pull.head_sha}, with the comment tool."]
        if self.text and self.requester:
            parts.append(f"What {self.requester.login} wrote. {UNTRUSTED_NOTICE}\n{_quoted(self.text)}")
        if self.thread_id:
            parts.append(f"It is in review thread {self.thread_id}, which read_pull_request lists under comments.")
        if policy.instructions:
            parts.append(f"The team's instructions:\n{policy.instructions}")
        return "\n\n".join(parts)


def text_after_mention(text: str, app_login: str) -> str | None:
    """Returns the text that follows the App's @mention in a comment, or None if the comment does not mention it."""
    name = re.escape(app_login.removesuffix("[bot]"))
    own_words = _QUOTES_AND_CODE.sub(" ", text)
    mention = re.search(rf"(?<![\w/-])@{name}(?:\[bot\])?(?![\w/-])", own_words, re.IGNORECASE)
    return own_words[mention.end() :] if mention else None


def asks_for_review(rest: str) -> bool:
    return re.match(r"\W*(?:$|(?:please\W+)?(?:re-?)?review\b)", rest, re.IGNORECASE) is not None


def _quoted(text: str) -> str:
    return fenced(without_download_urls(text)[:_MAX_QUOTED_CHARS])


@dataclass(frozen=True, slots=True)
class TaskCandidate:
    """A task that could be opened: a trigger, with the pull request's current state and the person behind it."""

    connection: Connection
    trigger: TaskTrigger
    # Read from GitHub's API, because a webhook's payload may be out of date.
    pull: Pull
    # None for an operator's request.
    person: Person | None
    linked_user: str | None
    owner: str = ""
    for_outside_agent: bool = False

    def refusal(self, reviewer: Reviewer, permission: str | None) -> str | None:
        """Returns the reason code if the reviewer's policy refuses the task. A `permission` of None is not checked."""
        policy, kind = rules.effective(reviewer, self.trigger.repository_id), self.trigger.kind
        if self.person is None:
            return None
        linked = self.linked_user is not None
        return (
            rules.event_refusal(policy, kind, self.pull)
            or rules.person_refusal(policy, kind, self.person, linked=linked)
            or (None if permission is None or rules.has_access(policy, permission, linked=linked) else "no_access")
        )

    def task_fields(self, reviewer: Reviewer) -> dict[str, Any]:
        trigger, policy = self.trigger, rules.effective(reviewer, self.trigger.repository_id)
        person = self.person or Person("", 0, is_bot=False)
        return {
            "owner": self.owner or self.linked_user or self.connection.owner,
            "repository": self.pull.metadata.repository,
            "generation": self.connection.generation,
            "assigned_profile": reviewer.agent_profile,
            "agent_profile": "" if self.for_outside_agent else reviewer.agent_profile,
            "policy": policy,
            "policy_revision": reviewer.revision,
            "request_id": trigger.request_id,
            "trigger": trigger.kind,
            "initiator_login": person.login,
            "initiator_id": person.account_id,
            "initiator_is_bot": person.is_bot,
            "expects_review": trigger.wants_review,
            "prompt": trigger.prompt(self.pull, policy),
            "comment_id": trigger.comment_id,
            "thread_id": trigger.thread_id,
            "status": task_pb2.TASK_STATUS_OPEN,
            "reason": "",
            "run_id": "",
            "publication_id": "",
        }

"""Decides whether a webhook opens tasks, and for which of the connection's reviewers."""

from wakeline.publisher.v1 import policy_pb2, task_pb2
from wakeline.publisher.v1.connection_pb2 import Reviewer
from wakeline_github_publisher.connections import policy as rules
from wakeline_github_publisher.entities.connection import Connection
from wakeline_github_publisher.entities.pull_request import Person
from wakeline_github_publisher.entities.task import Task, check_name
from wakeline_github_publisher.tasks.admission import TaskCandidate, TaskTrigger

_ABOUT_THE_PERSON = ("author_not_linked", "author_not_listed", "no_access")
_DELIBERATE_TRIGGERS = (policy_pb2.TRIGGER_READY_FOR_REVIEW, policy_pb2.TRIGGER_REOPENED, policy_pb2.TRIGGER_LABELED)


class DeliveryIgnored(Exception):
    """The webhook opens no task. The exception's argument is the reason code to store on the delivery."""


class PersonRefused(DeliveryIgnored):
    """The webhook opens no task because of who caused it."""

    def __init__(self, reason: str, person: Person) -> None:
        super().__init__(reason)
        self.person = person


def check_trigger(connection: Connection, trigger: TaskTrigger | str) -> TaskTrigger:
    """Returns the trigger if the connection serves its repository. A string is the reason that there is no trigger."""
    if not connection.is_active:
        raise DeliveryIgnored("connection_inactive")
    if isinstance(trigger, str):
        raise DeliveryIgnored(trigger)
    if not connection.covers(trigger.repository_id):
        raise DeliveryIgnored("repository_not_enabled")
    if not any(_is_about(reviewer, trigger) for reviewer in connection.settings.reviewers):
        raise DeliveryIgnored("label_not_in_policy")
    return trigger


def _is_about(reviewer: Reviewer, trigger: TaskTrigger) -> bool:
    """Returns False for a label that means nothing to the reviewer's policy."""
    if trigger.label is None:
        return True
    policy = rules.effective(reviewer, trigger.repository_id)
    return rules.is_let_in_by_label(policy, trigger.label.name, added=trigger.label.added)


def addressed_reviewers(candidate: TaskCandidate, replied_to: Task | None) -> list[Reviewer]:
    """Returns the reviewers that a webhook is for: all, unless it re-runs one's check or replies to one's finding."""
    trigger, connection = candidate.trigger, candidate.connection
    if candidate.person and candidate.person.login == connection.app_login:
        raise DeliveryIgnored("own_event")
    if not trigger.kind or (trigger.wants_review and not candidate.pull.is_open):
        raise DeliveryIgnored("closed")
    named = [each for each in connection.settings.reviewers if trigger.check_name in ("", check_name(each.name))]
    return [each for each in named if _is_about(each, trigger) and (not replied_to or replied_to.reviewer == each.name)]


def ignored_for(candidate: TaskCandidate, refusal: str | None) -> DeliveryIgnored:
    """Returns the outcome of a webhook that no reviewer admits, from the first one's refusal."""
    if candidate.person and refusal in _ABOUT_THE_PERSON:
        return PersonRefused(refusal, candidate.person)
    return DeliveryIgnored(refusal or "not_addressed")


def should_reopen(task: Task, trigger: policy_pb2.Trigger.ValueType) -> bool:
    """Returns whether a cancelled or failed review should run again, as when its commit is the head once more."""
    # A late webhook must not undo a change of the policy or the connection, so only a person's act retries after one.
    is_deliberate = trigger in _DELIBERATE_TRIGGERS
    reasons = ("stale_head", "closed", "base_changed", *(["authorization_changed"] if is_deliberate else []))
    # An active task has a reason if its run was refused, and so is about to end.
    return task.status != task_pb2.TASK_STATUS_COMPLETED and task.expects_review and task.reason in reasons

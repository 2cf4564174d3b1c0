"""Decides whether a webhook opens tasks, and for which of the connection's reviewers."""

from wakeline.publisher.v1 import policy_pb2, task_pb2
from wakeline.publisher.v1.connection_pb2 import Reviewer
from wakeline_github_publisher.entities.connection import Connection
from wakeline_github_publisher.entities.pull_request import Person
from wakeline_github_publisher.entities.task import Task, check_name
from wakeline_github_publisher.tasks.admission import TaskCandidate, TaskTrigger

_ABOUT_THE_PERSON = ("author_not_linked", "author_not_listed", "no_access")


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
    return trigger


def addressed_reviewers(candidate: TaskCandidate, replied_to: Task | None) -> list[Reviewer]:
    """Returns the reviewers that a webhook is for: all, unless it re-runs one's check or replies to one's finding."""
    trigger, connection = candidate.trigger, candidate.connection
    if candidate.person and candidate.person.login == connection.app_login:
        raise DeliveryIgnored("own_event")
    if not trigger.kind or (trigger.wants_review and not candidate.pull.is_open):
        raise DeliveryIgnored("closed")
    named = [each for each in connection.settings.reviewers if trigger.check_name in ("", check_name(each.name))]
    return [each for each in named if replied_to is None or replied_to.reviewer == each.name]


def admitted_reviewers(candidate: TaskCandidate, reviewers: list[Reviewer], permission: str | None) -> list[Reviewer]:
    """Returns the reviewers whose policy admits the task. Raises `DeliveryIgnored` if there is none."""
    refusals = [candidate.refusal(reviewer, permission) for reviewer in reviewers]
    if all(refusals):
        if candidate.person and refusals and refusals[0] in _ABOUT_THE_PERSON:
            raise PersonRefused(refusals[0], candidate.person)
        raise DeliveryIgnored(refusals[0] if refusals else "not_addressed")
    return [reviewer for reviewer, refusal in zip(reviewers, refusals, strict=True) if not refusal]


def should_reopen(task: Task, trigger: policy_pb2.Trigger.ValueType) -> bool:
    """Returns whether a cancelled or failed review should run again, as when its commit is the head once more."""
    # A late webhook must not undo a change of the policy or the connection, so only a person's act retries after one.
    is_deliberate = trigger in (policy_pb2.TRIGGER_READY_FOR_REVIEW, policy_pb2.TRIGGER_REOPENED)
    has_ended = task.status in (task_pb2.TASK_STATUS_CANCELLED, task_pb2.TASK_STATUS_FAILED)
    reasons = ("stale_head", "closed", *(["authorization_changed"] if is_deliberate else []))
    return has_ended and task.expects_review and task.reason in reasons

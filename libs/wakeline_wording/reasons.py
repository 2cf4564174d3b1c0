"""Explains the status of deliveries, publications, tasks and usage in sentences. Unknown codes are shown as is."""

import shlex

from wakeline.publisher.v1 import assessment_pb2
from wakeline.publisher.v1.assessment_pb2 import Finding
from wakeline.publisher.v1.audit_pb2 import DELIVERY_STATUS_IGNORED, DELIVERY_STATUS_PENDING, Delivery
from wakeline.publisher.v1.policy_pb2 import TRIGGER_MERGE_GROUP
from wakeline.publisher.v1.service_pb2 import GetPublicationResponse
from wakeline.publisher.v1.task_pb2 import TASK_STATUS_OPEN, TASK_STATUS_PUBLISHING, Task, TaskStatus
from wakeline.trajectory.v1.run_pb2 import Run
from wakeline.type.v1.receipt_pb2 import PUBLICATION_STATUS_PENDING, PUBLICATION_STATUS_PUBLISHED, Receipt
from wakeline.type.v1.usage_pb2 import Cost, Usage
from wakeline_wording.figures import enum_label, plural, timestamp

IGNORED = {
    "event_not_handled": "Wakeline does nothing on this kind of event.",
    "own_event": "The App itself caused it.",
    "not_addressed": "It neither mentions the App nor replies to one of its findings.",
    "repository_not_enabled": "The repository is not enabled on the connection.",
    "connection_inactive": "The connection is suspended or was removed.",
    "unreadable": "The payload, or what it is about, could not be read.",
    "closed": "The pull request or issue is closed.",
    "event_not_enabled": "The policy's events leave this one out.",
    "draft": "The pull request is a draft, and the policy leaves drafts out.",
    "bot": "A bot caused it, and the policy leaves bots out.",
    "author_excluded": "The policy's authors filter leaves the author out.",
    "base_branch_excluded": "The policy's base_branches filter leaves the base branch out.",
    "label_excluded": "The policy's labels filter leaves it out.",
    "label_not_in_policy": "The label is not one that lets a pull request through the policy's labels filter.",
    "newer_push": "Another push followed it, and only the last is reviewed.",
    "mentions_only": "The policy acts only when the App is mentioned.",
    "author_not_linked": "The GitHub account of {person} is not linked to a user.",
    "author_not_listed": "The policy does not have {person} among its listed_authors.",
    "task_busy": "The task that it would return to stayed busy for too long.",
    "no_access": "The policy asks for more access to the repository than {person} has.",
    "erased": "The user whom it concerns was erased.",
}
UNPUBLISHED = {
    "awaiting_approval": "It waits for an operator to approve it.",
    "outcome_unknown": "GitHub may have stored a write, so Wakeline looks for it before sending it again.",
    "rate_limited": "GitHub has asked the installation to slow down.",
    "github_unavailable": "GitHub is failing or cannot be reached.",
    "awaiting_reviews": "The merge group waits for the reviews of its pull requests.",
    "stale_head": "The pull request has a newer commit or another base branch.",
    "group_destroyed": "The merge queue no longer has the group.",
    "own_pull_request": "GitHub does not let the App approve, or request changes on, a pull request that it opened.",
    "erased": "The user who asked for it was erased.",
    "authorization_changed": "What allowed it no longer holds.",
    "superseded": "A later run of the reviewer has submitted an assessment.",
    "comment_deleted": "Someone deleted the comment that it would have edited.",
    "cancelled": "An operator cancelled it.",
    "rejected": "An operator rejected it.",
    "publication_failed": "GitHub refused it, or it failed eight times.",
}
UNFINISHED = {
    "no_assessment": "The run ended without submitting a review.",
    "run_failed": "The run failed.",
    "attachment_expired": "The agent did not renew its attachment in time.",
    "closed": "The pull request or issue was closed.",
    "base_changed": "The base branch changed after a passing review, and the policy does not review the new diff.",
    "erased": "The user who asked for it was erased.",
}
_WITHHELD = {
    assessment_pb2.WITHHOLDING_REASON_SEVERITY: "it is below the policy's minimum severity",
    assessment_pb2.WITHHOLDING_REASON_CATEGORY: "the policy leaves its category out",
    assessment_pb2.WITHHOLDING_REASON_PATH: "the policy ignores its file",
    assessment_pb2.WITHHOLDING_REASON_REJECTED: "a maintainer has rejected it on this pull request",
}


def link_command(connection_id: str, login: str = "", program: str = "wakeline") -> str:
    """Returns the command that links a GitHub account to a user."""
    return f"{program} github links add {shlex.quote(login or 'LOGIN')} USER --connection {shlex.quote(connection_id)}"


def explain_delivery(delivery: Delivery, program: str = "wakeline") -> str:
    if delivery.status == DELIVERY_STATUS_IGNORED:
        why = IGNORED.get(delivery.reason, delivery.reason).replace("{person}", delivery.person or "the person")
        if delivery.reason == "author_not_linked":
            why += f" To link it: `{link_command(delivery.connection_id, delivery.person, program)}`"
        return why
    if delivery.status == DELIVERY_STATUS_PENDING:
        return "It is stored, and has not been acted on yet."
    return f"It went to {plural(len(delivery.task_ids), 'task')}." if delivery.task_ids else "It needed no task."


def explain_receipt(receipt: Receipt) -> str:
    is_pending = receipt.status == PUBLICATION_STATUS_PENDING
    why = receipt.detail or UNPUBLISHED.get(receipt.code, receipt.code)
    if is_pending and receipt.code and receipt.HasField("next_attempt_time"):
        return f"{why} The next attempt is at {timestamp(receipt.next_attempt_time)}."
    return why or ("It is queued or being written." if is_pending else "")


def explain_task(task: Task) -> str:
    if task.status == TASK_STATUS_OPEN:
        return f"It waits for {'the runtime' if task.agent_profile else 'an outside agent'} to attach a run."
    if task.awaiting_approval and not task.reason:
        return UNPUBLISHED["awaiting_approval"]
    if task.HasField("carried_over") and not (task.reason or task.run_id):
        reviewed = task.carried_over.head_sha[:7]
        return f"Carried over from the review of {reviewed}, because the pull request's own changes are the same."
    if task.trigger == TRIGGER_MERGE_GROUP and not task.reason:
        return "Its check comes from the reviews of the group's pull requests."
    return (UNFINISHED | UNPUBLISHED).get(task.reason, task.reason)


def task_status(task: Task) -> str:
    is_held = task.awaiting_approval and task.status == TASK_STATUS_PUBLISHING
    return "awaiting approval" if is_held else enum_label(TaskStatus, task.status)


def explain_finding(finding: Finding, review: GetPublicationResponse) -> str:
    """Says what became of a finding that has no thread on GitHub."""
    status = review.publication.receipt.status
    if finding.key in review.withheld:
        return f"Withheld: {_WITHHELD.get(review.withheld[finding.key], 'the policy does not publish it')}"
    if status != PUBLICATION_STATUS_PUBLISHED:
        return "Not published yet" if status == PUBLICATION_STATUS_PENDING else "Not published"
    return "Published without a thread" + (", because it is outside the diff" if finding.outside_diff else "")


def explain_missing_records(run: Run) -> list[str]:
    """Returns a phrase for each kind of data that is missing from a run's record."""
    gaps = (
        (run.missing_steps, "step", "not arrived"),
        (run.dropped_records, "record", "refused by a limit" if run.traced else "dropped by the recorder"),
        (run.dropped_attributes, "attribute", "dropped by the sender's OpenTelemetry SDK"),
    )
    return [f"{plural(count, noun)}, {how}" for count, noun, how in gaps if count]


def explain_incomplete_usage(usage: Usage, cost: Cost) -> list[str]:
    """Returns the reasons why usage or cost is incomplete, or an empty list if both are complete."""
    why = []
    if not usage.total.complete:
        why.append("Not every model call's usage was recorded, and an attempt that broke off may still be billed.")
    if cost.minimum not in ("", cost.amount):
        why.append("A provider did not say how much of the input its cache served, which costs less.")
    elif not cost.complete and usage.total.complete:
        why.append("A model has no known price, or its provider left out a count that the price depends on.")
    return why

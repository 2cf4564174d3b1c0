"""Prints review tasks, their publications and their approval requests."""

from wakeline.publisher.v1.audit_pb2 import APPROVAL_STATUS_PENDING, Approval, ApprovalStatus
from wakeline.publisher.v1.policy_pb2 import Trigger
from wakeline.type.v1 import receipt_pb2
from wakeline.type.v1.receipt_pb2 import ObjectKind, PublicationKind, PublicationStatus, Receipt
from wakeline.type.v1.termination_pb2 import Termination
from wakeline_cli.command_hints import invocation
from wakeline_cli.github.tasks import TaskRecord
from wakeline_cli.views import listing, output
from wakeline_cli.views import run as run_view
from wakeline_wording import reasons
from wakeline_wording.figures import enum_label, plural, timestamp

_BRIEF_CHARACTERS = 60

TASKS: listing.Columns = {
    "TASK": lambda each: each.task_id,
    "OPENED": lambda each: timestamp(each.create_time),
    "ABOUT": lambda each: f"{each.repository}#{each.number}",
    "COMMIT": lambda each: each.head_sha[:7],
    "REVIEWER": lambda each: each.reviewer,
    "STATUS": reasons.task_status,
    "WHY": reasons.explain_task,
}
PUBLICATIONS: listing.Columns = {
    "PUBLICATION": lambda each: each.receipt.publication_id,
    "CREATED": lambda each: timestamp(each.create_time),
    "TASK": lambda each: each.task_id,
    "KIND": lambda each: enum_label(PublicationKind, each.receipt.kind),
    "STATUS": lambda each: enum_label(PublicationStatus, each.receipt.status),
    "WHY": lambda each: reasons.explain_receipt(each.receipt),
}
APPROVALS: listing.Columns = {
    "APPROVAL": lambda each: each.approval_id,
    "ASKED": lambda each: timestamp(each.create_time),
    "TASK": lambda each: each.task_id,
    "TOOL": lambda each: each.tool,
    "STATUS": lambda each: decision(each),
    "ARGUMENTS": lambda each: each.arguments[:_BRIEF_CHARACTERS] + ("…" if each.arguments[_BRIEF_CHARACTERS:] else ""),
}


def decision(approval: Approval) -> str:
    return enum_label(ApprovalStatus, approval.status) + (f" by {approval.decided_by}" if approval.decided_by else "")


def task(record: TaskRecord) -> None:
    found = record.task
    output.fields(
        f"Task {found.task_id}: {reasons.task_status(found)}",
        {
            "Why": reasons.explain_task(found),
            "About": f"{found.repository}#{found.number}",
            "Commit": found.head_sha,
            "Base": found.base_ref,
            "Reviewer": f"{found.reviewer}, policy revision {found.policy_revision}",
            "Trigger": enum_label(Trigger, found.trigger) + (f" by {found.initiator}" if found.initiator else ""),
            "Opened": timestamp(found.create_time),
            "Owner": found.owner,
            "Run": "" if record.runs[1:] else found.run_id,
            "Made by": f"run {found.carried_over.run_id}" if found.carried_over.run_id else "",
        },
    )
    if record.runs[1:]:
        output.heading("Runs")
        for run in record.runs:
            ending = enum_label(Termination, run.termination) if run.termination else "running"
            output.line(f"{run.run_id}  {timestamp(run.attach_time)}  {ending}")
    for review in record.reviews:
        output.heading("Assessment" + (f" of run {review.publication.run_id}" if record.runs[1:] else ""))
        run_view.stored_review(review)
    for publication in record.publications:
        if publication.text:
            kind = enum_label(PublicationKind, publication.receipt.kind)
            output.heading(f"{kind.capitalize()} of run {publication.run_id}")
            output.line(publication.text)
    if record.publications:
        output.heading("Publications")
    for publication in record.publications:
        receipt(publication.receipt, indent=2)
    for approval in record.approvals:
        output.heading(f"Approval {approval.approval_id} for {approval.tool}: {decision(approval)}")
        output.line(approval.arguments)
        if approval.status == APPROVAL_STATUS_PENDING:
            output.line(f"{invocation()} reviews approvals approve {approval.approval_id}", indent=4)


def receipt(of: Receipt, *, indent: int = 0) -> None:
    status = enum_label(PublicationStatus, of.status)
    status += f" after {plural(of.attempts, 'attempt')}" if of.attempts else ""
    status += f" ({of.code})" if of.code else ""
    output.line(f"{enum_label(PublicationKind, of.kind).capitalize()} {of.publication_id}: {status}", indent=indent)
    if why := reasons.explain_receipt(of):
        output.line(why, indent=indent + 2, style="yellow")
    for each in of.objects:
        if each.url and each.kind != receipt_pb2.OBJECT_KIND_FINDING:
            output.line(f"{enum_label(ObjectKind, each.kind)}: {each.url}", indent=indent + 2, style="dim")
    if of.status == receipt_pb2.PUBLICATION_STATUS_FAILED:
        output.line(f"{invocation()} reviews publications retry {of.publication_id}", indent=indent + 2)

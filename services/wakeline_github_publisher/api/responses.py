"""Converts stored entities to the API's response messages."""

from collections.abc import Container, Mapping

from wakeline.publisher.v1 import audit_pb2, connection_pb2, task_pb2
from wakeline.publisher.v1.outcome_pb2 import FindingOutcome
from wakeline.publisher.v1.service_pb2 import GetPublicationResponse
from wakeline.type.v1.receipt_pb2 import Receipt
from wakeline_chassis.protobuf_conversion import timestamp
from wakeline_github_publisher.entities.approval import Approval
from wakeline_github_publisher.entities.connection import Connection, Delivery
from wakeline_github_publisher.entities.publication import Publication
from wakeline_github_publisher.entities.published_finding import PublishedFinding
from wakeline_github_publisher.entities.task import Attachment, Task, Tool
from wakeline_github_publisher.publishing.assessment_rules import read_excerpts, review_of

_TOOLS_WITH_TEXT = (Tool.COMMENT, Tool.UPDATE_COMMENT, Tool.FORMAL_REVIEW)
# An approval's arguments and a receipt's objects are large, and a page must fit gRPC's default limit.
LARGE_ITEMS_PER_PAGE = 25


def task(of: Task, *, brief: bool = False, awaiting_approval: bool = False) -> task_pb2.Task:
    return task_pb2.Task(
        task_id=of.task_id,
        owner=of.owner,
        connection_id=of.connection_id,
        reviewer=of.reviewer,
        repository_id=of.repository_id,
        repository=of.repository,
        number=of.number,
        head_sha=of.head_sha,
        status=of.status,
        reason=of.reason,
        run_id=of.run_id,
        publication_id=of.publication_id,
        create_time=timestamp(of.create_time),
        trigger=of.trigger,
        initiator=of.initiator_login,
        expects_review=of.expects_review,
        agent_profile=of.agent_profile,
        policy_revision=of.policy_revision,
        policy=None if brief else of.policy,
        prompt="" if brief else of.prompt,
        awaiting_approval=awaiting_approval,
        base_ref=of.base_ref,
        carried_over=of.carried_over if of.carried_over.task_id else None,
    )


def task_run(of: Attachment) -> task_pb2.TaskRun:
    return task_pb2.TaskRun(run_id=of.run_id, attach_time=timestamp(of.create_time), termination=of.termination)


def connection(of: Connection) -> connection_pb2.Connection:
    return connection_pb2.Connection(
        connection_id=of.connection_id,
        owner=of.owner,
        settings=of.settings,
        app_login=of.app_login,
        etag=of.etag,
        create_time=timestamp(of.create_time),
        status=of.status,
        generation=of.generation,
        permissions=of.permissions,
    )


def delivery(of: Delivery) -> audit_pb2.Delivery:
    return audit_pb2.Delivery(
        delivery_id=of.delivery_id,
        event=of.event,
        status=of.status,
        reason=of.reason,
        task_ids=of.task_ids,
        receive_time=timestamp(of.create_time),
        connection_id=of.connection_id,
        pull_request=of.pull_request,
        person=of.person_login,
    )


def approval(of: Approval, revocable: Container[str]) -> audit_pb2.Approval:
    return audit_pb2.Approval(
        approval_id=of.approval_id,
        task_id=of.task_id,
        run_id=of.run_id,
        tool=of.tool,
        arguments=of.arguments,
        publication_id=of.publication_id,
        status=of.status,
        decided_by=of.decided_by,
        revocable=of.approval_id in revocable,
        create_time=timestamp(of.create_time),
    )


def publication(of: Publication, receipt: Receipt) -> audit_pb2.Publication:
    """Converts a publication. It has its text only if it was loaded with its arguments."""
    text = of.request.body if of.tool in _TOOLS_WITH_TEXT else ""
    return audit_pb2.Publication(
        receipt=receipt, task_id=of.task_id, run_id=of.run_id, create_time=timestamp(of.create_time), text=text
    )


def finding_outcome(of: PublishedFinding) -> FindingOutcome:
    return FindingOutcome(
        outcome=of.outcome,
        decided_by=of.decided_by_login if of.outcome == of.decision else "",
        update_time=timestamp(of.update_time),
        published_key=of.finding.key,
        url=of.url,
    )


def publication_in_full(
    of: Publication, receipt: Receipt, published: Mapping[str, PublishedFinding]
) -> GetPublicationResponse:
    if of.tool != Tool.SUBMIT_REVIEW:
        return GetPublicationResponse(publication=publication(of, receipt))
    review = review_of(of.request.assessment, list(read_excerpts(of.excerpts)), of.withheld)
    review.publication.CopyFrom(publication(of, receipt))
    for key, finding in published.items():
        review.outcomes[key].CopyFrom(finding_outcome(finding))
    return review

"""Reads a reviewer's earlier tasks and verdicts on a pull request, and the pushes to it."""

from datetime import datetime, timedelta
from typing import NamedTuple

import sqlalchemy as sa

from wakeline.publisher.v1.policy_pb2 import TRIGGER_MERGE_GROUP
from wakeline.type.v1 import receipt_pb2
from wakeline_chassis.database.transaction import Row, Transaction
from wakeline_github_publisher.entities.connection import Delivery
from wakeline_github_publisher.entities.publication import Publication
from wakeline_github_publisher.entities.task import Task, Tool
from wakeline_github_publisher.store import tables, writes
from wakeline_github_publisher.store.queries import publications, tasks

_PUSH = "pull_request.synchronize"
_task, _publication, _delivery = tables.tasks.c, tables.publications.c, tables.deliveries.c
_IS_ASSESSMENT = _publication.kind == receipt_pb2.PUBLICATION_KIND_ASSESSMENT
_IS_PUBLISHED = _publication.status == receipt_pb2.PUBLICATION_STATUS_PUBLISHED


class Reviewing(NamedTuple):
    """One reviewer on one pull request."""

    connection_id: str
    reviewer: str
    repository_id: int
    number: int


class Verdict(NamedTuple):
    """The conclusion of a reviewer's check on a commit, and the base branch that it is about."""

    conclusion: str
    base_ref: str


async def tasks_of_head(tx: Transaction, reviewing: Reviewing, head_sha: str) -> list[Task]:
    """Returns the reviewer's tasks for one commit of the pull request, oldest first."""
    query = tasks.select(tx, head_sha=head_sha, **reviewing._asdict())
    return await tasks.all(tx, query.order_by(_task.create_time))


async def latest_verdict(tx: Transaction, reviewing: Reviewing, head_sha: str) -> Verdict | None:
    """Returns the reviewer's last word on a commit: a published assessment, or the failure of a later review."""
    is_failure = (_publication.kind == receipt_pb2.PUBLICATION_KIND_CLEANUP) & (
        _publication.conclusion == "action_required"
    )
    rows = await tx.all(
        sa.select(_publication.conclusion, _publication.task_id, _publication.request_id, _task.base_ref)
        .join_from(tables.tasks, tables.publications)
        .where(tx.in_tenant(tables.tasks, head_sha=head_sha, **reviewing._asdict()))
        .where((_IS_ASSESSMENT & _IS_PUBLISHED) | is_failure)
        .order_by(_publication.create_time.desc())
    )
    if not rows:
        return None
    # An assessment that an operator retried is older than the failure that it replaced.
    last = [row for row in rows if (row.task_id, row.request_id) == (rows[0].task_id, rows[0].request_id)][-1]
    return Verdict(last.conclusion, last.base_ref)


async def latest_assessment(tx: Transaction, reviewing: Reviewing, head_sha: str) -> Row | None:
    """Returns the ids, status and time of the publication of the reviewer's latest assessment of a commit."""
    return await tx.first(
        sa.select(_publication.publication_id, _publication.task_id, _publication.status, _publication.create_time)
        .join_from(tables.tasks, tables.publications)
        .where(tx.in_tenant(tables.tasks, head_sha=head_sha, **reviewing._asdict()), _IS_ASSESSMENT)
        .order_by(_publication.create_time.desc())
        .limit(1)
    )


async def assessment_of(tx: Transaction, beside: Publication) -> Publication | None:
    """Returns the publication of the assessment that the same run made, or that the same request carried over."""
    return await _latest_beside(tx, beside, receipt_pb2.PUBLICATION_KIND_ASSESSMENT)


async def latest_check_update(tx: Transaction, beside: Publication) -> Publication | None:
    return await _latest_beside(tx, beside, receipt_pb2.PUBLICATION_KIND_CHECK_UPDATE)


async def thread_ids(tx: Transaction, task: Task, assessment: Publication) -> dict[str, int]:
    """Returns, by key, the threads that an assessment's findings were published in, also before it was carried over."""
    origin, versions = task.carried_over, [assessment]
    if not assessment.run_id:
        first = await publications.find(tx, task_id=origin.task_id, run_id=origin.run_id, tool=Tool.SUBMIT_REVIEW)
        versions = [first, assessment] if first else versions
    objects = [each for version in versions for each in (await writes.receipt_of(tx, version)).objects]
    return {each.finding_key: each.github_id for each in objects if each.finding_key and each.github_id}


async def _latest_beside(tx: Transaction, beside: Publication, kind: int) -> Publication | None:
    query = publications.select(
        tx, task_id=beside.task_id, run_id=beside.run_id, request_id=beside.request_id, kind=kind
    )
    return next(iter(await publications.all(tx, query.order_by(_publication.create_time.desc()).limit(1))), None)


async def reviewed_base(
    tx: Transaction, reviewing: Reviewing, head_sha: str, before: datetime | None = None
) -> tuple[str, str]:
    """Returns the base commit and branch of a commit's latest published assessment. Both are empty if unknown."""
    row = await tx.first(
        sa.select(_task.base_sha, _task.base_ref)
        .join_from(tables.tasks, tables.publications)
        .where(tx.in_tenant(tables.tasks, head_sha=head_sha, **reviewing._asdict()), _IS_ASSESSMENT, _IS_PUBLISHED)
        .where(_publication.create_time < (before or tx.now))
        .order_by(_publication.create_time.desc())
        .limit(1)
    )
    return (row.base_sha, row.base_ref) if row else ("", "")


async def last_assessment_of_size(tx: Transaction, reviewing: Reviewing, diff_size: str) -> str | None:
    """Returns the id of the reviewer's latest assessment, provided that it is published and its diff has this size."""
    row = await tx.first(
        sa.select(_publication.publication_id, _IS_PUBLISHED.label("is_published"), _task.diff_size)
        .join_from(tables.tasks, tables.publications)
        .where(tx.in_tenant(tables.tasks, **reviewing._asdict()), _IS_ASSESSMENT)
        .where(_publication.code != "stale_head")
        .order_by(_publication.create_time.desc())
        .limit(1)
    )
    return row.publication_id if row and row.is_published and row.diff_size == diff_size else None


async def has_newer_policy(tx: Transaction, task: Task) -> bool:
    """Returns whether the task's policy is a revision that was made after the task was first opened."""
    table = tables.policy_revisions
    which = tx.in_tenant(table, connection_id=task.connection_id, name=task.reviewer, revision=task.policy_revision)
    return await tx.first(sa.select(table.c.revision).where(which, table.c.create_time > task.create_time)) is not None


async def tasks_of_commit(tx: Transaction, connection_id: str, repository_id: int, head_sha: str) -> list[Task]:
    """Returns the pull requests' tasks that may have put a check on a commit, newest first."""
    query = tasks.select(tx, connection_id=connection_id, repository_id=repository_id, head_sha=head_sha)
    return await tasks.all(tx, query.where(_task.trigger != TRIGGER_MERGE_GROUP).order_by(_task.create_time.desc()))


async def set_unknown_base(tx: Transaction, connection_id: str, repository_id: int, number: int, base_ref: str) -> None:
    """Fills in the base branch of the pull request's tasks that were stored without one."""
    where = {"connection_id": connection_id, "repository_id": repository_id, "number": number, "base_ref": ""}
    await tx.execute(tables.tasks.update().where(tx.in_tenant(tables.tasks, **where)).values(base_ref=base_ref))


async def has_later_push(tx: Transaction, push: Delivery) -> bool:
    return await _has_push(tx, push, (_delivery.create_time > push.create_time) & tables.UNDISPATCHED)


async def follows_a_push(tx: Transaction, push: Delivery, within: timedelta) -> bool:
    recent = (_delivery.create_time < push.create_time) & (_delivery.create_time > push.create_time - within)
    return await _has_push(tx, push, recent)


async def _has_push(tx: Transaction, beside: Delivery, when: sa.ColumnElement[bool]) -> bool:
    same = tx.in_tenant(tables.deliveries, pull_request=beside.pull_request, subject=beside.subject, event=_PUSH)
    return await tx.first(sa.select(_delivery.delivery_id).where(same, when).limit(1)) is not None

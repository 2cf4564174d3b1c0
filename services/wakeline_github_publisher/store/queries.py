"""Reads and writes connections, deliveries, tasks, attachments, publications and approvals in PostgreSQL."""

import uuid
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from wakeline.publisher.v1 import audit_pb2
from wakeline.publisher.v1.connection_pb2 import Reviewer
from wakeline.type.v1 import receipt_pb2
from wakeline_chassis.database import pull_request_filter
from wakeline_chassis.database.backlog_metrics import age_of_oldest
from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.keyset_pagination import fetch_page
from wakeline_chassis.database.record_mapper import Records, from_row
from wakeline_chassis.database.transaction import Query, Row, Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_github_publisher import errors, work_kinds
from wakeline_github_publisher.entities.approval import Approval
from wakeline_github_publisher.entities.connection import DELETED, Connection, Delivery
from wakeline_github_publisher.entities.publication import Publication
from wakeline_github_publisher.entities.task import ACTIVE_STATUSES, UNFINISHED_STATUSES, Attachment, Task
from wakeline_github_publisher.store import tables

_Select = sa.Select[*tuple[Any, ...]]
_PUBLISHED = tables.publications.c.status == receipt_pb2.PUBLICATION_STATUS_PUBLISHED
# Precompiled, because every tool call of a review runs it.
_LATER_ASSESSMENT = Query(
    f"""
    SELECT FROM publications JOIN tasks USING (tenant_id, task_id)
    JOIN attachments ON (attachments.tenant_id, attachments.run_id) = (publications.tenant_id, publications.run_id)
    WHERE publications.tenant_id = :tenant AND publications.subject = :subject
        AND publications.kind = {receipt_pb2.PUBLICATION_KIND_ASSESSMENT}
        AND tasks.reviewer = :reviewer AND attachments.create_time > :after
    LIMIT 1
    """
)


class ConnectionQueries(Records[Connection]):
    async def page(self, tx: Transaction, cursor: Cursor) -> Page[Connection]:
        column = self.table.c
        query = self.table.select().where(tx.in_tenant(self.table), column.status != DELETED)
        order, size = [column.create_time, column.connection_id], sa.func.octet_length(column.settings) + 4096
        rows = await fetch_page(tx, query, cursor, order=order, descending=True, size=size)
        return rows.map(lambda row: from_row(Connection, row))

    async def active(self, tx: Transaction, **equal: object) -> list[Connection]:
        return [each for each in await self.all(tx, self.select(tx, **equal)) if each.is_active]

    async def lock_all(self, tx: Transaction) -> list[Connection]:
        return await self.all(tx, self.select(tx).with_for_update(key_share=True))

    async def bind_installation(self, tx: Transaction, connection: Connection) -> None:
        await self.unbind_installation(tx, connection)
        route = {"installation_id": connection.settings.installation_id, "api_url": connection.settings.api_url}
        if not await tx.insert_new(tables.installations, {"connection_id": connection.connection_id, **route}):
            raise errors.InstallationBound

    async def unbind_installation(self, tx: Transaction, connection: Connection) -> None:
        bound = tx.in_tenant(tables.installations, connection_id=connection.connection_id)
        await tx.execute(tables.installations.delete().where(bound))

    async def of_installation(self, database: Database, installation_id: int) -> list[Row]:
        """Finds an installation id's connections across tenants. Separate Enterprise Servers can use the same id."""
        column = tables.installations.c
        query = sa.select(column.tenant_id, column.connection_id).where(column.installation_id == installation_id)
        async with database.across_tenants() as connection:
            return list(await connection.execute(query))

    async def add_revision(self, tx: Transaction, connection_id: str, reviewer: Reviewer) -> None:
        """Stores the reviewer under its next revision number, and sets that. Numbers continue after a removal."""
        table, which = tables.policy_revisions, {"connection_id": connection_id, "name": reviewer.name}
        last = await tx.execute(sa.select(sa.func.max(table.c.revision)).where(tx.in_tenant(table, **which)))
        reviewer.revision = (last.scalar() or 0) + 1
        made = {"author": tx.caller.user, "create_time": tx.now}
        await tx.insert(table, {**which, **made, "revision": reviewer.revision, "reviewer": reviewer})

    async def revisions(self, tx: Transaction, connection_id: str, name: str, cursor: Cursor) -> Page[Row]:
        table = tables.policy_revisions
        query = table.select().where(tx.in_tenant(table, connection_id=connection_id, name=name))
        size = sa.func.octet_length(table.c.reviewer) + 300
        return await fetch_page(tx, query, cursor, order=[table.c.revision], descending=True, size=size)


class DeliveryQueries(Records[Delivery]):
    async def page(self, tx: Transaction, cursor: Cursor, pull_request: str, **filters: object) -> Page[Delivery]:
        query = _select_without(self.table, "payload")
        if pull_request:
            query = query.where(await pull_request_filter.of_pull_request(tx, self.table.c.pull_request, pull_request))
        return (await _page(tx, self.table, query, cursor, filters)).map(lambda row: from_row(Delivery, row))

    async def pending_ids(self, tx: Transaction, subject: str) -> list[str]:
        query = sa.select(self.table.c.delivery_id).where(
            tx.in_tenant(self.table, subject=subject), tables.UNDISPATCHED
        )
        return [row.delivery_id for row in await tx.all(query.order_by(self.table.c.create_time))]


class TaskQueries(Records[Task]):
    async def page(self, tx: Transaction, cursor: Cursor, repository: str, **filters: object) -> Page[Task]:
        query, column = self.select(tx), self.table.c
        if repository:
            about = await pull_request_filter.of_repository_and_number(tx, column.repository, column.number, repository)
            query = query.where(about)
        return (await _page(tx, self.table, query, cursor, filters)).map(lambda row: from_row(Task, row))

    async def first_runs(self, tx: Transaction, task: Task, limit: int) -> list[Attachment]:
        query = attachments.select(tx, task_id=task.task_id).order_by(tables.attachments.c.create_time)
        return await attachments.all(tx, query.limit(limit))

    async def matching(self, tx: Transaction, **equal: object) -> list[Task]:
        return await self.all(tx, self.select(tx, **equal))

    async def lock_unfinished(self, tx: Transaction, **equal: object) -> list[Task]:
        query = self.select(tx, **equal).where(self.table.c.status.in_(UNFINISHED_STATUSES))
        return await self.all(tx, query.order_by(self.table.c.task_id).with_for_update(key_share=True))

    async def rename_repository(self, tx: Transaction, connection_id: str, repository_id: int, name: str) -> None:
        these = tx.in_tenant(self.table, connection_id=connection_id, repository_id=repository_id)
        await tx.execute(self.table.update().where(these).values(repository=name))

    async def claim_request(self, tx: Transaction, request_id: str, requester: str, digest: bytes) -> bool:
        """Stores an API request for tasks, so that a retry gets the same tasks. Returns False if the id is taken."""
        row = {"request_id": request_id, "requester": requester, "digest": digest, "task_ids": []}
        return await tx.insert_new(tables.requests, row)

    async def set_request_result(self, tx: Transaction, request_id: str, task_ids: list[str]) -> None:
        request = tx.in_tenant(tables.requests, request_id=request_id)
        await tx.execute(tables.requests.update().where(request).values(task_ids=task_ids))

    async def find_request(self, tx: Transaction, request_id: str) -> Row | None:
        return await tx.first(tables.requests.select().where(tx.in_tenant(tables.requests, request_id=request_id)))


class PublicationQueries(Records[Publication]):
    async def enqueue(
        self,
        tx: Transaction,
        task: Task,
        kind: receipt_pb2.PublicationKind.ValueType,
        *,
        due: datetime | None = None,
        **fields: Any,
    ) -> Publication:
        """Inserts a pending publication and schedules its worker. The caller must hold the task's row lock."""
        publication_id = uuid.uuid4().hex
        publication = Publication(
            publication_id=publication_id,
            task_id=task.task_id,
            request_id=task.request_id,
            run_id=task.run_id,
            owner=task.owner,
            subject=task.subject,
            kind=kind,
            create_time=tx.now,
            next_attempt_time=due or tx.now,
            **{"key": publication_id, **fields},
        )
        await self.insert_new(tx, publication)
        tx.schedule(work_kinds.PUBLICATIONS, task.subject, due)
        return publication

    async def attempt_now(self, tx: Transaction, publication: Publication, **changes: object) -> Publication:
        tx.schedule(work_kinds.PUBLICATIONS, publication.subject)
        return await self.update(tx, publication, next_attempt_time=tx.now, **changes)

    async def page(self, tx: Transaction, cursor: Cursor, **filters: object) -> Page[Publication]:
        rows = await _page(tx, self.table, _select_without(self.table, "arguments", "excerpts"), cursor, filters)
        return rows.map(lambda row: from_row(Publication, row))

    async def page_with_texts(self, tx: Transaction, cursor: Cursor, **filters: object) -> Page[Publication]:
        """Returns a page like `page`, with the arguments of every call but an assessment."""
        column = self.table.c
        others = [each for each in _select_without(self.table, "excerpts").selected_columns if each.name != "arguments"]
        is_small = column.kind != receipt_pb2.PUBLICATION_KIND_ASSESSMENT
        query = sa.select(*others, sa.case((is_small, column.arguments), else_=b"").label("arguments"))
        return (await _page(tx, self.table, query, cursor, filters)).map(lambda row: from_row(Publication, row))

    async def pending(self, tx: Transaction, **equal: object) -> list[Publication]:
        """Returns the pending publications, oldest first, with `arguments` and `excerpts` left empty."""
        waiting = tx.in_tenant(self.table, status=receipt_pb2.PUBLICATION_STATUS_PENDING, **equal)
        query = _select_without(self.table, "arguments", "excerpts").where(waiting)
        return await self.all(tx, query.order_by(self.table.c.create_time, self.table.c.kind))

    async def tool_calls_after(self, tx: Transaction, publication_id: str, limit: int) -> list[Publication]:
        following = self.select(tx).where(self.table.c.publication_id > publication_id, self.table.c.tool != "")
        return await self.all(tx, following.order_by(self.table.c.publication_id).limit(limit))

    async def count_of_run(self, tx: Transaction, task: Task) -> int:
        these = tx.in_tenant(self.table, task_id=task.task_id, run_id=task.run_id)
        return int((await tx.execute(sa.select(sa.func.count()).where(these))).scalar_one())

    async def has_later_assessment(self, tx: Transaction, task: Task, run: Attachment) -> bool:
        return bool(
            await tx.fetch(_LATER_ASSESSMENT, subject=task.subject, reviewer=task.reviewer, after=run.create_time)
        )

    async def latest_conclusion(self, tx: Transaction, task: Task) -> str | None:
        """Returns the check conclusion of the reviewer's latest published assessment of the task's head commit."""
        query = self._assessments(tx, task, self.table.c.conclusion).where(tables.tasks.c.head_sha == task.head_sha)
        row = await tx.first(
            query.where(_PUBLISHED).order_by(tables.attachments.c.create_time.desc().nulls_last()).limit(1)
        )
        return row.conclusion if row else None

    async def previous_assessment(
        self, tx: Transaction, task: Task, before: datetime | None = None
    ) -> Publication | None:
        """Returns the reviewer's latest published assessment of the pull request from another run."""
        earlier = self._assessments(tx, task, self.table).where(_PUBLISHED, self.table.c.run_id != task.run_id)
        earlier = earlier.where(self.table.c.create_time < (before or tx.now))
        row = await tx.first(earlier.order_by(self.table.c.create_time.desc()).limit(1))
        return from_row(Publication, row) if row else None

    async def retrying(self, connection: AsyncConnection) -> tuple[int, float]:
        """Returns how many publications of all tenants await a retry, and the age of the oldest in seconds."""
        query = sa.select(sa.func.count(), age_of_oldest(self.table.c.create_time)).where(tables.RETRIED)
        # Sweeps are left out: they are scheduled long before their first attempt, and nobody waits for them.
        count, age = (
            await connection.execute(query.where(self.table.c.kind != receipt_pb2.PUBLICATION_KIND_SWEEP))
        ).one()
        return count, age

    def _assessments(self, tx: Transaction, task: Task, columns: Any) -> _Select:
        """Selects the reviewer's assessments of the pull request with their runs. One that is carried over has none."""
        table, run = self.table, tables.attachments.c
        of_run = (run.tenant_id == table.c.tenant_id) & (run.run_id == table.c.run_id)
        return (
            sa.select(columns)
            .select_from(table.join(tables.tasks).outerjoin(tables.attachments, of_run))
            .where(tx.in_tenant(table, subject=task.subject, kind=receipt_pb2.PUBLICATION_KIND_ASSESSMENT))
            .where(tables.tasks.c.reviewer == task.reviewer)
        )


class ApprovalQueries(Records[Approval]):
    async def tasks_waiting(self, tx: Transaction, among: Sequence[Task]) -> set[str]:
        """Returns the ids of those tasks that have an undecided approval."""
        pending = tx.in_tenant(self.table, status=audit_pb2.APPROVAL_STATUS_PENDING)
        these = is_one_of(self.table.c.task_id, {task.task_id for task in among})
        return set((await tx.execute(sa.select(self.table.c.task_id).where(pending, these))).scalars())

    async def revocable(self, tx: Transaction, among: Sequence[Approval]) -> set[str]:
        """Returns the ids of the approved calls that could still write or read something."""
        approved = [each for each in among if each.status == audit_pb2.APPROVAL_STATUS_APPROVED]
        # A failed publication can be retried.
        unfinished = (receipt_pb2.PUBLICATION_STATUS_PENDING, receipt_pb2.PUBLICATION_STATUS_FAILED)
        writing = await _with_status(tx, tables.publications, {each.publication_id for each in approved}, unfinished)
        reading = await _with_status(tx, tables.tasks, {each.task_id for each in approved}, ACTIVE_STATUSES)
        return {
            each.approval_id
            for each in approved
            if (each.publication_id in writing if each.publication_id else each.task_id in reading)
        }

    async def withdraw_pending(self, tx: Transaction, task: Task, publication_id: str = "") -> None:
        """Withdraws the undecided approvals of a publication or, without one, those of the task's read calls."""
        which = {"task_id": task.task_id, "publication_id": publication_id, "status": audit_pb2.APPROVAL_STATUS_PENDING}
        for approval in await self.all(tx, self.select(tx, **which)):
            await self.update(tx, approval, status=audit_pb2.APPROVAL_STATUS_WITHDRAWN)


approvals = ApprovalQueries(tables.approvals, Approval, errors.ApprovalNotFound)
attachments = Records(tables.attachments, Attachment)
connections = ConnectionQueries(tables.connections, Connection, errors.ConnectionNotFound)
deliveries = DeliveryQueries(tables.deliveries, Delivery, errors.DeliveryNotFound)
publications = PublicationQueries(tables.publications, Publication, errors.PublicationNotFound)
tasks = TaskQueries(tables.tasks, Task, errors.TaskNotFound)


def _select_without(table: sa.Table, *large: str) -> _Select:
    """Selects every column of the table, with empty bytes in place of the named large ones."""
    empty = [sa.literal(b"", sa.LargeBinary).label(name) for name in large]
    return sa.select(*(column for column in table.c if column.name not in large), *empty)


async def _with_status(tx: Transaction, table: sa.Table, ids: set[str], statuses: Sequence[int]) -> set[str]:
    key = list(table.primary_key)[1]
    rows = await tx.all(sa.select(key, table.c.status).where(tx.in_tenant(table), is_one_of(key, ids))) if ids else []
    return {row[0] for row in rows if row.status in statuses}


async def _page(
    tx: Transaction, table: sa.Table, query: _Select, cursor: Cursor, filters: dict[str, object]
) -> Page[Row]:
    matching = tx.in_tenant(table, **{name: value for name, value in filters.items() if value})
    order = [table.c.create_time, list(table.primary_key)[1]]
    return await fetch_page(tx, query.where(matching), cursor, order=order, descending=True)

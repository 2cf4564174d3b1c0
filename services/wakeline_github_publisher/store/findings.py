"""Stores published findings, the reviews that report each one, and the pull requests whose threads are watched."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from wakeline.publisher.v1.outcome_pb2 import OUTCOME_RESOLVED, OUTCOME_THUMBS_DOWN, SummarizeFindingsRequest
from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.keyset_pagination import Period
from wakeline_chassis.database.record_mapper import Records, from_row, to_row
from wakeline_chassis.database.transaction import Row, Transaction
from wakeline_chassis.erasure import batches
from wakeline_github_publisher.entities.publication import Publication
from wakeline_github_publisher.entities.published_finding import PublishedFinding, Watch
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.store.tables import finding_reports, findings, watches

_findings = Records(findings, PublishedFinding)
_watches = Records(watches, Watch)
_watch = insert(watches)
_watch = _watch.on_conflict_do_update(
    index_elements=watches.primary_key.columns, set_={"active_time": _watch.excluded.active_time}
)


async def start_watch(tx: Transaction, watch: Watch) -> None:
    """Creates and locks a pull request's watch, or marks it as active. Its lock orders all changes to the findings."""
    await tx.execute(_watch, {**to_row(watch), "tenant_id": tx.tenant})


async def find_watch(tx: Transaction, subject: str, *, lock: bool = False) -> Watch | None:
    return await _watches.find(tx, subject=subject, lock=lock)


async def update_watch(tx: Transaction, subject: str, **changes: datetime) -> bool:
    """Returns False if the pull request has no published finding."""
    return bool(
        (await tx.execute(watches.update().where(tx.in_tenant(watches, subject=subject)).values(changes))).rowcount
    )


async def lock_all(tx: Transaction, subject: str) -> dict[str, PublishedFinding]:
    """Returns every reviewer's findings on a pull request, by marker."""
    query = _findings.select(tx, subject=subject).order_by(findings.c.marker).with_for_update(key_share=True)
    return {each.marker: each for each in await _findings.all(tx, query)}


async def has_rejected(tx: Transaction, task: Task) -> bool:
    is_rejected = findings.c.outcome.in_((OUTCOME_THUMBS_DOWN, OUTCOME_RESOLVED))
    return await batches.exists(
        tx, findings, tx.in_tenant(findings, subject=task.subject, reviewer=task.reviewer), is_rejected
    )


async def add(tx: Transaction, new: Collection[PublishedFinding]) -> None:
    await tx.insert(findings, *map(to_row, new))


async def save(tx: Transaction, before: PublishedFinding, after: PublishedFinding) -> None:
    stored = to_row(before)
    if changes := {name: value for name, value in to_row(after).items() if value != stored[name]}:
        await _findings.update(tx, before, **changes)


async def change_marker(tx: Transaction, finding: PublishedFinding, marker: str) -> None:
    key = {"subject": finding.subject, "marker": finding.marker}
    await add(tx, [replace(finding, marker=marker)])
    await tx.execute(finding_reports.update().where(tx.in_tenant(finding_reports, **key)).values(marker=marker))
    await tx.execute(findings.delete().where(tx.in_tenant(findings, **key)))


async def add_reports(tx: Transaction, publication: Publication, markers: Mapping[str, str]) -> None:
    """Records which published finding each key of an assessment stands for."""
    shared = {name: getattr(publication, name) for name in ("publication_id", "run_id", "owner", "subject")}
    rows = [{**shared, "tenant_id": tx.tenant, "finding_key": key, "marker": each} for key, each in markers.items()]
    if rows:
        await tx.execute(insert(finding_reports).on_conflict_do_nothing(), rows)


async def reports_of(tx: Transaction, subject: str, markers: Collection[str]) -> Sequence[Row]:
    """Returns the reports of these findings that a run made. A verdict that is carried over has no run."""
    these = tx.in_tenant(finding_reports, subject=subject) & is_one_of(finding_reports.c.marker, markers)
    return await tx.all(finding_reports.select().where(these, finding_reports.c.run_id != "")) if markers else []


async def of_publication(tx: Transaction, publication: Publication) -> dict[str, PublishedFinding]:
    """Returns the published finding that each key of an assessment stands for."""
    query = sa.select(finding_reports.c.finding_key, findings).join_from(finding_reports, findings)
    these = tx.in_tenant(finding_reports, publication_id=publication.publication_id)
    rows = await tx.all(query.where(these, findings.c.subject == publication.subject))
    return {row.finding_key: from_row(PublishedFinding, row) for row in rows}


async def count(tx: Transaction, request: SummarizeFindingsRequest, columns: Sequence[str]) -> Sequence[Row]:
    """Counts the findings that the caller may see, for each combination of these columns' values."""
    equal = {name: value for name in ("reviewer", "category", "model", "owner") if (value := getattr(request, name))}
    grouped = [findings.c[name] for name in columns]
    query = sa.select(*grouped, sa.func.count().label("findings")).group_by(*grouped)
    return await tx.all(
        query.where(tx.visible(findings, **equal), *Period.of(request).conditions(findings.c.create_time))
    )


async def rename_repository(tx: Transaction, connection_id: str, repository_id: int, name: str) -> None:
    # `0` is the character after `/`.
    prefix, subject = f"{connection_id}/{repository_id}", findings.c.subject
    these = tx.in_tenant(findings, connection_id=connection_id, repository_id=repository_id)
    await tx.execute(
        findings.update().where(these, subject > f"{prefix}/", subject < f"{prefix}0").values(repository=name)
    )


async def delete_of_runs(tx: Transaction, run_ids: Collection[str]) -> None:
    """Deletes these runs' reports, their findings that no other run has reported, and any watch left without one."""
    report = finding_reports.c
    of_runs = tx.in_tenant(finding_reports) & is_one_of(report.run_id, run_ids)
    subjects = (await tx.execute(sa.select(report.subject).where(of_runs).distinct())).scalars().all()
    for subject in sorted(subjects):
        await find_watch(tx, subject, lock=True)
    if subjects:
        await tx.execute(finding_reports.delete().where(of_runs))
        same = tx.in_tenant(finding_reports, subject=findings.c.subject, marker=findings.c.marker)
        is_reported = sa.exists().where(same, report.run_id != "")
        await tx.execute(
            findings.delete().where(tx.in_tenant(findings), is_one_of(findings.c.subject, subjects), ~is_reported)
        )
        has_findings = sa.exists().where(tx.in_tenant(findings, subject=watches.c.subject))
        await tx.execute(
            watches.delete().where(tx.in_tenant(watches), is_one_of(watches.c.subject, subjects), ~has_findings)
        )

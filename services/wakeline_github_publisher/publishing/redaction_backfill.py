"""Removes secrets from the publications that an older release stored. A migration schedules this work."""

import asyncio
from dataclasses import replace

from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher import work_kinds
from wakeline_github_publisher.entities.approval import Approval, approval_id
from wakeline_github_publisher.entities.publication import Publication
from wakeline_github_publisher.entities.task import Tool
from wakeline_github_publisher.publishing import assessment_rules
from wakeline_github_publisher.publishing.redaction import redacted_request
from wakeline_github_publisher.store.queries import approvals, publications, tasks

# An assessment may take 3 MiB.
_BATCH_SIZE = 10


async def redact_stored(lease: Lease) -> None:
    """Redacts one batch of publications and schedules the next. The lease's subject is `PASS:LAST_PUBLICATION_ID`."""
    name, _, last_id = lease.subject.partition(":")
    async with lease.transaction() as tx:
        batch = await publications.tool_calls_after(tx, last_id, _BATCH_SIZE)
    for stored in batch:
        redacted = await asyncio.to_thread(_redacted, stored)
        if (redacted.request, redacted.excerpts) != (stored.request, stored.excerpts):
            await _replace(lease, stored, redacted)
    if batch:
        async with lease.transaction() as tx:
            tx.schedule(work_kinds.REDACTION, f"{name}:{batch[-1].publication_id}")


def _redacted(stored: Publication) -> Publication:
    arguments = redacted_request(stored.request).SerializeToString()
    return replace(stored, arguments=arguments, excerpts=assessment_rules.redacted_excerpts(stored.excerpts))


async def _replace(lease: Lease, stored: Publication, redacted: Publication) -> None:
    async with lease.transaction() as tx:
        # An erasure and an operator's decision take the same lock.
        task = replace(await tasks.get(tx, task_id=stored.task_id, lock=True), run_id=stored.run_id)
        if not await publications.find(tx, publication_id=stored.publication_id):
            return
        await publications.update(tx, stored, arguments=redacted.arguments, excerpts=redacted.excerpts)
        # An approval's id derives from its arguments, so the decision moves to the redacted ones.
        tool = Tool(stored.tool)
        if approval := await approvals.find(tx, approval_id=approval_id(task, tool, stored.request)):
            moved = Approval.of(task, tool, redacted.request, tx.now)
            await approvals.update(tx, approval, approval_id=moved.approval_id, arguments=moved.arguments)
            detail = stored.detail.replace(approval.approval_id, moved.approval_id)
            await publications.update(tx, stored, detail=detail)

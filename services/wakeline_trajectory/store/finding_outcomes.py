"""Stores the publisher's latest word on each finding of a run, which may arrive late, twice, or before the run."""

from collections.abc import Collection, Sequence
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from wakeline.publisher.v1.events_pb2 import FindingOutcomeChanged
from wakeline_chassis.database.transaction import Row, Transaction
from wakeline_trajectory.store.tables import INDEX_OPT_IN, finding_outcomes, runs

# LIMIT forces one index lookup for each run. As a plain join, the query may be planned as a scan of the tenant.
_OF_RUNS = sa.text("""
    SELECT found.* FROM unnest(CAST(:runs AS text[])) AS given (run_id),
    LATERAL (SELECT * FROM finding_outcomes WHERE tenant_id = :tenant AND run_id = given.run_id LIMIT 1000) AS found
""")


async def save_if_later(tx: Transaction, event: FindingOutcomeChanged) -> bool:
    values = {"owner": event.owner, "outcome": event.outcome, "revision": event.revision, "update_time": tx.now}
    new = insert(finding_outcomes).values(
        tenant_id=tx.tenant, run_id=event.run_id, finding_key=event.finding_key, **values
    )
    upsert = new.on_conflict_do_update(
        index_elements=finding_outcomes.primary_key.columns,
        set_=values,
        where=finding_outcomes.c.revision < event.revision,
    )
    return bool((await tx.execute(upsert)).rowcount)


async def of_runs(tx: Transaction, run_ids: Collection[str]) -> Sequence[Row]:
    return (await tx.execute(_OF_RUNS, {"tenant": tx.tenant, "runs": list(run_ids)})).all() if run_ids else []


async def remove_orphans(tx: Transaction, before: datetime) -> None:
    """Deletes the outcomes older than `before` whose run never arrived or no longer exists."""
    has_run = sa.exists().where(tx.in_tenant(runs, run_id=finding_outcomes.c.run_id))
    old = tx.in_tenant(finding_outcomes) & (finding_outcomes.c.update_time < before)
    await tx.execute(finding_outcomes.delete().where(old, INDEX_OPT_IN, ~has_run))

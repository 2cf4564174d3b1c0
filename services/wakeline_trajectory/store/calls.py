"""Stores and queries the model calls of runs."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import sqlalchemy as sa

from wakeline._usage_tally import Tally
from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.keyset_pagination import fetch_page
from wakeline_chassis.database.transaction import Row, Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_trajectory.domain.distinct_model_calls import call_id_prefix
from wakeline_trajectory.domain.model_calls import CountedCall
from wakeline_trajectory.domain.pending_changes import Draft
from wakeline_trajectory.store import bulk
from wakeline_trajectory.store.tables import calls

_REPLACE = bulk.upsert_clause(calls)
# The size of a listed call: its stored message, plus an allowance for its summary.
_LISTED_BYTES = sa.func.octet_length(calls.c.call) + 320

# OFFSET 0 forces one index lookup for each key. As a plain join, the query may be planned as a scan of the tenant.
_BETWEEN = sa.text("""
    SELECT found.* FROM unnest(CAST(:runs AS text[]), CAST(:firsts AS text[]), CAST(:ends AS text[]))
        AS given (run_id, first_id, end_id), LATERAL (
        SELECT run_id, call_id, call, model, tally FROM calls
        WHERE tenant_id = :tenant AND run_id = given.run_id AND call_id >= given.first_id AND call_id < given.end_id
        OFFSET 0
    ) AS found
""").columns(calls.c.run_id, calls.c.call_id, calls.c.call, calls.c.model, calls.c.tally)


async def find(tx: Transaction, keys: Collection[tuple[str, str]]) -> dict[tuple[str, str], CountedCall]:
    """Returns the stored calls with these (run id, call id) keys."""
    return {(row.run_id, row.call_id): _call(row) for row in await bulk.find(tx, calls, keys)}


async def of_run(tx: Transaction, run_id: str) -> dict[str, CountedCall]:
    return {row.call_id: _call(row) for row in await tx.all(calls.select().where(tx.in_tenant(calls, run_id=run_id)))}


async def begun_in(tx: Transaction, periods: Mapping[str, tuple[int, int]]) -> defaultdict[str, dict[str, CountedCall]]:
    """Returns the calls that started in each run's period (first and last nanosecond), by run id and call id."""
    found = defaultdict[str, dict[str, CountedCall]](dict)
    if periods:
        firsts = [call_id_prefix(first) for first, _ in periods.values()]
        ends = [call_id_prefix(last + 1) for _, last in periods.values()]
        for row in await tx.execute(
            _BETWEEN, {"tenant": tx.tenant, "runs": list(periods), "firsts": firsts, "ends": ends}
        ):
            found[row.run_id][row.call_id] = _call(row)
    return found


async def save(tx: Transaction, drafts: Sequence[Draft]) -> None:
    changes = [(draft.run.run_id, call_id, new) for draft in drafts for call_id, new in draft.calls.items()]
    rows = [
        {
            "run_id": run_id,
            "call_id": call_id,
            "call": new.call.SerializeToString(),
            "model": new.model,
            "tally": bulk.as_json(new.tally),
        }
        for run_id, call_id, new in changes
        if new
    ]
    await bulk.insert(tx, calls, rows, _REPLACE)
    await bulk.delete(tx, calls, [(run_id, call_id) for run_id, call_id, new in changes if not new])


async def page(tx: Transaction, run_id: str, cursor: Cursor, call_ids: Collection[str]) -> Page[CountedCall]:
    query = calls.select().where(tx.in_tenant(calls, run_id=run_id))
    if call_ids:
        query = query.where(is_one_of(calls.c.call_id, call_ids))
    return (await fetch_page(tx, query, cursor, order=[calls.c.call_id], size=_LISTED_BYTES)).map(_call)


def _call(row: Row) -> CountedCall:
    return CountedCall(row.call, row.model, Tally(row.tally))

"""Stores every version of each session's state. Only `page` checks that the caller may see the session."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from wakeline.history.v1.service_pb2 import ListStateRequest
from wakeline.history.v1.state_pb2 import StateValue
from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.keyset_pagination import MAX_PAGE_BYTES, fetch_page
from wakeline_chassis.database.transaction import Query, Statement, Transaction
from wakeline_chassis.erasure import batches
from wakeline_chassis.paging import Cursor, Page
from wakeline_session_history.domain.segment_tree import Checkpoint
from wakeline_session_history.domain.session import Session
from wakeline_session_history.domain.state_rules import PlacedValue, StateAt
from wakeline_session_history.store.bulk import arrays
from wakeline_session_history.store.tables import sessions, state

# An upper bound on the bytes of a listed value's ids, key, position and protobuf framing.
FIXED_BYTES = 640

_CURRENT = 0
# Sorts after every key with a given prefix: the highest code point, repeated to the longest key's length.
_AFTER_EVERY_KEY = "\U0010ffff" * 64
_CONTENT = "revision, segment_id, position, key, base_checkpoint_id, value"

# These two run as one statement. Both see the table as it was before, so the first archives what the second replaces.
_ARCHIVE = Statement(
    f"""
    INSERT INTO state (tenant_id, session_id, archived_as, {_CONTENT})
    SELECT old.* FROM unnest(CAST(:v_session_id AS text[]), CAST(:v_key AS text[])) AS new (session_id, key), LATERAL (
        SELECT tenant_id, session_id, revision, {_CONTENT} FROM state
        WHERE tenant_id = :tenant AND session_id = new.session_id AND archived_as = 0 AND key = new.key LIMIT 1
    ) AS old
    """  # noqa: S608
)
_REPLACE = Statement(
    f"""
    INSERT INTO state (tenant_id, archived_as, session_id, {_CONTENT})
    SELECT CAST(:tenant AS text), 0, * FROM unnest(
        CAST(:v_session_id AS text[]), CAST(:v_revision AS bigint[]), CAST(:v_segment_id AS uuid[]),
        CAST(:v_position AS bigint[]), CAST(:v_key AS text[]), CAST(:v_base_checkpoint_id AS text[]),
        CAST(:v_value AS bytea[])
    )
    ON CONFLICT (tenant_id, session_id, archived_as, key) DO UPDATE SET
        revision = excluded.revision, segment_id = excluded.segment_id, position = excluded.position,
        base_checkpoint_id = excluded.base_checkpoint_id, value = excluded.value
    """  # noqa: S608
)
# The session's revision is read in the same snapshot as its state. Values past the budget are not loaded.
_LAST_VALUES = Query(
    f"""
    SELECT sessions.revision AS session_revision, last.* FROM sessions LEFT JOIN (
        SELECT session_id, segment_id, position, key, base_checkpoint_id, CASE WHEN
            sum(octet_length(value) + {FIXED_BYTES}) OVER (ORDER BY key DESC ROWS UNBOUNDED PRECEDING) <= :budget
        THEN value END AS value
        FROM state
        WHERE tenant_id = :tenant AND session_id = :session AND archived_as = 0 AND key BETWEEN :first AND :last
            AND value IS NOT NULL
        ORDER BY key DESC LIMIT :limit
    ) AS last ON true
    WHERE sessions.tenant_id = :tenant AND sessions.session_id = :session ORDER BY key DESC
    """  # noqa: S608
)
_ANY = Query("SELECT FROM state WHERE tenant_id = :tenant AND session_id = :session ORDER BY archived_as LIMIT 1")


class LastValues(NamedTuple):
    values: list[StateValue]
    has_more: bool
    session_revision: int


async def write(tx: Transaction, placed: Sequence[PlacedValue]) -> None:
    if placed:
        await tx.write(_ARCHIVE, _REPLACE, **arrays("v", [each._asdict() for each in placed]))


async def exists(tx: Transaction, session: Session) -> bool:
    return bool(await tx.fetch(_ANY, session=session.session_id))


async def written_by_revision(tx: Transaction, session: Session, revision: int) -> dict[str, bytes | None]:
    written = tx.in_tenant(state, session_id=session.session_id, revision=revision)
    query = sa.select(state.c.key, state.c.value).where(written, state.c.archived_as.in_([_CURRENT, revision]))
    return {row.key: row.value for row in await tx.all(query)}


async def last_values(tx: Transaction, session: Session, key_prefix: str, limit: int) -> LastValues:
    """Returns the current values of the last keys that have the prefix, the last first, as many as fit in a page."""
    keys = {"first": key_prefix, "last": key_prefix + _AFTER_EVERY_KEY}
    rows = await tx.fetch(_LAST_VALUES, session=session.session_id, **keys, limit=limit + 1, budget=MAX_PAGE_BYTES)
    values = [_message(dict(row.items())) for row in rows[:limit] if row["value"] is not None]
    has_more = sum(row["key"] is not None for row in rows) > len(values)
    return LastValues(values, has_more, rows[0]["session_revision"] if rows else 0)


async def page(tx: Transaction, request: ListStateRequest, cursor: Cursor, at: StateAt | None) -> Page[StateValue]:
    rows: Any = _versions_at(tx, at) if at else state
    live = sa.select(sessions.c.session_id).where(
        tx.visible(sessions), is_one_of(sessions.c.session_id, request.session_ids), sessions.c.delete_time.is_(None)
    )
    query = sa.select(rows).where(
        rows.c.tenant_id == tx.tenant,
        rows.c.session_id == sa.any_(sa.func.array(live.scalar_subquery())),
        rows.c.archived_as == _CURRENT,
        rows.c.key >= request.key_prefix,
        rows.c.key <= request.key_prefix + _AFTER_EVERY_KEY,
        rows.c.value.is_not(None),
    )
    if request.keys:
        query = query.where(is_one_of(rows.c.key, request.keys))
    if request.before_key:
        query = query.where(rows.c.key < request.before_key)
    order = [rows.c.session_id, rows.c.key]
    found = await fetch_page(tx, query, cursor, order=order, descending=request.descending, size=size_of(rows.c.value))
    return found.map(lambda row: _message(row._asdict()))


def size_of(value: sa.ColumnElement[bytes]) -> sa.ColumnElement[int]:
    """Returns what a value counts toward a page. One that is larger than a page gets a page to itself."""
    return sa.func.least(sa.func.octet_length(value) + FIXED_BYTES, MAX_PAGE_BYTES)


async def copy(tx: Transaction, source: StateAt, fork: Session) -> None:
    """Gives a fork every version of the state up to its checkpoint, so that it can be forked and rewound in turn."""
    versions = _versions_at(tx, source)
    columns: dict[str, Any] = {column.name: versions.c[column.name] for column in state.c}
    columns["session_id"] = sa.literal(fork.session_id)
    # A segment that has no entries is not on the fork's path, so its values move to the fork's own first segment.
    empty = [each.segment_id for each in source.ranges if each.first > each.last]
    columns["segment_id"] = sa.case((versions.c.segment_id.in_(empty), fork.segment_id), else_=versions.c.segment_id)
    await tx.execute(state.insert().from_select(list(columns), sa.select(*columns.values())))


async def restore(tx: Transaction, at: StateAt) -> None:
    """Makes the state at a checkpoint the current one. The other versions stay, so that this can be undone."""
    versions = _versions_at(tx, at)
    wanted = sa.select(versions.c.key, versions.c.revision).where(versions.c.archived_as == _CURRENT)
    current = sa.select(state.c.key, state.c.revision).where(
        tx.in_tenant(state, session_id=at.session_id, archived_as=_CURRENT)
    )
    # The sets are compared here, because a join that the planner misjudges would take quadratic time.
    kept, now = [{(row.key, row.revision) for row in await tx.all(query)} for query in (wanted, current)]
    moves = [(key, _CURRENT, revision) for key, revision in now - kept]
    moves += [(key, revision, _CURRENT) for key, revision in kept - now]
    if moves:
        this = tx.in_tenant(state, session_id=at.session_id, key=sa.bindparam("name"), archived_as=sa.bindparam("old"))
        move = state.update().where(this).values(archived_as=sa.bindparam("new"))
        await tx.execute(move, [{"name": key, "old": old, "new": new} for key, old, new in moves])


async def erase_batch(tx: Transaction, session_ids: Collection[str]) -> int:
    return await batches.delete(tx, state, is_one_of(state.c.session_id, session_ids))


def _versions_at(tx: Transaction, at: StateAt) -> sa.Subquery:
    """Selects the versions on the path to a checkpoint, with `archived_as` as it would be if that were the head."""
    segment_ids = sa.literal([each.segment_id for each in at.ranges], sa.ARRAY(sa.Uuid))
    lasts = sa.literal([each.last for each in at.ranges], sa.ARRAY(sa.BigInteger))
    last_on_path = sa.Grouping(lasts)[sa.func.array_position(segment_ids, state.c.segment_id)]
    rank = sa.func.row_number().over(
        partition_by=state.c.key, order_by=[state.c.position.desc(), state.c.revision.desc()]
    )
    archived_as = sa.case((rank == 1, _CURRENT), else_=state.c.revision).label("archived_as")
    others = [column for column in state.c if column is not state.c.archived_as]
    on_path = state.c.position <= sa.func.coalesce(last_on_path, 0)
    return sa.select(archived_as, *others).where(tx.in_tenant(state, session_id=at.session_id), on_path).subquery()


def _message(row: Mapping[str, Any]) -> StateValue:
    return StateValue(
        key=row["key"],
        value=row["value"],
        position=row["position"],
        checkpoint_id=row["base_checkpoint_id"] or str(Checkpoint(row["segment_id"], row["position"])),
        session_id=row["session_id"],
    )

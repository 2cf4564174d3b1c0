"""Stores and queries sessions and their labels. Only `find` returns a deleted session."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import asyncpg
import sqlalchemy as sa

from wakeline._replay_sessions import REPLAY_LABEL
from wakeline.history.v1.service_pb2 import SESSION_ORDER_LAST_ACTIVE, ListSessionsRequest
from wakeline.history.v1.session_pb2 import SessionSettings
from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.keyset_pagination import Period, fetch_page
from wakeline_chassis.database.optimistic_transaction import OptimisticTransaction
from wakeline_chassis.database.transaction import Query, Row, Statement, Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_chassis.search.words import fold
from wakeline_session_history.domain.errors import AliasExists, SessionNotFound
from wakeline_session_history.domain.head_summary import Head, OpenCall, Preview
from wakeline_session_history.domain.segment_tree import Checkpoint
from wakeline_session_history.domain.session import Session
from wakeline_session_history.store import retention_holds, session_activity
from wakeline_session_history.store.bulk import arrays, update_by_key
from wakeline_session_history.store.tables import aliases, labels, sessions

_PLAIN = [name for name in Session._fields if name in sessions.c]
_LIVE = sessions.c.delete_time.is_(None)
# An upper bound on the bytes of a listed session's ids, automatic name, times and protobuf framing.
_FIXED_BYTES = 1820

_COLUMNS = ", ".join(sessions.c.keys())
_BY_KEY = f"SELECT {_COLUMNS} FROM sessions WHERE tenant_id = :tenant AND session_id"  # noqa: S608
_ONE = Query(f"{_BY_KEY} = :id AND owner = coalesce(:member, owner)")
_LOCK_ONE = Statement(f"{_BY_KEY} = :id AND owner = coalesce(:member, owner) FOR NO KEY UPDATE")
_BY_ALIAS_OR_ID = Query(
    f"""
    {_BY_KEY} = coalesce(
        (SELECT session_id FROM aliases WHERE tenant_id = :tenant AND owner = :owner AND alias = :alias), :id
    )
    """  # noqa: S608
)
# Each id is looked up by itself, in the order given. Left to choose, the planner may read all of a tenant's sessions
# and keep that plan while they multiply.
_LOCK_MANY = Statement(
    f"""
    SELECT locked.* FROM unnest(CAST(:ids AS text[])) AS wanted (id),
        LATERAL ({_BY_KEY} = wanted.id FOR NO KEY UPDATE) AS locked
    """  # noqa: S608
)
# `xmin` changes with every update of a row. No id holds a line break, so one can separate a session's entry ids.
_READ_MANY = Query(
    f"""
    SELECT found.*, now(), EXISTS (
        SELECT FROM string_to_table(wanted.entry_ids, chr(10)) AS new (id), LATERAL (
            SELECT FROM entries WHERE tenant_id = :tenant AND tree_id = found.tree_id
                AND entry_id BETWEEN new.id AND new.id ORDER BY entry_id LIMIT 1
        ) AS used
    ) AS has_used_id
    FROM unnest(CAST(:ids AS text[]), CAST(:entry_ids AS text[])) AS wanted (id, entry_ids), LATERAL (
        SELECT {_COLUMNS}, xmin FROM sessions WHERE tenant_id = :tenant AND session_id = wanted.id LIMIT 1
    ) AS found
    """  # noqa: S608
)
_LOCK_IF_UNCHANGED = Statement(
    """
    SELECT count(*) = cardinality(CAST(:ids AS text[]))
    FROM unnest(CAST(:ids AS text[]), CAST(:versions AS xid[])) AS wanted (id, version), LATERAL (
        SELECT FROM sessions WHERE tenant_id = :tenant AND session_id = wanted.id AND xmin = wanted.version
        FOR NO KEY UPDATE
    ) AS locked
    """
)
# A list shows no open calls, and a session may have a megabyte of them.
_LISTED = sa.select(
    *(column for column in sessions.c if column is not sessions.c.open_calls),
    sa.literal_column("CAST('[]' AS jsonb)", sessions.c.open_calls.type).label("open_calls"),
)
_SAVE_TITLES = update_by_key(sessions, "s", "opening", "keywords")


async def find(tx: Transaction, session_id: str, *, lock: bool = False) -> Session | None:
    if lock and isinstance(tx, OptimisticTransaction):
        found = map(_from_record, await _read_as_if_locked(tx, {session_id: ()}))
        return next((session for session in found if tx.caller.sees(session.owner)), None)
    member = None if tx.caller.sees_whole_tenant else tx.caller.user
    rows = await tx.fetch(_LOCK_ONE if lock else _ONE, id=session_id, member=member)
    return _from_record(rows[0]) if rows else None


async def get(tx: Transaction, session_id: str, *, lock: bool = False) -> Session:
    session = await find(tx, session_id, lock=lock)
    if session is None or session.delete_time:
        raise SessionNotFound
    return session


async def get_by_alias_or_id(tx: Transaction, *, owner: str, alias: str, session_id: str) -> Session:
    """Returns the owner's session that has the alias, or else the one with the id. An empty owner means any."""
    for session in map(_from_record, await tx.fetch(_BY_ALIAS_OR_ID, owner=owner, alias=alias, id=session_id)):
        is_visible = tx.caller.sees(session.owner) and not session.delete_time
        if is_visible and owner in ("", session.owner) and (not alias or session.alias in ("", alias)):
            return session
    raise SessionNotFound


async def lock_all(tx: Transaction, session_ids: Collection[str]) -> dict[str, Session]:
    """Locks sessions, whoever owns them, and returns the live ones. Sorted order keeps replicas from deadlocking."""
    return _live(await tx.fetch(_LOCK_MANY, ids=sorted(session_ids)))


async def lock_for_append(tx: Transaction, entry_ids: Mapping[str, Iterable[str]]) -> tuple[dict[str, Session], bool]:
    """Like `lock_all`, given each session's new entry ids. Also says whether its tree may have used one already."""
    if isinstance(tx, OptimisticTransaction):
        rows = await _read_as_if_locked(tx, entry_ids)
        return _live(rows), any(row["has_used_id"] for row in rows)
    # A statement that waits for a lock does not see the entries that are committed meanwhile.
    return await lock_all(tx, entry_ids), True


async def _read_as_if_locked(tx: OptimisticTransaction, entry_ids: Mapping[str, Iterable[str]]) -> list[asyncpg.Record]:
    ids = sorted(entry_ids)
    if rows := await tx.fetch(_READ_MANY, ids=ids, entry_ids=["\n".join(entry_ids[each]) for each in ids]):
        ids, versions = [row["session_id"] for row in rows], [row["xmin"] for row in rows]
        tx.commit_only_if(_LOCK_IF_UNCHANGED, now=rows[0]["now"], ids=ids, versions=versions)
    return rows


def _live(rows: Iterable[asyncpg.Record]) -> dict[str, Session]:
    return {row["session_id"]: _from_record(row) for row in rows if row["delete_time"] is None}


async def insert_new(tx: Transaction, session: Session) -> bool:
    return await tx.insert_new(sessions, _row(session))


async def save(tx: Transaction, session: Session) -> None:
    await tx.execute(sessions.update().where(tx.in_tenant(sessions, session_id=session.session_id)), _row(session))


async def save_titles(tx: Transaction, changed: Collection[Session]) -> None:
    """Stores the opening and the keywords of sessions that the transaction has locked."""
    if changed:
        rows = [{"session_id": s.session_id, "opening": s.opening.encode(), "keywords": s.keywords} for s in changed]
        await tx.write(_SAVE_TITLES, **arrays("s", rows))


async def lack_keywords(tx: Transaction, *, after: str, limit: int) -> dict[str, bool]:
    """Returns the next sessions in order of id, each with whether it has no keywords yet."""
    query = sa.select(sessions.c.session_id, sessions.c.keywords == "").where(tx.in_tenant(sessions))
    rows = await tx.all(query.where(sessions.c.session_id > after).order_by(sessions.c.session_id).limit(limit))
    return {row[0]: row[1] for row in rows}


async def newest_first(tx: Transaction, request: ListSessionsRequest, cursor: Cursor) -> Page[Session]:
    """Lists sessions in the request's order, for display only: their heads are loaded without the open calls."""
    row = sessions.c
    wanted: sa.ColumnElement[bool] = tx.visible(sessions) & _LIVE
    if owner := request.owner or (tx.caller.user if request.owned_by_caller else ""):
        wanted &= row.owner == owner
    if request.source_session_id:
        # The second condition, spelt out, is what lets a prepared statement use the partial index.
        wanted &= sa.and_(row.source_session_id == request.source_session_id, sa.text("source_session_id <> ''"))
    if request.labels:
        wanted &= row.labels.contains(dict(request.labels))
    if not (REPLAY_LABEL in request.labels or request.id_prefix):
        wanted &= ~row.labels.has_key(REPLAY_LABEL)
    if request.query.strip():
        wanted &= _has_words(request.query)
    period, active = Period.of(request), Period.of(request, "active_")
    wanted = sa.and_(wanted, *period.conditions(row.create_time), *active.conditions(row.update_time))
    title = (row.name, row.opening, row.preview, row.alias)
    varying = (*title, row.name, row.alias, row.settings, row.preview, sa.cast(row.labels, sa.Text))
    size = sum(map(sa.func.octet_length, varying), sa.literal(_FIXED_BYTES))
    by_activity, is_narrow = request.order == SESSION_ORDER_LAST_ACTIVE, request.source_session_id or request.id_prefix
    # Sorting the few sessions that have a label or a word is quicker than looking through all in order of activity.
    if by_activity and not (is_narrow or request.labels or request.query):
        page = await session_activity.latest_first(tx, _LISTED, wanted, cursor, owner=owner, active=active, size=size)
    elif request.labels and not (is_narrow or by_activity):
        page = await labels.newest_first(
            tx, _LISTED, wanted, cursor, labels=request.labels, owner=owner, period=period, size=size
        )
    else:
        order = [row.update_time if by_activity else row.create_time, row.session_id]
        page = await fetch_page(tx, _LISTED.where(wanted), cursor, order=order, descending=True, size=size)
    return page.map(_from_row)


def _has_words(query: str) -> sa.ColumnElement[bool]:
    # Of the characters that LIKE treats specially, folded text has only the underscore.
    patterns = [f"%{word}%".replace("_", r"\_") for word in fold(query).split()]
    return sessions.c.keywords.like(sa.all_(sa.literal(patterns, sa.ARRAY(sa.Text)))) if patterns else sa.false()


async def listed_by_id(tx: Transaction, session_ids: Collection[str]) -> dict[str, Session]:
    """Returns those of the sessions that are live and visible, for display only: they lack their open calls."""
    rows = await tx.all(_LISTED.where(tx.visible(sessions), is_one_of(sessions.c.session_id, session_ids)))
    return {row.session_id: _from_row(row) for row in rows if row.delete_time is None}


async def revisions(tx: Transaction, session_ids: Collection[str]) -> dict[str, int]:
    wanted = tx.visible(sessions) & is_one_of(sessions.c.session_id, session_ids)
    rows = await tx.all(sa.select(sessions.c.session_id, sessions.c.revision).where(wanted))
    return {row.session_id: row.revision for row in rows}


async def lock_idle(tx: Transaction, *, since: datetime, limit: int) -> Sequence[Session]:
    """Locks and returns sessions that have not changed since `since`. It skips held ones, and those being changed."""
    idle = (sessions.c.create_time <= since) & (sessions.c.update_time <= since)
    query = sessions.select().where(tx.visible(sessions), _LIVE, idle, retention_holds.is_not_held(tx)).limit(limit)
    return [_from_row(row) for row in await tx.all(query.with_for_update(key_share=True, skip_locked=True))]


async def oldest_update(tx: Transaction) -> datetime | None:
    oldest = await tx.execute(sa.select(sa.func.min(sessions.c.update_time)).where(tx.visible(sessions), _LIVE))
    time: datetime | None = oldest.scalar_one()
    return time


def head_columns(head: Head) -> dict[str, Any]:
    return {
        "checkpoint_id": str(head.checkpoint),
        "entry_count": head.entry_count,
        "preview": head.preview.text,
        "preview_position": head.preview.position,
        "preview_truncated": head.preview.truncated,
        "summary_position": head.summary_position,
        "open_calls": head.open_calls,
    }


def _row(session: Session) -> dict[str, Any]:
    plain = {name: getattr(session, name) for name in (*_PLAIN, "keywords")}
    return {**plain, **head_columns(session.head), "source_checkpoint_id": str(session.source_checkpoint)}


def _from_row(row: Row) -> Session:
    return _from_values(row._asdict())


def _from_record(row: asyncpg.Record) -> Session:
    settings = SessionSettings.FromString(row["settings"])
    texts = {name: row[name].decode() for name in ("name", "preview", "opening")}
    return _from_values(dict(row.items(), **texts, settings=settings))


def _from_values(values: Mapping[str, Any]) -> Session:
    head = Head(
        Checkpoint.parse_or_start(values["checkpoint_id"]),
        values["entry_count"],
        Preview(values["preview_position"], values["preview"], values["preview_truncated"]),
        values["summary_position"],
        tuple(OpenCall(*call) for call in values["open_calls"]),
    )
    source = Checkpoint.parse_or_start(values["source_checkpoint_id"])
    return Session(**{name: values[name] for name in _PLAIN}, head=head, source_checkpoint=source)


async def add_labels(tx: Transaction, session: Session) -> None:
    place = {"session_id": session.session_id, "owner": session.owner, "create_time": session.create_time}
    await tx.insert(labels.table, *({**place, "key": key, "value": value} for key, value in session.labels.items()))


async def remove_labels(tx: Transaction, session: Session) -> None:
    if session.labels:
        await tx.execute(labels.table.delete().where(tx.in_tenant(labels.table, session_id=session.session_id)))


async def add_alias(tx: Transaction, session: Session) -> None:
    row = {"session_id": session.session_id, "owner": session.owner, "alias": session.alias}
    if session.alias and not await tx.insert_new(aliases, row):
        raise AliasExists


async def remove_alias(tx: Transaction, session: Session) -> None:
    if session.alias:
        await tx.execute(aliases.delete().where(tx.in_tenant(aliases, session_id=session.session_id)))

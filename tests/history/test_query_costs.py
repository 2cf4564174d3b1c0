"""The database cost of session history's RPCs, counted in statements and in the blocks that PostgreSQL reads."""

import asyncio
import tracemalloc
import uuid
from dataclasses import replace
from functools import partial

import pytest
import sqlalchemy as sa

from tests.support.entry_builders import assistant, call, user
from tests.support.postgres_proxy import wiretap
from tests.support.sql import sql
from wakeline.history.v1 import service_pb2 as pb
from wakeline.history.v1.state_pb2 import StateValue
from wakeline_chassis.database.database import Database
from wakeline_chassis.database.group_commit import GroupCommit
from wakeline_chassis.database.migrate import migrate
from wakeline_chassis.database.provision import provision
from wakeline_chassis.identity.caller import Caller, Role
from wakeline_chassis.paging import Cursor
from wakeline_chassis.services import SESSION_HISTORY
from wakeline_session_history.domain.append_rules import validate
from wakeline_session_history.store import sessions
from wakeline_session_history.usecases import create_and_fork, read, update_and_rewind
from wakeline_session_history.usecases.append import Append, append_all

BLOCKS = """
    SELECT coalesce(sum(pg_stat_get_xact_blocks_fetched(oid)), 0) FROM pg_class
    WHERE relnamespace = 'session_history'::regnamespace AND relname LIKE :like
"""
# Inserts entries before a session's own, as if they had been appended. It takes a second, and appending takes 30.
LENGTHEN = """
    WITH s AS (
        UPDATE session_history.sessions SET checkpoint_id = replace(segment_id::text, '-', '') || '.' || $3::int
        WHERE tenant_id = $1 AND session_id = $2 RETURNING *
    )
    INSERT INTO session_history.entries
    SELECT tenant_id, segment_id, n, n, 0, 0, '{}', tree_id, 2, n, '', '' FROM s, generate_series(1, $3::int) AS n
"""
MULTIPLY = """
    INSERT INTO {table}
    SELECT copy.* FROM {table} AS one, generate_series(1, 999) AS n,
        jsonb_populate_record(one, jsonb_build_object('session_id', 'copy-' || n)) AS copy
    WHERE one.tenant_id = $1 AND one.session_id = 'common'
"""


def appending(caller, session_id, *entries, expected=None):
    return Append(caller, session_id, validate(entries), expected, "")


async def test_a_session_of_100_000_entries_costs_what_one_of_100_does(database, author, history, admin_url):
    async def blocks(action, like="%"):
        async with database.transaction(author) as tx:
            before = (await tx.execute(sa.text(BLOCKS), {"like": like})).scalar_one()
            await action(tx)
            return (await tx.execute(sa.text(BLOCKS), {"like": like})).scalar_one() - before

    async def costs(name):
        middle = history.entries(name, newest_first=True, limit=30)[-1]
        fork = pb.ForkSessionRequest(
            session_id=f"{name}-fork", source_session_id=name, checkpoint_id=middle.checkpoint_id
        )
        page = pb.ListEntriesRequest(session_id=fork.session_id, page_size=20, newest_first=True)
        rewind = pb.RewindSessionRequest(session_id=name, request_id="r", position=middle.position)
        return [
            await blocks(partial(create_and_fork.fork, request=fork)),
            await blocks(partial(append_all, group=[appending(author, fork.session_id, user("x"))], emit_events=False)),
            await blocks(partial(read.list_entries, request=page)),
            await blocks(partial(update_and_rewind.rewind, request=rewind)),
        ]

    measured = {}
    for name, size in (("short", 100), ("long", 100_000)):
        # The planner's statistics never know of a session that has only just grown.
        sql(admin_url, "ANALYZE session_history.entries")
        history.create(name)
        sql(admin_url, LENGTHEN, author.tenant, name, size - 50)
        history.append(user("Go"), *(assistant("x") for _ in range(49)), to=name)
        assert history.get(name).head_position == size
        measured[name] = await costs(name)
    # The entries' indexes may have grown by a level or two. Reading the transcript would take thousands of blocks.
    assert all(0 < long <= short + 25 for short, long in zip(*measured.values(), strict=True)), measured

    listing = pb.ListSessionsRequest()
    lists = partial(sessions.newest_first, request=listing, cursor=Cursor(listing, author.tenant))
    await blocks(lists)
    assert await blocks(lists, "entries%") == await blocks(lists, "chunks%") == 0


async def test_a_list_does_not_load_open_calls(database, author, history):
    async def peak_bytes():
        listing = pb.ListSessionsRequest()
        async with database.transaction(author) as tx:
            tracemalloc.start()
            try:
                page = await sessions.newest_first(tx, listing, Cursor(listing, author.tenant))
                assert [each.session_id for each in page.items] == ["s"]
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    without = await peak_bytes()
    long = "x" * 256
    history.append(*(call(long, name=long, turn_id=long, input_id=long) for _ in range(1000)))
    assert await peak_bytes() < without + 500_000


async def test_waiting_appends_share_a_commit_and_a_refusal_stays_with_its_own(database, author, history, admin_url):
    commits = GroupCommit(database, partial(append_all, emit_events=False))
    colleague = Caller(author.tenant, Role.MEMBER, "colleague")
    group = [
        appending(author, "s", user("a", entry_id="a"), expected=0),
        appending(author, "s", user("stale"), expected=0),
        appending(author, "s", user("a", entry_id="a"), expected=0),
        appending(author, "s", user("clash", entry_id="a")),
        appending(author, "missing", user("lost")),
        appending(colleague, "s", user("intruder")),
        appending(author, "s", user("b"), expected=1),
    ]
    outcomes = await asyncio.gather(
        *(commits.submit(author.tenant, each, size=1) for each in group), return_exceptions=True
    )
    assert [getattr(each, "reason", None) or each.position for each in outcomes] == [
        *(1, "HEAD_MOVED", 1, "ENTRY_EXISTS", "SESSION_NOT_FOUND", "SESSION_NOT_FOUND", 2)
    ]
    assert history.texts() == ["a", "b"]
    transactions = "SELECT DISTINCT xmin::text FROM session_history.entries WHERE tenant_id = $1"
    assert len(sql(admin_url, transactions, author.tenant)) == 1


async def test_a_write_that_breaks_the_transaction_or_hangs_up_does_not_fail_its_neighbours(database):
    began, may_end = asyncio.Event(), asyncio.Event()

    async def divide(tx, divisors):
        began.set()
        await may_end.wait()
        return [(await tx.execute(sa.text(f"SELECT 12 / {divisor}"))).scalar_one() for divisor in divisors]

    commits, tenant = GroupCommit(database, divide), uuid.uuid4().hex
    first, *others = [asyncio.create_task(commits.submit(tenant, divisor, size=1)) for divisor in (1, 2, 0, 3)]
    await began.wait()
    first.cancel()
    may_end.set()
    six, failure, four = await asyncio.gather(*others, return_exceptions=True)
    assert (six, four) == (6, 4)
    assert isinstance(failure, sa.exc.DBAPIError)


async def test_a_list_by_label_reads_only_the_sessions_that_have_the_rarest(database, author, history, admin_url):
    history.create("rare", labels={"app": "support", "team": "billing"})
    history.create("common", labels={"app": "support"})
    for table in ("sessions", "labels"):
        sql(admin_url, MULTIPLY.format(table=f"session_history.{table}"), author.tenant)
    for labels, first in (({"app": "support"}, "copy-999"), ({"app": "support", "team": "billing"}, "rare")):
        listing = pb.ListSessionsRequest(labels=labels, page_size=1)
        async with database.transaction(author) as tx:
            before = (await tx.execute(sa.text(BLOCKS), {"like": "sessions%"})).scalar_one()
            page = await sessions.newest_first(tx, listing, Cursor(listing, author.tenant))
            assert (await tx.execute(sa.text(BLOCKS), {"like": "sessions%"})).scalar_one() - before < 25
        assert [each.session_id for each in page.items] == [first]


async def test_an_append_takes_two_exchanges_and_a_fork_four(platform, author, history):
    urls = platform.database_urls("session-history")
    history.create("source")
    history.append(user("a"), to="source")
    appending_all = partial(append_all, emit_events=True)

    async def exchanges(work, *arguments):
        before = tap.exchanges()
        await database.run_optimistically(author, work, *arguments)
        return tap.exchanges() - before

    async with wiretap(urls.server) as tap:
        database = Database(tap.url, urls.worker, connections=2)
        try:
            # The first round connects, and looks up the statements' types.
            for name in ("first", "second"):
                append = replace(
                    appending(author, "s", user("a", run_id="run")), state=[StateValue(key="k", value=b"")]
                )
                counts = [await exchanges(appending_all, [append])]
                fork = pb.ForkSessionRequest(session_id=name, source_session_id="source")
                counts += [await exchanges(create_and_fork.fork, fork), await exchanges(sessions.get, "s")]
        finally:
            await database.close()
    assert counts == [2, 4, 1]


@pytest.mark.parametrize("meanwhile", ["append", "rewind", "delete"])
async def test_an_append_follows_a_change_between_its_read_and_its_write(database, author, history, meanwhile):
    history.append(user("first"))
    changes = [
        {
            "append": partial(history.append, user("theirs")),
            "rewind": partial(history.rewind, position=0),
            "delete": history.delete,
        }[meanwhile]
    ]

    async def overtaken(tx):
        outcomes = await append_all(tx, [appending(author, "s", user("ours"))], emit_events=False)
        while changes:
            changes.pop()()
        return outcomes

    (outcome,) = await database.run_optimistically(author, overtaken)
    if meanwhile == "delete":
        assert outcome.reason == "SESSION_NOT_FOUND"
    else:
        assert history.texts() == {"append": ["first", "theirs", "ours"], "rewind": ["ours"]}[meanwhile]


async def test_an_append_costs_the_same_after_its_plans_were_made_for_few_sessions(servers):
    admin_url = servers.create_database(f"plans_{uuid.uuid4().hex[:8]}")
    urls = await provision(admin_url, SESSION_HISTORY.schema, lambda kind: kind)
    await migrate(urls.owner, SESSION_HISTORY)
    sql(admin_url, "ALTER TABLE session_history.sessions SET (autovacuum_enabled = false)")
    database, caller = Database(urls.server, urls.worker, connections=1), Caller("new", Role.MEMBER, "author")

    async def rows_read(tx):
        counted = sa.text("SELECT pg_stat_get_xact_tuples_returned('sessions_pkey'::regclass)")
        before = (await tx.execute(counted)).scalar_one()
        await append_all(tx, [appending(caller, "common", user("a"))], emit_events=False)
        return (await tx.execute(counted)).scalar_one() - before

    try:
        await database.run(caller, create_and_fork.create, pb.CreateSessionRequest(session_id="common"))
        await database.run(caller, rows_read)
        sql(admin_url, MULTIPLY.format(table="session_history.sessions"), caller.tenant)
        assert 0 < await database.run(caller, rows_read) < 10
    finally:
        await database.close()

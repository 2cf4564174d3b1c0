"""Listing sessions by their last activity, finding them by name or id, and their titles."""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from tests.history.test_query_costs import BLOCKS
from tests.support.cli_runner import Shell
from tests.support.entry_builders import History, assistant, user
from tests.support.sql import sql
from wakeline.history.v1.service_pb2 import ListSessionsRequest
from wakeline_chassis.paging import Cursor
from wakeline_session_history.store import sessions

ACTIVE = {"order": "SESSION_ORDER_LAST_ACTIVE"}
AGE = """
    UPDATE session_history.sessions SET create_time = create_time - $3::interval, update_time = update_time - $3
    WHERE tenant_id = $1 AND session_id = $2
"""
OLDER_COPIES = """
    INSERT INTO session_history.sessions
    SELECT copy.* FROM session_history.sessions AS one, generate_series(1, 3000) AS n, jsonb_populate_record(
        one, jsonb_build_object('session_id', 'copy-' || n, 'update_time', update_time - n * interval '1 minute')
    ) AS copy
    WHERE one.tenant_id = $1 AND one.session_id = 's'
"""


def test_sessions_are_listed_and_filtered_by_their_last_activity(tenant, history, admin_url):
    History(tenant.member("colleague")).create("theirs")
    for name, days in (("revived", 30), ("idle", 10), ("deleted", 5), ("recent", 0), ("latest", 0)):
        history.create(name, labels={"team": "a"})
        sql(admin_url, AGE, tenant.name, name, timedelta(days=days))
    history.delete("deleted")
    for name in ("latest", "revived", "recent", "latest"):
        history.append(user("Hello"), to=name)
    expected, week_ago = ["latest", "recent", "revived", "s", "idle"], datetime.now(UTC) - timedelta(days=7)
    assert history.listed(**ACTIVE) == history.listed(**ACTIVE, page_size=1) == expected
    assert history.listed(**ACTIVE, labels={"team": "a"}, page_size=2) == ["latest", "recent", "revived", "idle"]
    assert history.listed(**ACTIVE, active_start_time=week_ago) == expected[:-1]
    assert history.listed(**ACTIVE, active_end_time=week_ago) == history.listed(active_end_time=week_ago) == ["idle"]
    assert history.listed(**ACTIVE, active_start_time=history.get("latest").update_time) == ["latest"]
    assert history.listed(**ACTIVE, end_time=week_ago) == ["revived", "idle"]
    assert history.listed(**ACTIVE, owner="colleague") == []
    assert History(tenant.operator).listed(**ACTIVE, owner="colleague") == ["theirs"]
    listed = Shell.of(tenant, "author", "member").json("sessions list --active-since 7d")["sessions"]
    assert [each["session_id"] for each in listed] == expected[:-1]


async def test_a_page_by_activity_reads_only_its_own_sessions(database, author, history, admin_url):
    sql(admin_url, OLDER_COPIES, author.tenant)
    request = ListSessionsRequest(**ACTIVE, page_size=400)
    request.page_token, request.page_size = history.stub.ListSessions(request).next_page_token, 10
    async with database.transaction(author) as tx:
        before = (await tx.execute(sa.text(BLOCKS), {"like": "%"})).scalar_one()
        page = await sessions.newest_first(tx, request, Cursor(request, author.tenant))
        blocks = (await tx.execute(sa.text(BLOCKS), {"like": "%"})).scalar_one() - before
    assert (page.items[0].session_id, len(page.items)) == ("copy-400", 10)
    assert blocks < 500


def test_a_session_is_found_by_part_of_its_name_id_or_first_message(tenant, history):
    History(tenant.member("colleague")).create("theirs", name="Crème brûlée")
    history.create("ticket-T-1042", name="Crème brûlée\0 退款")
    history.create("aliased", alias="support_17")
    history.append(user("Plan a trip to Oslo"))
    for query in ("creme", "BRÛL crè", "t-104", "ticket-T-1042", "退款"):
        assert history.listed(query=query) == history.listed(**ACTIVE, query=query) == ["ticket-T-1042"], query
    assert (history.listed(query="oslo"), history.listed(query="support_17")) == (["s"], ["aliased"])
    assert history.listed(query="creme oslo") == history.listed(query="%") == []
    history.update("name", session_id="ticket-T-1042", name="Renamed")
    assert (history.listed(query="creme"), history.listed(query="renamed")) == ([], ["ticket-T-1042"])
    assert "Renamed" in Shell.of(tenant)("sessions list --find 1042")


def test_an_unnamed_session_keeps_its_first_message_as_its_title(history):
    history.append(assistant("Welcome"), user("Plan a\n trip to Oslo"), user("yes"))
    history.append(user("thanks"))
    assert (history.get().title, history.get().automatic_name) == ("Plan a trip to Oslo", "thanks")
    history.fork("fork", checkpoint_id=history.entries()[1].checkpoint_id)
    assert history.get("fork").title == "Plan a trip to Oslo"
    for text in ("Bergen instead", "ok"):
        history.append(user(text), to="fork")
    assert history.get("fork").title == "Bergen instead"
    assert history.update("name", name="Holiday").title == "Holiday"

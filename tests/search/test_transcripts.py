"""Searching session history: filters, paging, forks, rewinds, deletion, and turning search off."""

import json
from datetime import UTC, datetime, timedelta
from itertools import islice

import asyncpg
import pytest
from prometheus_client import REGISTRY

import wakeline
from tests.support.cli_runner import Shell
from tests.support.entry_builders import History, assistant, call, result, user
from tests.support.sql import sql
from tests.support.waiting import eventually
from tests.trajectory.run_builders import step
from wakeline.search.v1.service_pb2 import SearchRequest
from wakeline_chassis.database.database import Database
from wakeline_chassis.search.indexer import measure_lag
from wakeline_chassis.search.servicer import MAX_TEXTS_PER_PAGE
from wakeline_chassis.services import SESSION_HISTORY

TUESDAY = datetime(2026, 3, 3, 12, tzinfo=UTC)


def places(results):
    return [(each.session_id, each.position) for each in results]


def test_an_entry_is_found_with_its_place_and_a_snippet(history, find):
    arguments = json.dumps({"ticket": "T-1042", "note": "déjà vu\n退款"})
    history.append(user("Where is my parcel?"), call("c", arguments, name="refund_order"), result("c", "Done"))
    history.append(said := assistant("You get a Full Refund for T-1042."))
    (found,) = find('"full refund"')
    assert (found.session_id, found.entry_id, found.position, found.rewound) == ("s", said.entry_id, 4, False)
    assert (found.owner, found.description, found.title) == ("author", "assistant", "Where is my parcel?")
    assert [found.snippet[each.start : each.end] for each in found.highlights] == ["Full Refund"]
    assert places(find("t-1042")) == [("s", 4), ("s", 2)]
    assert [places(find(query)) for query in ("refund_order", "deja", "退款")] == [[("s", 2)]] * 3
    assert find('"refund full"') == find("parcel refund") == []


def test_results_are_filtered_by_owner_and_time_and_come_latest_first(tenant, history, find):
    other = History(tenant.member("colleague"))
    other.create("theirs")
    other.append(user("invoice", create_time=TUESDAY + timedelta(hours=1)), to="theirs")
    history.append(*(user("invoice", create_time=TUESDAY + timedelta(days=days)) for days in (1, -1, 0)))
    assert len(find("invoice", tenant.operator)) == 4
    assert places(find("invoice")) == [("s", 1), ("s", 3), ("s", 2)]
    assert places(find("invoice", tenant.operator, owner="colleague")) == [("theirs", 1)]
    assert find("invoice", owner="colleague") == find("invoice", agent="any") == []
    assert places(find("invoice", tenant.operator, since=TUESDAY, until=TUESDAY + timedelta(hours=1))) == [("s", 3)]


def test_a_members_pages_are_the_same_whatever_others_have_stored(tenant, history, index):
    def pages(query):
        index.settle()
        stub = history.client.search_service("session-history")
        first = stub.Search(SearchRequest(query=query, page_size=1))
        return first, stub.Search(SearchRequest(query=query, page_size=1, page_token=first.next_page_token))

    history.append(user("one salary"), user("two salary"))
    before = pages("salary"), pages("merger"), pages('"salary merger"')
    other = History(tenant.member("colleague"))
    other.create("theirs")
    for _ in range(3):
        other.append(*(user("merger salary") for _ in range(1000)), to="theirs")
    assert (pages("salary"), pages("merger"), pages('"salary merger"')) == before


def test_a_page_does_a_bounded_amount_of_work_and_paging_misses_nothing(history, find):
    history.append(user("the red fox"))
    for _ in range(5):
        history.append(*(user("fox in red") for _ in range(1000)))
    assert places(find('"red fox"')) == [("s", 1)]
    page = history.client.search_service("session-history").Search(SearchRequest(query='"red fox"'))
    assert (MAX_TEXTS_PER_PAGE < 5000, list(page.results), bool(page.next_page_token)) == (True, [], True)
    assert [each.position for each in islice(history.client.search("fox"), 1000)] == list(range(5001, 4001, -1))


def test_paging_goes_on_after_its_last_result_is_deleted(history, index):
    for number in range(3):
        history.create(str(number))
        history.append(user("ledger"), to=str(number))
    index.settle()
    stub = history.client.search_service("session-history")
    token = stub.Search(SearchRequest(query="ledger", page_size=2)).next_page_token
    history.delete("1")
    eventually(lambda: len(index.settle().rows("documents")) == 2)
    assert places(stub.Search(SearchRequest(query="ledger", page_token=token)).results) == [("0", 1)]


def test_content_that_is_stored_apart_is_searched_to_its_end(history, find):
    # The identifier lies across the boundary between two chunks.
    history.append(result("c", "x " * (2**17 - 2) + "ZX-99887 " + "y " * 500_000 + "finale"))
    (found,) = find("ZX-99887 finale")
    assert "x ZX-99887 y" in found.snippet


def test_a_forks_shared_text_is_indexed_once_and_outlives_its_source(history, find, index):
    history.append(user("shared walnut"), assistant("private pecan"))
    history.fork("fork", checkpoint_id=history.entries()[0].checkpoint_id)
    history.fork("second", "fork")
    history.append(user("own walnut"), to="fork")
    assert places(find("walnut")) == [("fork", 2), ("s", 1)]
    assert len(index.rows("documents")) == 3

    history.delete("s")
    assert (places(find("shared")), list(history.client.search("pecan"))) == ([("fork", 1)], [])
    eventually(lambda: "pecan" not in index.terms())
    history.delete("fork")
    assert places(find("walnut")) == [("second", 1)]
    history.delete("second")
    eventually(index.is_empty)


def test_a_fork_by_another_user_finds_what_it_inherits_and_nothing_else(tenant, history, find, index):
    history.append(user("early almond"), assistant("late almond"))
    index.settle()
    operator, as_member = History(tenant.client(tenant.token("boss", "operator"))), tenant.member("boss")
    operator.fork("audit", checkpoint_id=history.entries()[0].checkpoint_id, owned_by_caller=True)
    operator.append(user("audited almond"), to="audit")
    assert places(find("almond", as_member)) == [("audit", 2), ("audit", 1)]
    assert places(find("almond")) == [("s", 2), ("s", 1)]
    assert find("almond", tenant.member("colleague")) == []

    history.delete("s")
    assert (find("almond"), places(find("almond", as_member))) == ([], [("audit", 2), ("audit", 1)])


def test_erasing_the_user_of_a_fork_takes_their_name_off_the_source(tenant, history, find, index, tmp_path):
    history.append(user("almond"))
    History(tenant.client(tenant.token("boss", "operator"))).fork("audit", owned_by_caller=True)
    assert "@o:boss" in index.terms()
    Shell.of(tenant)("erase user boss --yes --record", tmp_path / "erasures.jsonl")
    assert "boss" not in " ".join(index.rows("postings", "term") + index.rows("documents", "tags"))
    assert places(find("almond")) == [("s", 1)]


def test_rewound_text_is_found_and_marked_until_it_is_restored(history, find):
    history.append(user("kept cashew"), assistant("withdrawn cashew"))
    history.rewind(position=1)
    withdrawn, kept = find("cashew")
    assert (withdrawn.rewound, kept.rewound) == (True, False)
    assert history.texts(checkpoint_id=withdrawn.checkpoint_id)[-1] == "withdrawn cashew"
    history.rewind(checkpoint_id=withdrawn.checkpoint_id)
    assert [each.rewound for each in find("cashew")] == [False, False]


def test_retention_removes_the_index_too(tenant, history, runs_of, find, index):
    history.append(user("hazelnut"))
    runs_of("author").record({"steps": [step("a", "hazelnut")]})
    assert len(find("hazelnut")) == 2
    Shell.of(tenant)("tenants set --retention 1s")
    eventually(index.is_empty)


def test_search_can_be_turned_off_and_on_again(tenant, history, runs_of, find, index):
    shell = Shell.of(tenant)
    history.append(*(user(f"before {number}") for number in range(700)))
    runs_of("author").record({"steps": [step("a", "before")]})
    assert len(find("before")) == 701
    assert shell.json("tenants set --search off")["trajectory"]["search_disabled"]
    history.append(user("meanwhile"))
    eventually(index.is_empty)
    with pytest.raises(wakeline.FailedPrecondition, match="turned off"):
        find("before")

    shell("tenants set --search on --service trajectory")
    assert [each.run_id for each in find("before")] == ["r"]
    shell("tenants set --search on")
    assert (len(find("before")), places(find("meanwhile"))) == (701, [("s", 701)])
    assert "Nothing is searched in runtime" in shell.fails(2, "tenants set --search off --service runtime")


async def test_an_index_that_is_behind_says_so_to_callers_and_in_a_gauge(tenant, history, index):
    roles, search = tenant.platform.database_urls(SESSION_HISTORY), history.client.search_service("session-history")
    database, blocker = Database(roles.server, roles.worker, connections=2), await asyncpg.connect(index.url)

    async def report():
        async with database.across_tenants() as connection:
            await measure_lag(connection)
        is_late = REGISTRY.get_sample_value("wakeline_search_lag_seconds") > 3600
        return is_late, search.Search(SearchRequest(query="pecan")).indexing

    try:
        await blocker.execute(
            "SELECT pg_advisory_lock(hashtextextended('session_history search ' || $1, 0))", tenant.name
        )
        history.append(user("pecan"))
        assert await report() == (False, False)
        aged = "UPDATE session_history.search_queue SET create_time = now() - interval '2 hours' WHERE tenant_id = $1"
        await blocker.execute(aged, tenant.name)
        history.append(user("another pecan"))
        assert await report() == (True, True)
        await blocker.close()
        index.settle()
        assert await report() == (False, False)
    finally:
        await blocker.close()
        await database.close()


async def test_an_append_does_not_wait_for_the_index_and_a_crash_loses_nothing(tenant, history, find, index):
    blocker = await asyncpg.connect(index.url)
    try:
        await blocker.execute("BEGIN; LOCK TABLE session_history.search_postings")
        history.append(user("pistachio"))
        blocked = "SELECT FROM pg_locks WHERE relation = 'session_history.search_postings'::regclass AND NOT granted"
        eventually(lambda: sql(index.url, blocked))
        history.append(user("another pistachio"))
        tenant.platform.kill("session-history")
    finally:
        await blocker.close()
    tenant.platform.wait_until_healthy()
    assert places(find("pistachio")) == [("s", 2), ("s", 1)]

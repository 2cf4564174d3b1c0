"""Forks, rewinds, deletion and retention."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import wakeline
from tests.support.entry_builders import TRACE, History, assistant, call, entry, result, user
from tests.support.sql import sql
from tests.support.waiting import eventually
from wakeline.history.v1 import service_pb2 as pb
from wakeline.tenants.v1.service_pb2 import UpdateTenantSettingsRequest
from wakeline_session_history.domain.errors import SessionNotFound
from wakeline_session_history.usecases import read

LARGE = "." * 300_000


@pytest.fixture
def count(admin_url, tenant):
    def count(table):
        return sql(admin_url, f"SELECT count(*) FROM session_history.{table} WHERE tenant_id = $1", tenant.name)[0][0]

    return count


def test_a_fork_has_the_prefix_and_the_settings_and_copies_nothing(history, tenant, count):
    history.update("settings", settings={"workspace": "/w", "provider_profile": "p", "model": "m", "effort": "low"})
    history.append(user("Go" + LARGE, turn_id="t"), call("c"), result("c", "ok", TRACE), entry("continuation"))
    history.append(user("Later"))
    source, entries, chunks = history.get(), history.entries(), count("chunks")
    fork = History(tenant.operator).fork("f", checkpoint_id=entries[3].checkpoint_id, settings={"model": "other"})
    assert history.entries("f") == entries[:4]
    assert (fork.owner, fork.source_session_id, fork.source_checkpoint_id) == ("author", "s", entries[3].checkpoint_id)
    assert [value for _, value in fork.settings.ListFields()] == ["/w", "p", "other", "low"]
    assert (fork.preview.text, fork.preview.truncated, fork.preview.entry_count) == ("Go" + LARGE[:254], True, 3)
    assert (history.get(), history.entries(), history.get("f")) == (source, entries, fork)
    assert (count("entries"), count("chunks")) == (5, chunks)


def test_calls_that_are_open_at_the_checkpoint_are_not_executed(history):
    at = history.append(user("Go"), call("a", turn_id="t"), call("b"), call("c"), result("b", "done")).checkpoint_id
    history.append(result("a", "done"), result("c", "done"))
    fork = history.fork("f", checkpoint_id=at)
    added = history.entries("f", start_position=6)
    assert [(e.tool_call.call_id, e.tool_call.name, e.tool_call.failed, e.turn_id) for e in added] == [
        ("a", "lookup", True, "t"),
        ("c", "lookup", True, ""),
    ]
    assert history.texts("f")[5:] == ["not executed after branch checkpoint"] * 2
    assert fork.head_position == history.fork("g", "f").head_position == 7


def test_a_fork_can_be_repeated_after_its_source_has_moved_or_gone(history):
    history.append(user("a"))
    first = history.fork("f")
    history.append(user("b"))
    assert history.fork("f") == first
    with pytest.raises(wakeline.AlreadyExists):
        history.fork("f", name="Other")
    history.delete()
    assert history.fork("f") == first


def test_a_fork_reaches_nothing_that_its_source_or_its_siblings_went_on_to(history):
    history.append(user("shared", entry_id="shared"))
    history.fork("f")
    history.fork("sibling")
    for session_id in ("s", "sibling"):
        later = history.append(user(LARGE, entry_id="next"), to=session_id).checkpoint_id
        for attempt in (
            lambda later=later: history.entries("f", checkpoint_id=later),
            lambda later=later: history.fork("g", "f", checkpoint_id=later),
            lambda later=later: history.rewind("f", checkpoint_id=later),
            lambda later=later: next(
                history.stub.ReadContent(pb.ReadContentRequest(session_id="f", content_id=f"{later}.0"))
            ),
        ):
            with pytest.raises(wakeline.NotFound):
                attempt()
    assert history.append(user("its own", entry_id="next"), to="f").head_position == 2
    with pytest.raises(wakeline.AlreadyExists):
        history.append(user("shared", entry_id="shared"), to="f")


def test_forks_of_forks_go_deep_and_outlive_all_their_sources(history, count):
    names = ["s", *map(str, range(110))]
    for source, name in zip(names, names[1:], strict=False):  # noqa: RUF007
        history.append(user(source), to=source)
        history.fork(name, source)
        history.append(user("left behind"), to=source)
        history.delete(source)
    eventually(lambda: count("entries") == 110)
    assert history.texts(names[-1]) == names[:-1]
    assert [
        e.parts[0].text for page in history.pages(names[-1], page_size=7, newest_first=True) for e in page.entries
    ] == names[-2::-1]


def test_what_a_rewind_leaves_stays_readable_and_forkable(history):
    kept = history.append(user("a")).checkpoint_id
    left = history.append(assistant("b"), user("c")).checkpoint_id
    rewound = history.rewind(checkpoint_id=kept, request_id="r")
    assert (rewound.head_position, rewound.preview.text, rewound.preview.entry_count) == (1, "a", 1)
    history.append(assistant("d"))
    assert history.rewind(checkpoint_id=kept, request_id="r") == rewound
    history.fork("f", checkpoint_id=left)
    assert history.texts() == ["a", "d"]
    assert history.texts(checkpoint_id=left) == history.texts("f") == ["a", "b", "c"]
    for stale in ({"etag": rewound.etag}, {"expected_checkpoint_id": kept}):
        with pytest.raises(wakeline.Aborted):
            history.rewind(position=0, **stale)
    with pytest.raises(wakeline.NotFound):
        history.rewind(position=3)
    assert history.rewind(checkpoint_id=left).preview.text == "c"


def test_rewinding_a_fork_or_its_source_leaves_the_other_alone(history):
    history.append(user("a"), user("b"), user("c"))
    history.fork("f")
    history.rewind("f", position=1)
    history.append(user("x"), to="f")
    assert (history.texts(), history.texts("f")) == (["a", "b", "c"], ["a", "x"])
    history.rewind(position=0)
    history.append(user("y"))
    assert (history.texts(), history.texts("f")) == (["y"], ["a", "x"])


def test_deletion_honours_the_etag_hides_at_once_and_retires_the_id(history):
    stale = history.get().etag
    history.append(user("a"))
    with pytest.raises(wakeline.Aborted):
        history.delete(etag=stale)
    etag = history.get().etag
    history.delete(etag=etag)
    history.delete(etag=etag)
    assert history.listed() == []
    for attempt in (history.get, history.entries, lambda: history.append(user("b")), lambda: history.fork("f")):
        with pytest.raises(wakeline.NotFound):
            attempt()
    with pytest.raises(wakeline.AlreadyExists):
        history.create("s")


def test_deleting_a_fork_erases_its_own_content_and_then_its_source_all(history, stored, count):
    history.update(
        "name", "labels", "settings", name="mark-n", labels={"k": "mark-l"}, settings={"workspace": "mark-w"}
    )
    history.append(user("mark-shared" + LARGE), call("mark-call"))
    history.fork("f")
    history.append(user("mark-fork"), user("mark-fork" + LARGE), to="f")
    history.rewind("f", position=1)
    assert stored("mark-fork")
    history.delete("f")
    eventually(lambda: not stored("mark-fork"))
    assert all(map(stored, ["mark-shared", "mark-call", "mark-n", "mark-l", "mark-w"]))
    history.delete()
    eventually(lambda: not stored("mark-") and not count("segments"))
    assert count("entries") == count("chunks") == count("requests") == 0


def test_a_fork_outlives_its_source_whole_and_keeps_nothing_more(history, stored):
    history.append(user(LARGE), call("c"), result("c", "ok", TRACE), entry("continuation"))
    history.fork("f")
    whole = history.entries("f")
    history.append(user("mark-later"), user("mark-later" + LARGE))
    history.delete()
    eventually(lambda: not stored("mark-later"))
    assert history.entries("f") == whole


def test_a_fork_that_races_a_deletion_is_whole_or_refused(history, replica, count):
    forks = {}
    with ThreadPoolExecutor(6) as threads:
        for source in map(str, range(12)):
            history.create(source)
            history.append(user(source), user(LARGE), to=source)
            tries = {f"{source}.{n}": threads.submit(history.fork, f"{source}.{n}", source) for n in range(4)}
            threads.submit(replica.delete, source).result()
            for name, attempt in tries.items():
                assert attempt.exception() is None or isinstance(attempt.exception(), wakeline.NotFound)
                forks |= {} if attempt.exception() else {name: source}
    eventually(lambda: count("work") == 0)
    assert forks
    assert all(history.texts(name) == [source, LARGE] for name, source in forks.items())
    assert count("entries") == 2 * len(set(forks.values()))


async def test_content_erased_during_a_read_is_a_deleted_session(database, author, history, count, monkeypatch):
    """A watcher relies on this error to distinguish a deleted session from a failure."""
    content_id = f"{history.append(user(LARGE)).checkpoint_id}.0"
    fetch = read.entries.chunk_containing

    async def erase_and_fetch(*arguments):
        history.delete()
        eventually(lambda: count("chunks") == 0)
        return await fetch(*arguments)

    monkeypatch.setattr(read.entries, "chunk_containing", erase_and_fetch)
    with pytest.raises(SessionNotFound):
        async with database.transaction(author) as tx:
            await read.read_chunk(tx, "s", content_id, 0)


def test_retention_deletes_what_has_not_changed_for_that_long(history, tenant, admin_url, stored):
    history.create("fresh")
    history.append(user("mark-old"))
    age = "UPDATE session_history.sessions SET {0} = {0} - interval '2 days' WHERE tenant_id = $1 AND session_id ~ $2"
    sql(admin_url, age.format("create_time"), tenant.name, ".")
    sql(admin_url, age.format("update_time"), tenant.name, "^s$")
    settings = tenant.operator.tenant_settings("session-history")
    settings.UpdateTenantSettings(UpdateTenantSettingsRequest(retention=timedelta(days=1)))
    eventually(lambda: not stored("mark-old"))
    assert history.listed() == ["fresh"]

    settings.UpdateTenantSettings(UpdateTenantSettingsRequest(retention=timedelta(seconds=1)))
    history.create("written-after-the-setting")
    eventually(lambda: history.listed() == [])
    settings.UpdateTenantSettings(UpdateTenantSettingsRequest(retention=timedelta()))


def test_a_listing_begins_at_an_entry_that_its_own_transcript_has(history):
    history.append(user("first", entry_id="inherited"), user("second"))
    history.fork("fork")
    history.append(user("the source's", entry_id="same"), user("only the source's", entry_id="later"))
    history.append(user("padding"), user("the fork's", entry_id="same"), to="fork")

    def positions(entry_id, **fields):
        request = pb.ListEntriesRequest(session_id="fork", start_entry_id=entry_id, **fields)
        return [each.position for each in history.stub.ListEntries(request).entries]

    assert positions("inherited") == [1, 2, 3, 4]
    assert positions("same", newest_first=True, page_size=2) == [4, 3]
    for absent in ("later", "never written"):
        with pytest.raises(wakeline.NotFound, match="no such entry"):
            positions(absent)

"""What is appended comes back exactly, once, and in order."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import grpc
import pytest

import wakeline
from tests.support.entry_builders import FAMILY, IMAGE, TRACE, History, assistant, call, entry, result, signed, user
from wakeline.history.v1 import service_pb2 as pb
from wakeline.history.v1.entry_pb2 import Part
from wakeline.history.v1.service_pb2_grpc import SessionHistoryServiceStub
from wakeline_chassis.paging import Cursor


def test_every_kind_and_part_comes_back_as_written(history):
    made_by = {"provider": "anthropic", "model": "m", "item_id": "rs_1", "phase": "commentary"}
    written = [
        entry("system", "Be brief."),
        user("Look:", IMAGE, {"media": {"url": "https://example.com/a.png"}}, turn_id="t", input_id="i"),
        signed("Hmm", "c2ln\0", provenance=made_by),
        entry("thinking", {"seal": {"encrypted_content": "e" * 400_000}}),
        call("c", '{ "a":1.0 }'),
        assistant(""),
        entry("continuation"),
        entry("summary", "So far", summary_end_position=2),
        entry("opaque", {"json": "[1]"}, {"envelope": "{}"}, TRACE),
        user({"media": {"media_type": "image/png", "file_name": "a.png", "data": random.Random(1).randbytes(900_000)}}),
    ]
    history.append(*written)
    read = history.entries()
    assert read == history.entries()
    assert [each.position for each in read] == list(range(1, 11))
    assert len({each.checkpoint_id for each in read}) == 10
    for each in read:
        assert each.HasField("create_time")
        for assigned in ("position", "checkpoint_id", "create_time"):
            each.ClearField(assigned)
    assert read == written


def test_text_of_any_size_and_with_nul_comes_back_exactly(history):
    texts = ["nul\0", "", '🙂e\u0301"\\' * 100_000, "x" * 6_000_000, "\0"]
    history.append(*map(user, texts))
    assert history.texts() == texts
    assert history.get().preview.text == "\0"


def test_an_entry_may_hold_32_mebibytes_and_no_more(history):
    history.append(user("x" * 2**25))
    assert history.texts() == ["x" * 2**25]
    with pytest.raises(wakeline.InvalidArgument, match="the limit is 33,619,968"):
        history.append(user("x" * (2**25 + 2**17)))


def test_a_page_that_starts_with_a_result_stands_alone(history):
    history.append(user("Go"), call("c", name="search", turn_id="turn", input_id="input"))
    history.append(result("c", "found"))
    (found,) = history.entries(start_position=3)
    assert (found.tool_call.name, found.tool_call.call_id, found.tool_call.call_position) == ("search", "c", 2)
    assert (found.turn_id, found.tool_call.call_turn_id, found.input_id) == ("turn", "turn", "input")


def test_results_with_one_id_answer_the_latest_calls_in_order(history):
    history.append(call("0"), user("Never mind"), call("0"), call("0"), result("0"), result("0"))
    assert [each.tool_call.call_position for each in history.entries(start_position=5)] == [3, 4]


def test_an_append_is_atomic_and_can_be_repeated(history):
    a, b, c, d = (user(text, entry_id=text) for text in "abcd")
    first = history.append(a, b, expected_head_position=0)
    history.append(c)
    assert history.append(a, b, expected_head_position=0) == first
    for clash in ([user("other", entry_id="a")], [d, c], [b, a]):
        with pytest.raises(wakeline.AlreadyExists):
            history.append(*clash)
    history.rewind(position=1)
    assert history.append(a, b) == first
    assert history.texts() == ["a"]


def test_of_the_writers_on_two_servers_that_expect_one_head_one_wins(history, replica):
    with ThreadPoolExecutor(8) as threads:
        tries = [threads.submit(each.append, user("x"), expected_head_position=0) for each in [history, replica] * 4]
    assert sorted(type(each.exception()).__name__ for each in tries) == ["Aborted"] * 7 + ["NoneType"]
    assert history.texts() == ["x"]


def test_an_expected_checkpoint_detects_a_rewind_followed_by_appends(history):
    before = history.append(user("a")).checkpoint_id
    history.rewind(position=0)
    now = history.append(user("b")).checkpoint_id
    with pytest.raises(wakeline.Aborted):
        history.append(user("c"), expected_checkpoint_id=before)
    assert history.append(user("c"), expected_checkpoint_id=now).head_position == 2


def test_order_is_that_of_writing_whatever_the_clocks_and_ids(history):
    for entry_id, year in (("z", 2999), ("m", 2020), ("a", 2001)):
        history.append(user(entry_id, entry_id=entry_id, create_time=datetime(year, 1, 1, tzinfo=UTC)))
    assert [page.entries[0].entry_id for page in history.pages(page_size=1)] == ["z", "m", "a"]
    assert history.texts(newest_first=True) == ["a", "m", "z"]
    assert history.get().preview.text == "a"
    assert history.entries()[0].create_time.ToDatetime().year == 2999


@pytest.mark.parametrize(
    ("bad", "field"),
    [
        (entry("tool_call"), "tool_call"),
        (user(tool_call={"call_id": "c"}), "tool_call"),
        (call("c", name=""), "tool_call.name"),
        (user(Part()), "parts[0]"),
        (user({"reference": {"content_id": "x"}}), "parts[0]"),
        (user({"media": {"data": b"x"}}), "parts[0]"),
        (entry("continuation", "text"), "parts[0]"),
        (entry("summary", "x", summary_end_position=2), "summary_end_position"),
        (user(entry_id="first"), "entry_id"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_entry_is_named_and_nothing_is_stored(history, bad, field):
    with pytest.raises(wakeline.InvalidArgument) as refusal:
        history.append(user("fine", entry_id="first"), bad)
    assert list(refusal.value.fields) == [f"entries[1].{field}"]
    assert history.texts() == []


def test_open_calls_are_limited(history):
    history.append(*(call(str(number)) for number in range(1000)))
    with pytest.raises(wakeline.FailedPrecondition, match="1,000"):
        history.append(call("more"))
    assert history.append(result("7"), call("more")).head_position == 1002


@pytest.mark.parametrize("newest_first", [False, True])
def test_no_page_is_empty_or_over_a_mebibyte_even_during_appends_and_rewinds(history, newest_first):
    entries = [*(user("x" * 200_000) for _ in range(11)), user(*["y" * 1000] * 1000)]
    history.append(*entries)
    written, read, tokens = [each.entry_id for each in entries], [], []
    for page in history.pages(newest_first=newest_first):
        assert page.entries
        assert page.ByteSize() <= 2**20
        read += [each.entry_id for each in page.entries]
        tokens.append(page.next_page_token)
        history.rewind(position=2)
        history.append(user("meanwhile"))
    assert read == (written[::-1] if newest_first else written)
    assert len(set(tokens)) == len(tokens) > 2


def test_a_forged_or_foreign_cursor_is_refused(history, tenant):
    history.create("other")
    history.append(user("a"), user("b"))
    elsewhere = history.append(user("secret"), to="other").checkpoint_id
    token = next(history.pages(page_size=1)).next_page_token
    forged = Cursor(pb.ListEntriesRequest(session_id="s"), tenant.name).token([elsewhere, 1])
    for fields in (
        {"session_id": "other", "page_token": token},
        {"session_id": "s", "page_token": token, "newest_first": True},
        {"session_id": "s", "page_token": token[::-1]},
        {"session_id": "s", "page_token": forged},
    ):
        with pytest.raises(wakeline.InvalidArgument, match="page_token"):
            history.stub.ListEntries(pb.ListEntriesRequest(**fields))


def test_large_text_survives_a_restart_and_comes_in_whole_characters_to_a_plain_client(history, tenant, platform):
    texts = [f'{number}{FAMILY}e\u0301"\\' * 31_250 for number in range(3)]
    assert {len(text.encode()) for text in texts} == {750_000}
    history.append(*map(user, texts))
    platform.kill("session-history")
    address = platform.wait_until_healthy().services["session-history"].grpc
    metadata = [("authorization", f"Bearer {tenant.token('author')}")]
    with grpc.insecure_channel(address) as channel:
        stub = SessionHistoryServiceStub(channel)
        page = stub.ListEntries(pb.ListEntriesRequest(session_id="s"), metadata=metadata, wait_for_ready=True)
        for text, each in zip(texts, page.entries, strict=True):
            (part,) = each.parts
            assert part.reference.size_bytes == 750_000
            request = pb.ReadContentRequest(session_id="s", content_id=part.reference.content_id)
            chunks = list(stub.ReadContent(request, metadata=metadata))
            assert "".join(chunk.data.decode() for chunk in chunks) == text
            assert all(chunk.data.decode()[0] in '012e"\\' or chunk.data.decode()[:5] == FAMILY for chunk in chunks)
            request.offset = chunks[1].offset
            assert list(stub.ReadContent(request, metadata=metadata)) == chunks[1:]
    for offset, fault in ((2, "inside a character"), (750_001, "past the content")):
        request.offset = offset
        with pytest.raises(wakeline.InvalidArgument, match=fault):
            list(history.stub.ReadContent(request))


@pytest.mark.parametrize("character", ["x", "🙂", FAMILY, "e\u0301", "🇩🇪", "👍🏽"], ids=ascii)
def test_a_preview_ends_between_characters(history, character):
    history.append(user("old"), user("a" + character * 300), entry("continuation"), assistant("Hi"), user(IMAGE))
    session = history.get()
    assert session.preview.text == "a" + character * (255 // len(character))
    assert len(session.preview.text.encode()) <= 1024
    assert (session.preview.truncated, session.preview.entry_count) == (True, 4)
    assert list(history.client.sessions()) == [session]


def test_a_session_is_named_after_its_latest_user_text(history):
    history.append(user("First"), user("  Fix the\nbuild "))
    assert (history.get().automatic_name, history.get().preview.truncated) == ("Fix the build", False)


def test_lists_filter_and_page(history, tenant):
    middle = history.create("labelled", labels={"team": "a", "env": "prod"}).create_time
    history.fork("fork", labels={"team": "a"})
    History(tenant.member("colleague")).create("theirs")
    operator = History(tenant.operator)
    assert history.listed(page_size=1) == ["fork", "labelled", "s"]
    assert operator.listed() == ["theirs", "fork", "labelled", "s"]
    assert (operator.listed(owner="colleague"), history.listed(owner="colleague")) == (["theirs"], [])
    assert history.listed(labels={"team": "a"}) == ["fork", "labelled"]
    assert history.listed(labels={"team": "a", "env": "prod"}) == ["labelled"]
    assert history.listed(source_session_id="s") == ["fork"]
    assert (history.listed(start_time=middle), history.listed(end_time=middle)) == (["fork", "labelled"], ["s"])

    team = {"labels": {"team": "a"}}
    history.update("labels", **team)
    history.update("labels", session_id="labelled", labels={"team": "b"})
    assert history.listed(**team, page_size=1) == operator.listed(**team, owner="author") == ["fork", "s"]
    assert history.listed(**team, end_time=middle) == history.listed(**team, id_prefix="s") == ["s"]
    assert operator.listed(labels={"team": "b"}) == ["labelled"]
    assert History(tenant.member("colleague")).listed(**team, owner="author") == []


def test_an_update_changes_what_it_names_honours_the_etag_and_can_be_repeated(history):
    created = history.create("u", name="Old", labels={"a": "1"}, settings={"model": "m", "effort": "low"})
    change = {"session_id": "u", "request_id": "r", "etag": created.etag, "name": "New", "settings": {"model": "n"}}
    first = history.update("name", "settings.model", **change)
    assert (first.name, first.settings.model, first.settings.effort, first.labels) == ("New", "n", "low", {"a": "1"})
    assert not history.update("labels", session_id="u").labels
    assert history.update("name", "settings.model", **change) == first
    assert history.create("u", name="Old", labels={"a": "1"}, settings={"model": "m", "effort": "low"}) == created
    with pytest.raises(wakeline.AlreadyExists):
        history.update("name", **change)
    with pytest.raises(wakeline.Aborted):
        history.update("name", session_id="u", etag=first.etag)
    with pytest.raises(wakeline.InvalidArgument, match="update_mask"):
        history.update("owner")


def test_an_entry_read_back_can_be_appended_elsewhere(history):
    history.append(call("c"), result("c", "done"))
    history.create("copy")
    history.append(user("first"), *history.entries(), to="copy")
    assert history.entries("copy")[-1].tool_call.call_position == 2

from concurrent.futures import ThreadPoolExecutor

import pytest

import wakeline
from wakeline.history.v1 import service_pb2 as pb


def entry(entry_id, text):
    return {"entry_id": entry_id, "kind": "ENTRY_KIND_USER", "parts": [{"text": text}]}


@pytest.fixture
def client(tenant):
    client = tenant.member()
    client.history.CreateSession(pb.CreateSessionRequest(session_id="s"))
    return client


def append(client, *entries, **fields):
    return client.history.AppendEntries(pb.AppendEntriesRequest(session_id="s", entries=entries, **fields))


def test_text_of_any_size_comes_back_exactly(client):
    texts = ["nul\0", "", '🙂e\u0301"\\' * 100_000, "x" * 6_000_000]
    append(client, *(entry(str(number), text) for number, text in enumerate(texts)))
    assert [each.parts[0].text for each in client.entries("s")] == texts


def test_an_append_is_atomic_and_can_be_repeated(client):
    first = append(client, entry("a", "1"), entry("b", "2"), expected_head_position=0)
    append(client, entry("c", "3"))
    assert append(client, entry("a", "1"), entry("b", "2"), expected_head_position=0) == first
    for clash in ([entry("a", "other")], [entry("d", "4"), entry("c", "3")]):
        with pytest.raises(wakeline.AlreadyExists):
            append(client, *clash)
    assert [each.entry_id for each in client.entries("s")] == ["a", "b", "c"]


def test_of_the_writers_that_expect_one_head_one_wins(client):
    with ThreadPoolExecutor(8) as threads:
        tries = [threads.submit(append, client, entry(str(n), "x"), expected_head_position=0) for n in range(8)]
    assert sorted(type(each.exception()).__name__ for each in tries) == ["Aborted"] * 7 + ["NoneType"]


@pytest.mark.parametrize("newest_first", [False, True])
def test_no_page_is_empty_or_over_a_mebibyte(client, newest_first):
    append(client, *(entry(str(number), "x" * 200_000) for number in range(12)))
    request, positions = pb.ListEntriesRequest(session_id="s", newest_first=newest_first), []
    while not positions or request.page_token:
        page = client.history.ListEntries(request)
        assert page.entries
        assert page.ByteSize() <= 2**20
        positions += [each.position for each in page.entries]
        request.page_token = page.next_page_token
    assert positions == sorted(range(1, 13), reverse=newest_first)

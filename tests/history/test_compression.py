"""Entries are stored compressed, and everything that reads them sees them whole."""

import hashlib
from importlib import resources
from pydoc_data.topics import topics

from tests.support.entry_builders import assistant, user
from tests.support.sql import sql
from tests.support.waiting import eventually
from wakeline.history.v1.entry_pb2 import Entry
from wakeline_session_history.domain.append_rules import validate
from wakeline_session_history.usecases.append import Append, append_all

PROSE = topics["exceptions"][:1000]
SIZES = "SELECT octet_length(body), entry_bytes FROM session_history.entries WHERE tenant_id = $1 ORDER BY position"


def test_the_dictionary_that_stored_entries_need_has_not_changed():
    dictionary = resources.files("wakeline_session_history.store").joinpath("entry_compression.zdict").read_bytes()
    assert hashlib.sha256(dictionary).hexdigest() == "b0a0c486d6aad0582f16364e15050a99a46e5b435c97a47a6484b222037c5ce4"


def test_prose_takes_less_than_its_size_and_is_read_found_and_forked_whole(history, tenant, admin_url):
    texts = [f"{PROSE} zebra \0 é", "short", PROSE * 20]
    history.append(*map(user, texts), assistant("end"))
    (stored, whole), short, *_ = sql(admin_url, SIZES, tenant.name)
    assert (stored < 0.6 * len(PROSE) < whole, short[0]) == (True, short[1])
    assert history.texts() == [*texts, "end"]
    fork = history.fork("fork", checkpoint_id=history.entries()[0].checkpoint_id)
    assert fork.preview.text == PROSE[:256]
    assert [each.position for each in eventually(lambda: list(tenant.member().search("zebra", only="sessions")))] == [1]


def test_a_page_is_limited_by_the_size_of_its_entries_as_they_are_sent(history):
    history.append(*(user("x" * 8000) for _ in range(200)))
    pages = list(history.pages(page_size=1000))
    assert [page.ByteSize() <= 2**20 for page in pages] == [True, True]


async def test_with_compression_off_entries_are_stored_as_the_first_release_reads_them(
    database, author, history, admin_url
):
    async with database.transaction(author) as tx:
        await append_all(
            tx, [Append(author, "s", validate([user(PROSE)]), None, "")], emit_events=False, compress=False
        )
    ((body,),) = sql(admin_url, "SELECT body FROM session_history.entries WHERE tenant_id = $1", author.tenant)
    assert history.entries() == [Entry.FromString(body)]

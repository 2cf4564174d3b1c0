"""Times searches in 10,000 and in 1,000,000 entries, and measures the index's size on real source code and prose."""

import itertools
import random
import sysconfig
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

from tests.bench.measurements import Figure, Result, alternate
from tests.bench.platform_and_peers import stored_bytes
from tests.bench.scenarios.growth import milliseconds
from tests.support.entry_builders import History, user
from tests.support.sql import sql
from tests.support.waiting import eventually
from wakeline.history.v1.service_pb2 import ListSessionsRequest
from wakeline.search.v1.service_pb2 import SearchRequest
from wakeline_chassis.search.postings import DAY_BITS, SLOT_BITS

SESSIONS, ENTRIES_EACH, WORDS_EACH, DAYS = 500, 20, 30, 100
ROUNDS, PAGE = 9, 20
LAST_DAY = datetime(2026, 6, 1, tzinfo=UTC)
# What is rare is also oldest, so a search that walks from the newest would read everything.
FIRST_DAY = LAST_DAY - timedelta(days=DAYS)
VOCABULARY = ["the", *(f"word{number}" for number in range(20_000))]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(VOCABULARY) + 1)))
CHARACTERS_EACH, SOURCE_CHARACTERS = 1000, 10_000_000

# For each table, the columns that differ in the copy that is `n` days older. Appending them all would take an hour.
_NEW_UUID = "CAST(md5({} || ' ' || n) AS uuid)"
_IDS = {name: _NEW_UUID.format(name) for name in ("segment_id", "tree_id")}
_SESSION = {"session_id": "session_id || '-' || n"}
_BUCKET = {"bucket": f"bucket - (n << {DAY_BITS - SLOT_BITS})"}
_OLDER = "{} - n * interval '1 day'"
_COPIES = {
    "sessions": _IDS | _SESSION | {name: _OLDER.format(name) for name in ("create_time", "update_time")},
    "session_activity": _SESSION | {"minute": _OLDER.format("minute")},
    "segments": _IDS | _SESSION,
    "entries": _IDS,
    "search_documents": {
        "document_id": f"document_id - (n << {DAY_BITS})",
        "source_id": f"CAST({_NEW_UUID.format('source_id')} AS text)",
        "time": _OLDER.format("time"),
    },
    "search_postings": _BUCKET,
    "search_buckets": _BUCKET
    | {"last_id": f"last_id - (n << {DAY_BITS})"}
    | {name: _OLDER.format(name) for name in ("first_time", "last_time")},
}


def measure(stage):
    small = Holding(stage, stage.platform())
    large = Holding(stage, stage.platform(WAKELINE_RABBITMQ_URL=stage.servers.spare_rabbitmq_url))
    for holding, days in ((small, 1), (large, DAYS)):
        holding.fill(days)
    details = {"small": small.count("entries"), "large": large.count("entries")}
    for (name, on_large), on_small in zip(large.calls().items(), small.calls().values(), strict=True):
        grown, before = alternate(ROUNDS, partial(milliseconds, on_large), partial(milliseconds, on_small))
        figures = Figure("1,000,000 entries", "ms", grown), Figure("10,000 entries", "ms", before)
        yield Result(f"search {name}", *figures, at_most=2 if name == "rare word" else None, details=details)

    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*/*.py"))
    code = "".join(path.read_text(errors="replace") for path in sources if path.parent.name != "test")
    documents = sorted((Path(__file__).parents[3] / "docs").glob("*.md"))
    prose = "".join([*topics.values(), *(path.read_text() for path in documents)])
    for name, text in (("source code", code[:SOURCE_CHARACTERS]), ("prose", prose)):
        yield from Holding(stage, small.platform).store(name, text)


class Holding:
    """A tenant whose entries are written through the API and indexed, and then copied to earlier days in bulk."""

    def __init__(self, stage, platform):
        self.platform, self.url = platform, platform.status().postgres.url
        self.tenant = stage.tenant(platform)
        self.member = self.tenant.member()

    def fill(self, days):
        words, history = random.Random(0), History(self.member)
        for number in range(SESSIONS):
            history.create(f"session-{number}")
            texts = (" ".join(words.choices(VOCABULARY, cum_weights=ZIPF, k=WORDS_EACH)) for _ in range(ENTRIES_EACH))
            history.append(*(user(text, create_time=LAST_DAY) for text in texts), to=f"session-{number}")
        self._wait_for_index()
        for table, changed in _COPIES.items():
            self._copy(f"session_history.{table}", changed, days - 1)
        newcomer = History(self.tenant.member("newcomer"))
        newcomer.create("rare", name="Quarterly audit")
        newcomer.append(*(user("the zyzzyva T-1042", create_time=FIRST_DAY) for _ in range(PAGE)), to="rare")
        self._wait_for_index()

    def calls(self):
        operator = self.tenant.operator
        return {
            "rare word": partial(_search, operator, "zyzzyva"),
            "common word": partial(_search, operator, "the"),
            "common word, member": partial(_search, self.member, "the"),
            "common and rare word": partial(_search, operator, "the T-1042"),
            "common word, rare owner": partial(_search, operator, "the", owner="newcomer"),
            "common word, one day": partial(_search, operator, "the", end_time=FIRST_DAY + timedelta(hours=1)),
            "common phrase": partial(_search, operator, '"word0 word1"'),
            "sessions by activity": partial(_sessions, operator, PAGE, order="SESSION_ORDER_LAST_ACTIVE"),
            "sessions by name": partial(_sessions, operator, 1, order="SESSION_ORDER_LAST_ACTIVE", query="audit"),
        }

    def store(self, name, text):
        history, before, started = History(self.member), self._index_bytes(), time.monotonic()
        history.create("text")
        pieces = [text[at : at + CHARACTERS_EACH] for at in range(0, len(text), CHARACTERS_EACH)]
        for first in range(0, len(pieces), 100):
            history.append(*map(user, pieces[first : first + 100]), to="text")
        self._wait_for_index()
        seconds, size = time.monotonic() - started, len(text.encode()) / 1e6
        added = Figure("the index", "MB", [(self._index_bytes() - before) / 1e6])
        yield Result(f"search index, {name}", added, Figure("the text", "MB", [size]))
        yield Result(f"search indexing, {name}", Figure("appended and indexed", "MB/s", [size / seconds]))

    def count(self, table):
        return sql(self.url, f"SELECT count(*) FROM session_history.{table} WHERE tenant_id = $1", self.tenant.name)[0][
            0
        ]

    def _wait_for_index(self):
        eventually(lambda: not self.count("search_queue"), timeout=600)

    def _index_bytes(self):
        return stored_bytes(self.url, "session_history", like="search%")

    def _copy(self, table, changed, copies):
        names = "SELECT attname FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 ORDER BY attnum"
        columns = ", ".join(changed.get(name, name) for (name,) in sql(self.url, names, table))
        copy = f"INSERT INTO {table} SELECT {columns} FROM generate_series(1, $1::bigint) AS n, {table}"
        # As a replica, the session fires no trigger, so the copies are not indexed a second time.
        sql(f"{self.url}{'&' if '?' in self.url else '?'}session_replication_role=replica", copy, copies)


def _search(client, query, **filters):
    request = SearchRequest(query=query, page_size=PAGE, **filters)
    assert len(client.search_service("session-history").Search(request).results) == PAGE


def _sessions(client, count, **filters):
    assert len(client.history.ListSessions(ListSessionsRequest(page_size=PAGE, **filters)).sessions) == count

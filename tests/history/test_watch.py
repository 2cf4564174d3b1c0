"""A watcher misses nothing, on any replica."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import httpx
import pytest

import wakeline
from tests.support.entry_builders import user
from tests.support.waiting import eventually
from wakeline._entry_text_and_media import text_of
from wakeline.history.v1.service_pb2 import WatchSessionRequest


def texts(changes, count):
    found = []
    while len(found) < count:
        found += map(text_of, next(changes).entries)
    return found


@pytest.mark.parametrize("where", ["history", "replica"])
def test_a_watcher_gets_entries_a_rewind_and_the_deletion(history, where, request):
    history.append(user("a"), user("b"))
    changes = request.getfixturevalue(where).client.watch("s", after_position=1)
    assert texts(changes, 1) == ["b"]
    history.append(user("c" * 500_000))
    assert texts(changes, 1) == ["c" * 500_000]
    history.rewind(position=1)
    history.append(user("x"), user("y"))
    rewound = next(changes)
    assert (rewound.rewound, rewound.head_position) == (True, 1)
    assert texts(changes, 2) == ["x", "y"]
    history.delete()
    assert [change.deleted for change in changes] == [True]


def test_a_write_on_another_replica_wakes_a_watcher_through_the_broker(history, replica, platform):
    def wakeups():
        metrics = httpx.get(f"{platform.status().services['session-history'].http}/metrics", trust_env=False).text
        return float(re.search(r"^wakeline_wakeups_received_total (.+)", metrics, re.MULTILINE)[1])

    before, changes = wakeups(), history.client.watch("s")

    def is_woken():
        replica.append(user("a"))
        assert texts(changes, 1) == ["a"]
        return wakeups() > before

    eventually(is_woken)


def test_there_is_no_gap_while_many_write(history, replica):
    with ThreadPoolExecutor(8) as threads, closing(history.client.watch("s")) as changes:
        writes = [threads.submit(each.append, user(str(n))) for n, each in enumerate([history, replica] * 100)]
        seen = texts(changes, 200)
    assert not any(write.exception() for write in writes)
    assert seen == history.texts()


def test_a_watch_continues_past_the_deadline_of_its_streams(history, tenant):
    impatient = tenant.client(tenant.token("author"), timeout=0.5)
    history.append(user("a"))
    with closing(impatient.watch("s")) as changes:
        assert texts(changes, 1) == ["a"]
        # This stream began later, so by its deadline the watch's own has passed.
        with pytest.raises(wakeline.DeadlineExceeded):
            list(impatient.history.WatchSession(WatchSessionRequest(session_id="s")))
        history.rewind(position=0)
        history.append(user("b"))
        assert next(changes).rewound
        assert texts(changes, 1) == ["b"]


def test_resuming_by_checkpoint_reports_a_missed_rewind(history):
    seen = history.append(user("a"), user("b")).checkpoint_id
    history.rewind(position=1)
    history.append(user("x"), user("y"))
    with closing(history.stub.WatchSession(WatchSessionRequest(session_id="s", after_checkpoint_id=seen))) as stream:
        changes = [(each.head_position, each.rewound, len(each.entries)) for each in itertools.islice(stream, 3)]
    assert changes == [(2, False, 0), (1, True, 0), (3, False, 2)]


def test_nothing_is_queued_for_a_watcher_that_does_not_read(history):
    """If the server queued entries for the watcher, the watcher would get them all before the rewind."""
    with closing(history.stub.WatchSession(WatchSessionRequest(session_id="s"))) as stream:
        next(stream)
        for _ in range(4):
            history.append(*(user("x" * 250_000) for _ in range(60)))
        history.rewind(position=0)
        sizes = [change.ByteSize() for change in itertools.takewhile(lambda change: not change.rewound, stream)]
    assert max(sizes) <= 2**20
    assert sum(sizes) < 20_000_000


def test_watches_leave_room_for_writes(history, replica):
    def opened(stack):
        return next(stack.enter_context(closing(replica.stub.WatchSession(WatchSessionRequest(session_id="s")))))

    def can_watch():
        try:
            with ExitStack() as stack:
                return opened(stack) is not None
        except wakeline.ResourceExhausted:
            return False

    with ExitStack() as stack:
        for _ in range(8):
            opened(stack)
        with pytest.raises(wakeline.ResourceExhausted, match="8 open streams"):
            opened(stack)
        assert replica.append(user("a")).head_position == 1
    eventually(can_watch)

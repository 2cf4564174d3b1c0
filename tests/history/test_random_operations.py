"""Random sequences of appends, forks, rewinds and deletions give the same transcripts as a model made of lists."""

import itertools

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

import wakeline
from tests.support.entry_builders import History, user
from tests.support.sql import sql
from tests.support.waiting import eventually

names = map(str, itertools.count())
picks = st.integers(0, 1000)


def pick(among, number):
    return list(among)[number % len(among)]


class Machine(RuleBasedStateMachine):
    def __init__(self, history, reachable):
        super().__init__()
        self.history, self.reachable = history, reachable
        # For each session, its transcript, and the transcript at each checkpoint that it reaches.
        self.lists, self.checkpoints = {}, {}

    @initialize()
    def create(self):
        name = self.history.create(next(names)).session_id
        self.lists[name], self.checkpoints[name] = [], {}

    @rule(which=picks, count=st.integers(1, 4))
    def append(self, which, count):
        name, texts = pick(self.lists, which), list(itertools.islice(names, count))
        head = len(self.lists[name])
        self.history.append(*map(user, texts), to=name, expected_head_position=head)
        self.lists[name] = self.lists[name] + texts
        for each in self.history.entries(name, start_position=head + 1):
            self.checkpoints[name][each.checkpoint_id] = self.lists[name][: each.position]

    @rule(which=picks, where=picks)
    def fork(self, which, where):
        source, name = pick(self.lists, which), next(names)
        at, texts = pick([*self.checkpoints[source].items(), ("", self.lists[source])], where)
        self.history.fork(name, source, checkpoint_id=at)
        self.lists[name] = texts
        self.checkpoints[name] = {key: t for key, t in self.checkpoints[source].items() if t == texts[: len(t)]}

    @rule(which=picks, where=picks, by_position=st.booleans())
    def rewind(self, which, where, by_position):
        name = pick(self.lists, which)
        if by_position or not self.checkpoints[name]:
            position = where % (len(self.lists[name]) + 1)
            self.history.rewind(name, position=position)
            self.lists[name] = self.lists[name][:position]
        else:
            at, self.lists[name] = pick(self.checkpoints[name].items(), where)
            self.history.rewind(name, checkpoint_id=at)

    @precondition(lambda self: len(self.lists) > 1)
    @rule(which=picks)
    def delete(self, which):
        name = pick(self.lists, which)
        self.history.delete(name)
        del self.lists[name], self.checkpoints[name]
        with pytest.raises(wakeline.NotFound):
            self.history.get(name)

    @rule(which=picks, where=picks, size=st.integers(1, 5), start=st.integers(0, 8), backwards=st.booleans())
    def page(self, which, where, size, start, backwards):
        name = pick(self.lists, which)
        at, texts = pick([*self.checkpoints[name].items(), ("", self.lists[name])], where)
        pages = self.history.pages(name, checkpoint_id=at, page_size=size, start_position=start, newest_first=backwards)
        expected = texts[: start or None][::-1] if backwards else texts[max(start - 1, 0) :]
        assert [each.parts[0].text for page in pages for each in page.entries] == expected

    def teardown(self):
        for name, texts in self.lists.items():
            preview = self.history.get(name).preview
            assert (self.history.texts(name), preview.entry_count, preview.text) == (
                texts,
                len(texts),
                "".join(texts[-1:]),
            )
            self.reachable.update(self.checkpoints[name])


def test_append_fork_rewind_delete_and_page_agree_with_lists(tenant, admin_url):
    history, reachable = History(tenant.member()), set()
    quick = settings(
        max_examples=15,
        stateful_step_count=30,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Machine(history, reachable), settings=quick)
    kept = (
        "SELECT replace(segment_id::text, '-', '') || '.' || position FROM session_history.entries WHERE tenant_id = $1"
    )
    eventually(lambda: {row[0] for row in sql(admin_url, kept, tenant.name)} == reachable)

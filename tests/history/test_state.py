"""State beside a transcript: a session's own, a user's and an application's. Also aliases, and the index of runs."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import wakeline
from tests.support.entry_builders import History, assistant, user
from tests.support.waiting import eventually
from wakeline.history.v1 import service_pb2 as pb
from wakeline.tenants.v1.service_pb2 import UpdateTenantSettingsRequest


def values(**written):
    return [{"key": key} if text is None else {"key": key, "value": text.encode()} for key, text in written.items()]


def shared(scope, **written):
    return [each | {"app": "shop", "scope": f"STATE_SCOPE_{scope}"} for each in values(**written)]


def texts(listed):
    return {each.key: each.value.decode() for each in listed}


def state(history, session_id="s", **fields):
    return texts(history.stub.ListState(pb.ListStateRequest(session_ids=[session_id], **fields)).state)


def shared_state(history, **fields):
    return texts(history.stub.ListSharedState(pb.ListSharedStateRequest(app="shop", **fields)).shared_state)


def load(history, session_id="s", **fields):
    return history.stub.LoadSession(pb.LoadSessionRequest(session_id=session_id, **fields))


def write(history, to="s", **written):
    return history.append(to=to, state=values(**written), expected_revision=history.get(to).revision)


def test_entries_and_state_are_written_together_or_not_at_all(history):
    history.append(user("a"), state=values(cart="tea", empty="", gone="soon"), shared_state=shared("USER", name="Ann"))
    write(history, gone=None)
    for refused, error in (
        ({"expected_revision": 2}, wakeline.Aborted),
        ({"branch_from_position": 9}, wakeline.NotFound),
    ):
        with pytest.raises(error):
            history.append(user("b"), state=values(cart="x"), shared_state=shared("USER", name="x"), **refused)
    with pytest.raises(wakeline.InvalidArgument, match=r"state\[0\].position must be from 0 to 1"):
        history.append(user("b"), state=[{"key": "cart", "position": 2}], branch_from_position=0)
    with pytest.raises(wakeline.InvalidArgument, match=r"state\[1\].key is repeated"):
        history.append(user("b"), state=values(cart="x") * 2)
    with pytest.raises(wakeline.InvalidArgument, match="entries is required"):
        history.append(state=values(cart="x"))

    loaded = load(history, start_position=1, max_state_values=9, app="shop")
    assert [each.parts[0].text for each in loaded.entries] == ["a"]
    assert (texts(loaded.state), texts(loaded.shared_state)) == ({"cart": "tea", "empty": ""}, {"name": "Ann"})
    assert (loaded.session.revision, loaded.has_more_state, loaded.has_more_shared_state) == (3, False, False)


def test_a_repeated_write_of_state_changes_nothing_even_after_later_ones(history):
    first = {"state": values(cart="tea"), "expected_revision": 1}
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: history.append(**first), range(4)))
    said = user("a")
    answer = history.append(said, state=values(cart="jam"), expected_revision=2)
    write(history, cart="pie")
    history.append(**first)
    assert history.append(said, state=values(cart="jam"), expected_revision=2) == answer
    with pytest.raises(wakeline.AlreadyExists):
        history.append(said, state=values(cart="other"))
    with pytest.raises(wakeline.Aborted, match="revision 4, not at 1"):
        history.append(state=values(cart="other"), expected_revision=1)
    assert (state(history), history.get().revision) == ({"cart": "pie"}, 4)
    assert list(answer.checkpoint_ids) == [history.get().checkpoint_id]


def test_concurrent_appends_to_one_key_all_succeed(history):
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda n: history.append(user(n), state=values(last=n)), "abcdefghijkl"))
    assert state(history) == {"last": history.texts()[-1]}


def test_forks_and_rewinds_get_the_state_as_it_was(history):
    write(history, initial="yes")
    one = history.append(user("one"), state=values(count="1", early="yes")).checkpoint_id
    two = history.append(user("two"), state=values(count="2", early=None, late="yes")).checkpoint_id
    at_one, at_two = {"initial": "yes", "count": "1", "early": "yes"}, {"initial": "yes", "count": "2", "late": "yes"}

    history.fork("fork")
    history.fork("grandchild", "fork", checkpoint_id=one)
    write(history, "grandchild", count="own")
    assert (state(history, "fork"), state(history, checkpoint_id=one)) == (at_two, at_one)
    assert state(history, "grandchild") == at_one | {"count": "own"}

    history.rewind(position=1)
    assert state(history) == at_one
    write(history, after_the_rewind="yes")
    history.fork("of-an-empty-branch")
    history.append(user("more"), to="of-an-empty-branch")
    history.fork("and-again", "of-an-empty-branch")
    assert state(history, "and-again") == at_one | {"after_the_rewind": "yes"}
    history.rewind(checkpoint_id=two)
    assert state(history) == at_two
    history.rewind(position=0)
    assert state(history) == {"initial": "yes"}


def test_a_branch_keeps_the_state_and_is_one_revision(history):
    one = history.append(user("one")).checkpoint_id
    history.append(assistant("left"), state=values(left="yes"))
    before = [{"key": "before", "value": b"yes", "position": 1}]
    history.append(assistant("right"), state=before, branch_from_checkpoint_id=one, expected_revision=3)
    assert (history.texts(), history.get().revision) == (["one", "right"], 4)
    assert state(history) == {"left": "yes", "before": "yes"}
    assert load(history, key_prefix="b", max_state_values=1).state[0].checkpoint_id == one
    history.fork("fork")
    assert state(history, "fork") == {"before": "yes"}


def test_large_values_get_pages_of_their_own(history):
    large = {"a": "a" * 600_000, "b": "b" * 16 * 2**20, "c": "c" * 600_000, "d": "d"}
    history.append(user("x"), state=values(**large), shared_state=shared("USER", **large))
    loaded = load(history, max_state_values=9, app="shop")
    assert (list(texts(loaded.state)), loaded.has_more_state) == (["d", "c"], True)
    assert (list(texts(loaded.shared_state)), loaded.has_more_shared_state) == (["a"], True)
    assert state(history, before_key="c", descending=True) == {"b": large["b"]}
    assert state(history, keys=["d", "missing"]) == {"d": "d"}


def test_an_application_shares_state_between_users_but_not_with_members(history, tenant):
    service = History(tenant.operator)
    service.create("ann", owner="ann", shared_state=shared("APP", sale="on") + shared("USER", name="Ann"))
    history.append(user("a"), shared_state=shared("APP", sale="a member's", note="a member's"))
    assert shared_state(service, owner="ann") == {"name": "Ann", "sale": "on"}
    assert shared_state(service, owner="author") == {"sale": "on"}
    assert shared_state(History(tenant.member("ann"))) == {"name": "Ann"}
    assert shared_state(history) == {"sale": "a member's", "note": "a member's"}
    service.append(user("a"), to="ann", shared_state=shared("APP", sale=None))
    assert texts(load(service, "ann", owner="ann", app="shop").shared_state) == {"name": "Ann"}


def test_an_alias_belongs_to_one_owner_and_is_free_after_deletion(history, tenant):
    colleague = History(tenant.member("colleague"))
    history.create("first", alias="chat")
    colleague.create("theirs", alias="chat")
    with pytest.raises(wakeline.AlreadyExists) as refusal:
        history.fork("second", alias="chat")
    assert refusal.value.reason == "ALIAS_EXISTS"
    assert [load(each, alias="chat").session.session_id for each in (history, colleague)] == ["first", "theirs"]
    for client, fields in (
        (history, {"alias": "other"}),
        (colleague, {"owner": "author"}),
        (History(tenant.operator), {}),
    ):
        with pytest.raises(wakeline.NotFound):
            load(client, "first", **fields)
    history.delete("first")
    history.create("second", alias="chat")
    assert load(history, "first", alias="chat").session.session_id == "second"


def test_deletion_erases_state_except_for_a_forks_copy(history, stored):
    history.append(user("a"), state=values(cart="inherited-value"))
    history.fork("fork")
    history.append(user("b", run_id="erased-run"), state=values(cart="erased-value"))
    history.append(user("c"), state=values(cart="erased-too"))
    history.delete()
    assert state(history) == {}
    assert not history.stub.ListRunEntries(pb.ListRunEntriesRequest(run_id="erased-run")).sessions
    eventually(lambda: not any(map(stored, ("erased-value", "erased-too", "erased-run"))))
    assert state(history, "fork") == {"cart": "inherited-value"}


def test_retention_keeps_shared_state_until_its_last_session_goes(history, tenant, stored):
    service = History(tenant.operator)
    history.append(user("a"), shared_state=shared("USER", name="of-an-active-user"))
    service.create(
        "idle", owner="idle", shared_state=shared("USER", name="of-an-idle-user") + shared("APP", a="of-the-app")
    )
    request = UpdateTenantSettingsRequest(retention=timedelta(seconds=3))
    tenant.operator.tenant_settings("session-history").UpdateTenantSettings(request)
    eventually(lambda: history.append(user("still here")) and not stored("of-an-idle-user"))
    assert (stored("of-an-active-user"), stored("of-the-app")) == (True, True)
    eventually(lambda: not stored("of-an-active-user") and not stored("of-the-app"))


def test_a_run_leads_to_its_last_entry_in_each_session(history):
    history.append(user("a", run_id="one"))
    last = history.append(assistant("b", run_id="one")).checkpoint_id
    history.append(user("c", run_id="two"))
    (found,) = history.stub.ListRunEntries(pb.ListRunEntriesRequest(run_id="one")).sessions
    assert (found.session_id, found.last_checkpoint_id) == ("s", last)


def test_an_export_carries_the_state_at_its_checkpoint(platform, tenant, history):
    history.append(user("one"), state=values(first="1", count="1"))
    history.append(user("two"), state=values(count="2"))
    options = {"env": {"WAKELINE_TOKEN": tenant.token("author")}, "check": True}
    early = platform.cli("sessions", "export", "s", "--at", "1", **options).stdout
    assert json.loads(early.splitlines()[-2]) == {"state": {"key": "count", "value": "MQ==", "position": "1"}}
    exported = platform.cli("sessions", "export", "s", **options).stdout
    for _ in range(2):
        platform.cli("sessions", "import", "-", "--id", "copy", input=exported, **options)
    assert state(history, "copy") == {"first": "1", "count": "2"}
    history.rewind("copy", position=1)
    assert state(history, "copy") == {"first": "1"}

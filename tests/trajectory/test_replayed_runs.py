"""The runs that replays make are stored like any other, and are listed and counted apart."""

import pytest

import wakeline
from tests.trajectory.run_builders import at, call


def test_replays_are_listed_only_on_request(operator):
    operator.record({"start_time": at(0), "labels": {"team": "a"}}, run_id="source")
    replayed = {"replay_id": "first", "source_run_id": "source"}
    again = operator.record({"start_time": at(1), "labels": {"team": "a"}, "session_id": "s"}, replayed, run_id="again")
    operator.record({"start_time": at(2), **replayed, "replay_id": "second"}, run_id="once-more")

    assert (again.replay_id, again.source_run_id, again.labels) == ("first", "source", {"team": "a"})
    assert operator.run_ids() == operator.run_ids(labels={"team": "a"}) == ["source"]
    assert operator.run_ids(replays="REPLAY_FILTER_INCLUDE") == ["once-more", "again", "source"]
    assert operator.run_ids(replays="REPLAY_FILTER_ONLY") == ["once-more", "again"]
    assert operator.run_ids(source_run_id="source") == ["once-more", "again"]
    for naming_it in ({"replay_id": "first"}, {"session_id": "s"}, {"id_prefix": "aga"}):
        assert operator.run_ids(**naming_it) == ["again"]


def test_replays_are_counted_only_on_request(operator):
    operator.record({"calls": [call("c", input=1, output=0)]}, run_id="source")
    operator.record({"calls": [call("c", input=10, output=0)], "replay_id": "first"}, run_id="again")
    operator.record({"calls": [call("c", input=100, output=0)], "replay_id": "second"}, run_id="once-more")
    scopes = [{}, {"replays": "REPLAY_FILTER_INCLUDE"}, {"replays": "REPLAY_FILTER_ONLY"}, {"replay_id": "first"}]
    inputs = [operator.summary(**scope).usage.input.value for scope in (*scopes, {"run_id": "once-more"})]
    assert inputs == [1, 111, 110, 10, 100]


@pytest.mark.parametrize("field", ["replay_id", "source_run_id"])
def test_a_member_cannot_record_a_replay(author, field):
    with pytest.raises(wakeline.PermissionDenied, match="replay"):
        author.record({field: "x"})

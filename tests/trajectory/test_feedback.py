"""Feedback through the API, the Python clients and the command line."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from unittest import mock

import pytest

import wakeline
from tests.support.cli_runner import Shell
from tests.support.postgres_and_rabbitmq import run_apart
from tests.support.trace_builders import step_id
from tests.support.waiting import eventually
from tests.trajectory.run_builders import at, step
from wakeline.history.v1.events_pb2 import SessionDeleted
from wakeline.tenants.v1.service_pb2 import UpdateTenantSettingsRequest
from wakeline.trajectory.v1 import feedback_pb2 as pb
from wakeline_trajectory.domain.feedback import MAX_PER_RUN
from wakeline_trajectory.store.feedback import _SORTED_IN_MEMORY
from wakeline_wording.feedback import judgement, parse_filter

SECRET = "the launch code"


def listed(endpoints, run_id="r", **filters):
    return [(judgement(each), each.author, each.comment) for each in endpoints.client.list_feedback(run_id, **filters)]


def found(endpoints, *filters, **more):
    return endpoints.run_ids(feedback=map(parse_filter, filters), **more)


def copy_under_other_authors(state, run_id, count):
    state.sql(
        "INSERT INTO trajectory.feedback SELECT tenant_id, run_id, step_id, finding_key, name, 'user-' || n, value,"
        " number, comment, position + n, create_time, update_time, owner, sort_time"
        " FROM trajectory.feedback, generate_series(1, $3) AS n WHERE tenant_id = $1 AND run_id = $2",
        run_id,
        count,
    )


def test_each_author_has_one_value_for_a_target_and_name(author, operator):
    author.record({"steps": [step("s")]})
    add = author.client.add_feedback
    first = add("r", "helpful", True, comment="Fine\0")
    assert add("r", "helpful", True, comment="Fine\0") == first
    add("r", "helpful", 1, step_id="s")
    add("r", "helpful", "true", finding_key="s")
    operator.client.add_feedback("r", "helpful", -0.25)
    changed = add("r", "helpful", False)
    assert changed.update_time.ToDatetime() > changed.create_time.ToDatetime() == first.create_time.ToDatetime()
    assert listed(author) == [
        ("helpful=-0.25", "admin", ""),
        ('helpful="true"', "author", ""),
        ("helpful=1", "author", ""),
        ("helpful=false", "author", ""),
    ]
    assert [each.own for each in operator.client.list_feedback("r")] == [True, False, False, False]
    for filters in ({"step_id": "s"}, {"finding_key": "s"}, {"author": "admin"}):
        assert len(listed(author, **filters)) == 1
    assert listed(author, name="other") == []

    assert [author.client.remove_feedback("r", "helpful") for _ in range(2)] == [True, False]
    assert author.client.remove_feedback("r", "helpful", step_id="s")
    assert [each[0] for each in listed(author)] == ["helpful=-0.25", 'helpful="true"']


def test_only_an_operator_speaks_for_another_user(author, operator):
    author.record({})
    operator.client.add_feedback("r", "helpful", False, author="customer")
    with pytest.raises(wakeline.InvalidArgument, match="author"):
        author.client.add_feedback("r", "helpful", True, author="customer")
    with pytest.raises(wakeline.InvalidArgument, match="author"):
        author.client.remove_feedback("r", "helpful", author="customer")
    assert listed(author) == [("helpful=false", "customer", "")]
    assert operator.client.remove_feedback("r", "helpful", author="customer")


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"value": {}}, "must have a boolean"),
        ({"value": {"number": float("nan")}}, "finite"),
        ({"value": {"number": float("inf")}}, "finite"),
        ({"value": {"category": ""}}, "1 to 256 bytes"),
        ({"value": {"boolean": True}, "step_id": "s", "finding_key": "k"}, "cannot be set with step_id"),
    ],
)
def test_bad_feedback_is_refused_with_its_cause(author, fields, fault):
    with pytest.raises(wakeline.InvalidArgument, match=fault):
        author.client.feedback.SetFeedback(pb.SetFeedbackRequest(run_id="r", name="n", **fields))


def test_an_unknown_run_or_step_is_not_found_and_stores_nothing(author, state):
    with pytest.raises(wakeline.NotFound, match="No such run"):
        author.client.add_feedback("r", "helpful", False, wait=0.3)
    assert state.rows() == {}
    author.record({})
    with pytest.raises(wakeline.NotFound, match="no such step"):
        author.client.add_feedback("r", "helpful", False, step_id="s", wait=0)


def test_the_client_waits_for_a_trace_and_its_span(author, trace):
    on_their_way = [trace.agent(1), trace.chat(2, 1)]
    with mock.patch("wakeline._sans_io.time") as clock:
        clock.sleep = lambda _: author.export(on_their_way.pop(0))
        stored = author.client.add_feedback(trace.id, "helpful", False, step_id=step_id(2))
    assert (on_their_way, list(author.client.list_feedback(trace.id))) == ([], [stored])


def test_the_asyncio_client_does_the_same(author):
    async def give_and_remove():
        async with wakeline.AsyncClient(token=author.token, addresses={"trajectory": author.at.grpc}) as client:
            stored = await client.add_feedback("r", "score", 0.5, comment="Half")
            assert [each async for each in client.list_feedback("r")] == [stored]
            return stored.value.number, await client.remove_feedback("r", "score")

    author.record({})
    assert (run_apart(give_and_remove()), listed(author)) == ((0.5, True), [])


def test_a_full_run_takes_changes_but_no_more_feedback(author, state):
    author.record({})
    author.client.add_feedback("r", "helpful", True)
    copy_under_other_authors(state, "r", MAX_PER_RUN - 2)

    def is_stored(number):
        try:
            return bool(author.client.add_feedback("r", f"racing-{number}", True))
        except wakeline.FailedPrecondition as error:
            return "10,000 items of feedback" not in str(error)

    with ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(is_stored, range(4))) == 1
    author.client.add_feedback("r", "helpful", False)
    assert len(set(listed(author))) == MAX_PER_RUN


def test_runs_are_filtered_by_name_value_and_comparison(author, operator, endpoints_for, state):
    for number, (helpful, score) in enumerate([(False, 0.2), (True, 0.5), (False, 3), (True, "3")]):
        run_id = f"r{number}"
        author.record({"start_time": at(number), "steps": [step("s")], "labels": {"n": run_id}}, run_id=run_id)
        author.client.add_feedback(run_id, "helpful", helpful)
        operator.client.add_feedback(run_id, "helpful", helpful, step_id="s")
        author.client.add_feedback(run_id, "score", score)
    author.record({}, run_id="unjudged")
    expected = {
        ("helpful",): ["r3", "r2", "r1", "r0"],
        ("helpful=false",): ["r2", "r0"],
        ("score=3.0",): ["r3", "r2"],
        ("score<0.5",): ["r0"],
        ("score<=0.5",): ["r1", "r0"],
        ("score>0.5",): ["r2"],
        ("score>=0.5", "helpful=true"): ["r1"],
        ("helpful=false", "score=3"): ["r2"],
        ("other",): [],
    }
    for filters, run_ids in expected.items():
        assert found(author, *filters, page_size=1) == found(operator, *filters) == run_ids, filters
        assert found(endpoints_for("colleague"), *filters) == found(operator, *filters, owner="colleague") == []
    for more in ({"labels": {"n": "r0"}}, {"id_prefix": "r0"}, {"end_time": at(2)}):
        assert found(operator, "helpful=false", **more) == ["r0"]
    # A range with this many items is read through another index.
    copy_under_other_authors(state, "r0", _SORTED_IN_MEMORY)
    assert found(author, "score<1", page_size=1) == found(operator, "score<1") == ["r1", "r0"]
    with pytest.raises(wakeline.InvalidArgument, match="must be a number"):
        author.run_ids(feedback=[{"name": "score", "comparison": "COMPARISON_LESS"}])


def test_a_subrun_is_found_by_its_feedback_and_takes_it_when_its_root_is_deleted(author, state):
    author.record({})
    author.record({"parent_run_id": "r", "root_run_id": "r"}, run_id="r.part")
    author.client.add_feedback("r.part", "helpful", False)
    assert (author.run_ids(), found(author, "helpful=false")) == (["r"], ["r.part"])
    author.delete("r")
    state.wait_for_rows({"run_ids": 2})


def test_feedback_follows_a_trace_whose_root_changes_its_owner_and_start(author, operator, trace):
    operator.export(trace.chat(5, 1))
    author.record({"start_time": at(3)})
    for run_id in (trace.id, "r"):
        operator.client.add_feedback(run_id, "helpful", False)
    assert (found(author, "helpful=false"), found(operator, "helpful=false")) == (["r"], [trace.id, "r"])
    operator.export(trace.span(1, 0, {"user.id": "author"}))
    assert found(author, "helpful=false") == found(operator, "helpful=false") == ["r", trace.id]


def test_deletion_and_retention_take_a_runs_feedback(author, operator, state):
    for run_id in ("deleted", "expired"):
        author.record({"start_time": at()}, run_id=run_id)
        operator.client.add_feedback(run_id, "helpful", False, comment=SECRET)
    author.delete("deleted")
    assert found(operator, "helpful") == ["expired"]
    with pytest.raises(wakeline.NotFound):
        listed(author, "deleted")
    state.age("expired", timedelta(days=31))
    retention = UpdateTenantSettingsRequest(retention=timedelta(days=30))
    operator.client.tenant_settings("trajectory").UpdateTenantSettings(retention)
    state.wait_for_rows({"run_ids": 1})


def test_a_deleted_session_takes_the_comments_and_leaves_the_values(author, operator, state):
    author.record({"session_id": "chat"})
    operator.client.add_feedback("r", "helpful", False, comment=SECRET)
    copy_under_other_authors(state, "r", 600)
    state.deliver(SessionDeleted(session_id="chat", owner="author"))
    assert {(value, comment) for value, _, comment in listed(author)} == {("helpful=false", "")}
    with pytest.raises(wakeline.FailedPrecondition, match="cannot have a comment"):
        author.client.add_feedback("r", "helpful", True, comment=SECRET)
    author.client.add_feedback("r", "helpful", True)
    eventually(lambda: not state.holds(SECRET))
    assert found(author, "helpful=false", "helpful=true") == ["r"]


def test_erasing_a_user_takes_what_they_gave_and_what_their_runs_got(author, operator, state, erase_user):
    operator.record({"owner": "leaver"}, run_id="theirs")
    operator.client.add_feedback("theirs", "helpful", False, comment=SECRET)
    author.record({})
    operator.client.add_feedback("r", "helpful", False, comment=SECRET, author="leaver")
    author.client.add_feedback("r", "helpful", True, comment="Kept")
    erase_user("leaver")
    assert listed(author) == [("helpful=true", "author", "Kept")]
    assert (state.holds(SECRET), state.holds("leaver")) == (False, False)


@pytest.mark.parametrize("text", ["n=false", "n=0.1", "n=1e+30", "n=a=b", "n=nan", 'n="007"', 'n="True"', 'n="=a "'])
def test_what_is_shown_reads_back_as_the_same_value(text):
    assert judgement(pb.Feedback(name="n", value=parse_filter(text).value)) == text


@pytest.mark.parametrize("text", ["=x", "n=", "n<low", "n>true", "n==1", " "])
def test_a_malformed_filter_is_refused(text):
    with pytest.raises(ValueError, match="NAME=VALUE"):
        parse_filter(text)


def test_the_commands_add_show_filter_and_remove(tenant, author, trace):
    shell = Shell.of(tenant, "author", "member")
    author.record({"steps": [step("s", "Hello")]}, run_id="refund")
    author.export(trace.agent(1))
    assert shell.json("feedback list refund") == {"feedback": []}
    added = shell("feedback add ref --name helpful --value false --comment", "Made \x1b[2Jup")
    assert added == "Recorded helpful=false on the run, from author.\n"
    assert shell.json("feedback add ref --step s --name score --value -2")["value"] == {"number": -2}
    assert shell.json(f"feedback add {trace.id} --name tone --value curt")["value"] == {"category": "curt"}
    for command in ("runs show ref", "why ref", "feedback list ref"):
        printed = shell(command)
        assert [text in printed for text in ("helpful=false", "step s", "Made", "\x1b")] == [True, True, True, False]
        assert [each["name"] for each in shell.json(command)["feedback"]] == ["score", "helpful"]
    assert shell.json("runs export ref")["extra"]["feedback"] == shell.json("feedback list ref")["feedback"]
    matching = shell.json("runs list --feedback helpful=false --feedback score<0")["runs"]
    assert [each["run_id"] for each in matching] == ["refund"]

    assert "NAME=VALUE" in shell.fails(2, "runs list --feedback helpful=")
    assert "No run has the id" in shell.fails(3, "feedback add missing --name helpful --value true")
    assert "no finding" in shell.fails(3, "feedback add ref --finding typo --name helpful --value true")
    assert "no feedback named score" in shell.fails(3, "feedback remove ref --name score")
    assert json.loads(shell("feedback remove ref --name helpful --json")) == {"deleted": True}
    assert shell.json("runs list --feedback helpful") == {"runs": []}

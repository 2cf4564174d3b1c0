"""Model call observations hold only metadata, and add up to the right usage summaries."""

import pytest

import wakeline
from tests.trajectory.run_builders import at, call, event, reported
from tests.trajectory.service_client import flags
from wakeline._usage_tally import Tally
from wakeline.trajectory.v1.observation_pb2 import ModelCall
from wakeline.type.v1.options_pb2 import FORMAT_DECIMAL, FORMAT_NAME
from wakeline_chassis.proto_validation import rules_of

DAY = 86_400
MARKERS = (
    "https://marker.example/v1",
    "Bearer marker",
    "The marker model said no.",
    "sk-marker0123456789abcdefghij",
    "user:marker@proxy.example",
    "eyJmarkerMarker.eyJmarker.marker",
)


def writable_strings(message, path=()):
    for field in message.fields:
        if field.message_type and field.name not in ("summary", "usage"):
            yield from writable_strings(field.message_type, (*path, field.name))
        elif field.type in (field.TYPE_STRING, field.TYPE_BYTES):
            yield (*path, field.name), field


def test_no_field_of_an_observation_takes_a_url_a_key_or_prose(author, state):
    fields = dict(writable_strings(ModelCall.DESCRIPTOR))
    assert len(fields) >= 12
    for (*holders, name), field in fields.items():
        assert rules_of(field).format in (FORMAT_NAME, FORMAT_DECIMAL)
        for marker in MARKERS:
            observed = ModelCall(**call("c"), price={"input": "1", "output": "1"})
            holder = getattr(observed, holders[0]) if holders else observed
            setattr(holder[0] if holders == ["events"] else holder, name, marker)
            with pytest.raises(wakeline.InvalidArgument, match=name) as refusal:
                author.record({"calls": [observed]})
            assert "marker" not in refusal.value.message
    assert state.rows() == {}


def test_a_spans_text_stays_out_of_its_observation(author, trace):
    for number, marker in enumerate(MARKERS, 1):
        span = trace.chat(number, 0, {"gen_ai.provider.name": marker}, model=marker, response=marker, input=1)
        span.status.code, span.status.message = 2, marker
        author.export(span)
    calls = author.calls(trace.id)
    assert len(calls) == len(MARKERS)
    assert all(each.failure_kind and b"marker" not in each.SerializeToString() for each in calls)


def test_calls_are_listed_by_id_and_events_by_time_with_all_that_was_observed(author):
    detailed = event(
        1,
        "ATTEMPT_FINISHED",
        backend="azure-eu",
        profile="reviewer",
        model="us.anthropic.claude-v2:1@2025",
        generation=1,
        attempt=2,
        dispatched=True,
        **{name: {"seconds": 3} for name in ("capacity_wait", "generation_time", "retry_delay", "duration")},
        outcome="OUTCOME_FAILED",
        failure_kind="FAILURE_KIND_RATE_LIMITED",
        status_code=429,
        retries_exhausted=True,
    )
    about = {
        "context": {"stage": "plan", "section": 0, "batch": 2},
        "prompt": {"id": "p", "version": "1", "hash": "ab"},
    }
    tied = [event(sequence, "ATTEMPT_STARTED") | {"time": at(0)} for sequence in (3, 2)]
    given = {"call_id": "a", "start_time": at(0), "end_time": at(7), **about}
    author.record({"calls": [call("b"), given | {"events": [detailed, *tied]}]})
    first, second = author.calls("r", page_size=1)
    first.ClearField("summary")
    assert first == ModelCall(**given, events=[*tied[::-1], detailed], wall_time={"seconds": 7})
    assert second.call_id == "b"


STARTED = event(1, "ATTEMPT_STARTED", attempt=1, dispatched=True)


@pytest.mark.parametrize(
    ("events", "tokens", "effort"),
    [
        pytest.param([], (0, True, True), (0, 0, 0), id="no event"),
        pytest.param([event(1, "CALL_FINISHED", usage=reported(input=9))], (0, True, True), (0, 0, 0), id="no attempt"),
        pytest.param([event(1, "CALL_FINISHED", attempt=2)], (0, True, True), (2, 1, 0), id="nothing dispatched"),
        pytest.param([STARTED], (0, False, False), (1, 0, 0), id="no terminal event"),
        pytest.param([STARTED, event(2, "CALL_FINISHED")], (0, False, False), (1, 0, 0), id="no usage"),
        pytest.param(
            [STARTED, event(2, "CALL_FINISHED", usage=reported(input=0))], (0, True, True), (1, 0, 0), id="zero"
        ),
        pytest.param(
            [
                event(4, "CALL_FINISHED", usage=reported(input=30)),
                event(3, "CALL_FINISHED", usage=reported(input=50)),
                event(2, "ATTEMPT_FINISHED", attempt=3, usage=reported(input=10)),
                event(1, "ATTEMPT_STARTED", generation=1, attempt=1, dispatched=True),
            ],
            (30, True, True),
            (4, 2, 1),
            id="the last terminal event alone",
        ),
        pytest.param(
            [event(1, "CALL_FINISHED", attempts=6, transient_retries=3, structural_repairs=2, usage=reported(input=7))],
            (7, True, True),
            (6, 3, 2),
            id="totals without their events",
        ),
    ],
)
def test_a_calls_events_decide_its_counts(author, events, tokens, effort):
    run = author.record({"calls": [{"call_id": "c", "events": events}]})
    assert (run.model_calls, flags(run.usage.input)) == (1, tokens)
    assert (run.provider_attempts, run.transient_retries, run.structural_repairs) == effort


def test_what_is_unknown_is_never_zero(author):
    run = author.record({"calls": [call("silent")]})
    assert (run.usage.input.known, run.cost.known) == (False, False)
    run = author.record({"calls": [call("unpriced", model="home-made", input=5, output=0)]})
    assert (flags(run.usage.input), run.cost.known) == ((5, True, False), False)


def test_a_sum_too_large_for_its_field_is_at_least():
    assert flags(Tally.figure("input", 2**64).usage().input) == (2**63 - 1, True, False)


def spend(writer, run_id, tokens, *, day=0, model="gpt-4o", **header):
    writer.record(
        {"start_time": at(day * DAY), "calls": [call("c", model, input=tokens, output=0)], **header}, run_id=run_id
    )


def inputs(groups):
    return {key: summary.usage.input.value for key, summary in groups.items()}


def test_a_periods_usage_groups_by_day_agent_model_and_user(author, endpoints_for, operator):
    spend(author, "1", 1, agent_id="triage")
    spend(author, "2", 10, day=1, agent_id="review", model="o3")
    author.record({"calls": [call("second model", input=100, output=0) | {"call_id": "d"}]}, run_id="2")
    spend(endpoints_for("colleague"), "3", 1000, day=2)

    assert inputs(operator.groups("DAY", page_size=2)) == {"2025-07-01": 1, "2025-07-02": 110, "2025-07-03": 1000}
    assert inputs(operator.groups("AGENT", page_size=1)) == {"": 1000, "review": 110, "triage": 1}
    assert inputs(operator.groups("MODEL")) == {"": 0, "gpt-4o": 1101, "o3": 10}
    assert inputs(operator.groups("USER")) == {"author": 111, "colleague": 1000}
    assert inputs(operator.groups("USER", model="gpt-4o", last_day="2025-07-02")) == {"author": 101}
    assert operator.summary(first_day="2025-07-02", last_day="2025-07-02").usage.input.value == 110
    assert operator.summary(group_by="USAGE_GROUPING_DAY", page_size=1).runs == 3
    assert inputs(author.groups("AGENT")) == {"review": 110, "triage": 1}
    assert (author.summary().runs, author.summary(owner="colleague").runs) == (2, 0)
    assert flags(operator.summary(first_day="2030-01-01").cost) == ("0", True, True)
    for bad in ({"first_day": "2025-02-30"}, {"first_day": "2025-02-02", "last_day": "2025-02-01"}):
        with pytest.raises(wakeline.InvalidArgument, match="_day"):
            operator.summary(**bad)


def test_a_summary_includes_the_descendants_that_the_caller_may_see(author, operator):
    spend(author, "grandchild", 100, parent_run_id="child", agent_id="leaf")
    spend(author, "child", 10, parent_run_id="root")
    spend(author, "root", 1, parent_run_id="grandchild")
    spend(operator, "foreign", 1000, parent_run_id="child", owner="colleague")
    spend(author, "unrelated", 10_000)
    assert author.summary(run_id="root").usage.input.value == 1
    assert inputs(author.groups("AGENT", run_id="root", include_descendants=True, page_size=1)) == {"": 11, "leaf": 100}
    assert operator.summary(run_id="root", include_descendants=True).usage.input.value == 1111
    assert (author.run_ids(parent_run_id="child"), len(operator.run_ids(parent_run_id="child"))) == (["grandchild"], 2)
    with pytest.raises(wakeline.NotFound):
        author.summary(run_id="foreign")

"""The turn's state machine, without a database."""

from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from wakeline.history.v1.entry_pb2 import Entry
from wakeline.runtime.v1.service_pb2 import LaunchSettings
from wakeline.trajectory.v1.run_pb2 import RunRecord, Step
from wakeline_runtime.store.records import RUNNING, Execution, Run
from wakeline_runtime.turn.state import InvalidTransition, Phase, TurnState

EXECUTION = Execution("execution", "owner", "session", "profile", LaunchSettings(), "default", datetime.now(UTC))
RUN = Run("run", "execution", 1, "input", b"")


def take(state, now=0.0, **options):
    return state.take_changes(now=now, elapsed_seconds=7, **options)


def in_phase(phase):
    """Returns a state with nothing uncommitted, as a replica loads it at a takeover."""
    state = TurnState(EXECUTION, RUN)
    if phase is not Phase.OPENING:
        state.open_in_session(4, "fourth", model="model")
    if phase is Phase.APPENDING:
        state.queue_append([Entry(entry_id="a")])
    return TurnState(EXECUTION, state.run)


@pytest.fixture
def state():
    return in_phase(Phase.WORKING)


@pytest.mark.parametrize("phase", Phase)
def test_the_phase_follows_from_the_stored_run(phase):
    assert in_phase(phase).phase is phase


@pytest.mark.parametrize("phase", Phase)
@pytest.mark.parametrize(
    ("transition", "allowed"),
    [
        (lambda state: state.pin_model({"model": "other"}), {Phase.OPENING}),
        (lambda state: state.open_in_session(0, "", model=None), {Phase.OPENING}),
        (lambda state: state.queue_append([Entry()]), {Phase.WORKING, Phase.APPENDING}),
        (lambda state: state.rebase_append(9, "ninth"), {Phase.APPENDING}),
        (lambda state: state.confirm_append(9, "ninth"), {Phase.APPENDING}),
        (lambda state: state.begin_model_call(), {Phase.WORKING, Phase.APPENDING}),
        (lambda state: state.begin_non_idempotent_call("a"), {Phase.WORKING}),
    ],
)
def test_a_transition_in_the_wrong_phase_is_refused_and_changes_nothing(phase, transition, allowed):
    state = in_phase(phase)
    if phase in allowed:
        transition(state)
        assert take(state).run
    else:
        with pytest.raises(InvalidTransition, match=f"The turn is {phase.name}, not "):
            transition(state)
        assert (state.run, take(state)) == (in_phase(phase).run, None)


def test_an_append_expects_the_last_known_head_and_keeps_its_entries_when_rebased(state):
    def pending():
        request = state.run.pending
        return request.expected_head_position, request.expected_checkpoint_id, [e.entry_id for e in request.entries]

    state.queue_append([Entry(entry_id="a")])
    assert (state.run.first_position, pending()) == (5, (4, "fourth", ["a"]))
    state.rebase_append(6, "sixth")
    assert pending() == (6, "sixth", ["a"])
    state.confirm_append(7, "seventh")
    assert take(state).run == {
        "pending": None,
        "open_message": "",
        "head_position": 7,
        "head_checkpoint_id": "seventh",
        "seconds": 7,
    }


def test_changes_are_taken_once_and_hold_only_the_columns_that_changed(state):
    assert [state.begin_model_call(), state.begin_model_call()] == [1, 2]
    for _ in range(2):
        state.add_tokens(10)
        state.add_cost(Decimal("0.1"))
    state.mark_running()
    changes = take(state)

    assert changes.run == {"model_calls": 2, "tokens": 20, "cost": Decimal("0.2"), "seconds": 7}
    assert changes.execution == {"status": RUNNING}
    assert [(event.run_id, event.status_changed.status) for event in changes.events] == [("", RUNNING)]
    assert take(state) is None
    assert take(state, even_if_empty=True).run == {"seconds": 7}


def test_only_consecutive_replies_that_need_repair_are_counted(state):
    counts = []
    for needs_repair in (True, True, False, True):
        state.accept_reply(needs_repair=needs_repair, was_cut_off=False)
        counts.append(state.run.malformed_replies)
    assert counts == [1, 2, 0, 1]


def test_a_second_summary_waits_for_the_next_reply(state):
    state.finish_summarizing()
    assert (state.run.settled_position, state.run.settled_checkpoint_id) == (0, "")
    state.accept_reply(needs_repair=False, was_cut_off=False)
    assert (state.run.settled_position, state.run.settled_checkpoint_id) == (4, "fourth")


def test_streamed_text_is_joined_into_events_of_bounded_size(state):
    for text, thinking in [("hm", True), ("Hel", False), ("lo", False), ("x" * 5000, False)]:
        state.stream_text("message", text, thinking)
    streamed = [(event.run_id, event.text_streamed.text) for event in take(state).events]
    assert streamed == [("run", text) for text in ("hm", "Hello", "x" * 4096, "x" * 904)]


def test_a_stream_is_withdrawn_once_and_only_if_it_was_not_queued_for_the_session(state):
    state.stream_text("kept", "a")
    state.queue_append([Entry()])
    state.withdraw_stream()
    state.stream_text("broken", "b")
    state.withdraw_stream()
    state.withdraw_stream()
    assert [event.text_withdrawn.message_id for event in take(state).events] == ["", "", "broken"]


def test_a_trajectory_record_that_follows_another_closely_is_held_in_the_run_until_it_is_due(state):
    state.record_steps(Step(step_id="a"))
    assert [step.step_id for step in take(state, now=0).trajectory.steps] == ["a"]
    for step_id, now in [("b", 0.1), ("c", 0.2)]:
        state.record_steps(Step(step_id=step_id))
        held = take(state, now)
    assert (held.trajectory, len(held.run["unsent_record"].steps), held.run["step_total"]) == (RunRecord(), 2, 3)
    assert take(state, now=0.3) is None

    due = take(state, now=0.5)
    assert ([step.step_id for step in due.trajectory.steps], due.run["unsent_record"]) == (["b", "c"], None)


def test_a_large_trajectory_record_is_not_held(state):
    for name in ("small", "x" * 20_000):
        state.record_steps(Step(name=name))
        assert [step.name for step in take(state).trajectory.steps] == [name]


def test_a_stale_read_does_not_undo_a_change_of_mode(state):
    state.refresh_execution(replace(EXECUTION, mcp_mode="read_only", commands=1))
    state.refresh_execution(EXECUTION)
    assert state.execution.mcp_mode == "read_only"

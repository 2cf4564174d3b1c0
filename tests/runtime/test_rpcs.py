"""The runtime's RPCs, such as Launch, Resume and Stop, as a caller sees them."""

import pytest

import wakeline
from tests.support.launch_executions import Agents, Held, in_order, of_kind, status
from tests.support.scripted_model import Say
from tests.support.sql import sql
from tests.support.tenant import Tenant
from tests.support.waiting import eventually
from wakeline.history.v1 import service_pb2 as history_pb2
from wakeline.runtime.v1 import service_pb2 as pb
from wakeline.runtime.v1.execution_pb2 import ExecutionError
from wakeline.trajectory.v1.observation_pb2 import FAILURE_KIND_CANCELLED
from wakeline.trajectory.v1.service_pb2 import RecordRunsRequest
from wakeline.type.v1.termination_pb2 import TERMINATION_COMPLETED, TERMINATION_FAILED, TERMINATION_STOPPED


def echo(request):
    return Say(f"You said {request.user_texts[-1][:20]}")


def test_a_launch_makes_an_execution_a_session_and_a_run(agents, model):
    model.answer = lambda request: Say("Hello there.", thinking="Hm.", usage=(100, 20))
    launched = agents.launch("Hello.", metadata={"ticket": "T-1"})
    events, execution, run = agents.events(launched), agents.get(launched), agents.run(launched.run_id)

    assert [status(change) for change in of_kind(events, "status_changed")] == [
        "pending",
        "starting",
        "running",
        "ready",
    ]
    assert [event.sequence for event in events] == list(range(1, execution.last_sequence + 1))
    assert "".join(piece.text for piece in of_kind(events, "text_streamed") if not piece.thinking) == "Hello there."
    assert (execution.last_answer, execution.run_ids, execution.owner) == ("Hello there.", [launched.run_id], "author")
    assert (execution.create_time, execution.url) == (launched.start_time, launched.url)
    assert launched.url.endswith(f"/executions/{launched.execution_id}")
    assert agents.transcript(launched) == [("user", "Hello."), ("thinking", "Hm."), ("assistant", "Hello there.")]
    assert (run.termination, run.tier, run.model) == (TERMINATION_COMPLETED, "gold", "scripted")
    assert run.agent_version.startswith("7-")
    assert (run.usage.total.value, run.cost.amount, dict(run.labels)) == (120, "0.0003", {"ticket": "T-1"})


def test_the_launchs_fields_and_metadata_keys_override_its_bases(agents, model):
    image = {"media_type": "image/png", "data": b"\x89PNG" * 100_000}
    base = {
        "profile": "talker",
        "prompt": "From the base.",
        "mcp_mode": "looking",
        "model": "small-chat_completions:scripted",
        "metadata": {"kept": "base", "replaced": "base"},
        "attachments": [image],
        "end_when_idle": True,
    }
    execution = agents.idle(agents.launch("", "clerk", metadata={"replaced": "launch"}, base=base))
    assert (execution.profile, execution.mcp_mode, status(execution)) == ("clerk", "looking", "completed")
    assert dict(execution.metadata) == {"kept": "base", "replaced": "launch"}
    (request,) = model.requests
    assert (request.user_texts, request.tool_names) == (["From the base."], ["desk__look", "desk__look_slowly"])
    assert "data:image/png;base64," in str(request.body), "an image larger than the context, in bytes, still fits"


def test_launch_and_resume_are_idempotent(agents, model):
    first = agents.launch(execution_id="once")
    assert agents.launch(execution_id="once") == first
    with pytest.raises(wakeline.AlreadyExists):
        agents.launch("Something else.", execution_id="once")
    run_id = agents.resume(first, "More.", "input")
    assert agents.resume(first, "More.", "input") == run_id
    with pytest.raises(wakeline.AlreadyExists):
        agents.resume(first, "Other.", "input")
    assert (agents.idle(first).run_ids, len(model.requests)) == ([first.run_id, run_id], 2)

    agents.stop(first)
    assert agents.resume(first, "More.", "input") == run_id
    with pytest.raises(wakeline.FailedPrecondition, match="launch another on its session"):
        agents.resume(first, "Too late.")


def test_the_launch_takes_no_input_id_that_a_caller_would_choose(agents):
    launched = agents.launch("Again.")
    assert agents.resume(launched, "Again.", "launch") != launched.run_id
    agents.idle(launched)


def test_a_tenant_may_have_only_so_many_executions_pending(platform, shared_sandbox, rig, model):
    with Tenant(platform, shared_sandbox, rig.crowded) as tenant, Agents(tenant.member()) as agents:
        agents.idle(ready := agents.launch())
        model.answer = held = Held(echo)
        agents.launch()
        eventually(lambda: held.waiting)
        pending = agents.launch(execution_id="pending")
        for one_more in (agents.launch, lambda: agents.resume(ready, "More.")):
            with pytest.raises(wakeline.ResourceExhausted, match="pending"):
                one_more()
        assert agents.launch(execution_id="pending") == pending
        held.release.set()
        agents.idle(pending)
        agents.idle(agents.launch())


def test_inputs_that_arrive_during_a_turn_wait_in_order(agents, model):
    model.answer = held = Held(echo)
    launched = agents.launch("one")
    eventually(lambda: held.waiting)
    run_ids = [launched.run_id, *(agents.resume(launched, prompt) for prompt in ("two", "", "four"))]
    held.release.set()
    assert agents.idle(launched).run_ids == run_ids
    assert [kind for kind, _ in agents.transcript(launched)[::2]] == ["user", "user", "continuation", "user"]
    assert [entry.turn_id for entry in agents.entries(launched)[2::2]] == run_ids
    assert [agents.run(run_id).model_calls for run_id in run_ids] == [1, 1, 1, 1]


def test_a_750_kb_message_is_stored_exactly_and_its_turn_finishes(agents, model):
    message = "Grüße,\0 世界! 🌍\r\n" * 30_000
    assert len(message.encode()) > 700_000
    launched = agents.launch()
    run_id = agents.resume(launched, message)
    assert (status(agents.idle(launched)), agents.run(run_id).termination) == ("ready", TERMINATION_COMPLETED)
    assert ("user", message) in agents.transcript(launched)


@pytest.mark.parametrize(
    ("fields", "error", "says"),
    [
        ({"profile": ""}, wakeline.InvalidArgument, "profile is required"),
        ({"profile": "hidden"}, wakeline.NotFound, "no agent profile named hidden"),
        ({"prompt": ""}, wakeline.InvalidArgument, "prompt is required"),
        ({"mcp_mode": "other"}, wakeline.InvalidArgument, "everything, looking"),
        ({"executor": "local"}, wakeline.InvalidArgument, "executor must be one of the profile's: bubblewrap"),
        ({"profile": "coder", "executor": "local"}, wakeline.FailedPrecondition, "WAKELINE_ALLOW_LOCAL_PROCESSES"),
        ({"base": {"model": "narrow:scripted"}}, wakeline.InvalidArgument, "base.model"),
        ({"base": {"effort": "high"}}, wakeline.InvalidArgument, "base.effort"),
        ({"base": {"owner": "colleague"}}, wakeline.InvalidArgument, "calling member"),
        ({"base": {"attachments": [{"data": b"x"}]}}, wakeline.InvalidArgument, r"attachments\[0\]"),
        ({"workspace": {"path": "../colleague"}}, wakeline.InvalidArgument, "path"),
        ({"workspace": {"repository_id": "secret"}}, wakeline.NotFound, "no repository named secret"),
        ({"workspace": {"repository_id": "task"}}, wakeline.NotFound, "no repository named task"),
        ({"session_id": "missing"}, wakeline.NotFound, "No such session"),
        ({"parent_run_id": "missing"}, wakeline.NotFound, "No such run"),
        ({"acp_session_id": "earlier"}, wakeline.InvalidArgument, "outside agent"),
        ({"task_id": "any"}, wakeline.PermissionDenied, "operator"),
    ],
    ids=range(17),
)
def test_a_bad_launch_is_refused_by_name_and_leaves_nothing(agents, fields, error, says):
    with pytest.raises(error, match=says):
        agents.launch(**fields)
    assert agents.runtime.ListExecutions(pb.ListExecutionsRequest()).executions == []


def test_a_member_launches_only_on_sessions_and_runs_that_they_own(agents, tenant):
    mine = agents.launch()
    agents.client.trajectory.RecordRuns(RecordRunsRequest(runs=[{"run_id": "outside"}]))
    for parent in (mine.run_id, "outside"):
        assert agents.run(agents.launch(parent_run_id=parent).run_id).parent_run_id == parent
    colleague = Agents(tenant.member("colleague"))
    for fields in ({"parent_run_id": mine.run_id}, {"parent_run_id": "outside"}, {"session_id": mine.session_id}):
        with pytest.raises(wakeline.NotFound):
            colleague.launch(**fields)
    assert Agents(tenant.operator).idle(Agents(tenant.operator).launch(session_id=mine.session_id)).owner == "author"


def test_profiles_and_executions_are_listed_for_the_caller(agents):
    profiles = {profile.name: profile for profile in agents.runtime.ListProfiles(pb.ListProfilesRequest()).profiles}
    assert "hidden" not in profiles
    assert {mode.name: mode.tools for mode in profiles["clerk"].mcp_modes} == {
        "everything": ["desk/*"],
        "looking": ["desk/look*"],
    }
    ready, ended = agents.idle(agents.launch()), agents.stop(agents.launch(profile="talker"))

    def listed(**filters):
        return list(agents.runtime.ListExecutions(pb.ListExecutionsRequest(**filters)).executions)

    ended.ClearField("undelivered_inputs")
    assert listed() == [ended, ready]
    assert listed(status=ready.status) == listed(profile="clerk") == listed(session_id=ready.session_id) == [ready]


def test_stop_cancels_the_call_in_progress_and_the_turns_that_wait(agents, model):
    model.answer = held = Held()
    launched = agents.launch()
    eventually(lambda: held.waiting)
    queued = agents.resume(launched, "Next.")
    execution = agents.stop(launched, "Changed my mind.")
    held.release.set()

    assert (status(execution), execution.error.message, execution.stopping) == ("stopped", "Changed my mind.", False)
    assert agents.stop(launched, "Again.") == execution
    assert [agents.run(each).termination for each in (launched.run_id, queued)] == [TERMINATION_STOPPED] * 2
    assert [call.failure_kind for call in agents.calls(launched.run_id)] == [FAILURE_KIND_CANCELLED]
    assert not agents.run(launched.run_id).usage.total.complete
    assert agents.transcript(launched) == [("user", "Go.")]


def test_stop_during_a_long_tool_call_with_another_queued(agents, model, desk):
    model.answer = in_order(Say(calls=[("desk__post_slowly", {}), ("desk__post", {})]))
    launched = agents.launch()
    eventually(lambda: desk.calls)
    assert status(agents.stop(launched)) == "stopped"
    first, second = agents.results(launched)
    assert ("was cancelled" in first, "was not run" in second, desk.calls) == (True, True, ["post_slowly"])
    assert [call.name for call in of_kind(agents.events(launched), "tool_call_started")] == ["desk__post_slowly"]


def test_no_call_starts_after_a_stop_that_the_running_replica_was_not_notified_of(agents, model, desk, platform):
    model.answer = in_order(Say(calls=[("desk__post_slowly", {}), ("desk__post", {})]))
    launched = agents.launch()
    eventually(lambda: desk.calls)
    stop = "UPDATE runtime.executions SET stop = $1 WHERE execution_id = $2"
    why = ExecutionError(reason="STOPPED").SerializeToString()
    sql(platform.status().postgres.url, stop, why, launched.execution_id)
    desk.release.set()
    assert (status(agents.idle(launched)), desk.calls) == ("stopped", ["post_slowly"])


def test_a_turn_whose_record_is_refused_fails_and_is_not_paid_for_again(agents, model, platform):
    url, own = platform.status().postgres.url, "refused-record"
    rule = f"CHECK (execution_id <> '{own}' OR step_total < 3) NOT VALID"
    sql(url, f"ALTER TABLE runtime.runs ADD CONSTRAINT refusal {rule}")
    try:
        launched = agents.launch(execution_id=own)
        eventually(lambda: status(agents.get(launched)) == "failed" or len(model.requests) > 1)
    finally:
        sql(url, "ALTER TABLE runtime.runs DROP CONSTRAINT refusal")
    assert (agents.get(launched).error.reason, len(model.requests)) == ("INTERNAL", 1)
    assert agents.run(launched.run_id).termination == TERMINATION_FAILED


def test_a_member_cannot_write_to_the_record_of_an_execution(agents):
    run = agents.run(agents.launch().run_id)
    for part in ({"run_id": run.run_id, "name": "Forged"}, {"run_id": "own", "execution_id": run.execution_id}):
        with pytest.raises(wakeline.PermissionDenied, match="run of an execution"):
            agents.client.trajectory.RecordRuns(RecordRunsRequest(runs=[part]))


def test_a_mode_applies_to_the_next_call_and_a_lost_tool_is_refused(agents, model, desk):
    model.answer = held = Held(in_order(Say(calls=[("desk__post", {}), ("desk__look", {})])))
    launched = agents.launch()
    eventually(lambda: held.waiting)
    assert agents.set_mode(launched, "looking").mcp_mode == "looking"
    with pytest.raises(wakeline.InvalidArgument, match="everything, looking"):
        agents.set_mode(launched, "unknown")
    held.release.set()
    agents.resume(launched)

    assert (agents.idle(launched).mcp_mode, desk.calls) == ("looking", ["look"])
    assert "refused" in agents.results(launched)[0]
    assert ["desk__post" in request.tool_names for request in model.requests] == [True, False, False]


def test_a_turn_uses_its_sessions_settings_within_the_profile(agents, model):
    launched = agents.launch(profile="talker")
    agents.idle(launched)

    def turn_with(**settings):
        mask = {"paths": [f"settings.{name}" for name in settings]}
        update = history_pb2.UpdateSessionRequest(
            session_id=launched.session_id, request_id=str(settings), update_mask=mask, settings=settings
        )
        agents.client.history.UpdateSession(update)
        agents.resume(launched, "Again.")
        return agents.idle(launched)

    assert status(turn_with(effort="high")) == "ready"
    assert turn_with(model="dearer").error.reason == "MODEL_NOT_ALLOWED"
    assert [request.body["reasoning"]["effort"] for request in model.requests] == ["low", "high"]


def test_two_executions_on_one_session_take_turns(agents, model):
    model.answer = held = Held(echo)
    first = agents.launch("one")
    eventually(lambda: held.waiting)
    second = agents.launch("two", session_id=first.session_id)
    held.release.set()
    agents.idle(second)
    assert [text for _, text in agents.transcript(first)] == ["one", "You said one", "two", "You said two"]


def test_an_idle_execution_completes_after_its_profiles_time(agents):
    launched = agents.launch(profile="hasty")
    *_, last = agents.runtime.SubscribeEvents(pb.SubscribeEventsRequest(execution_id=launched.execution_id))
    assert status(last.event.status_changed) == "completed"


def test_deleting_the_session_stops_the_execution_and_erases_its_text(platform, agents, model, desk):
    model.answer = in_order(
        Say("A secret plan.", calls=[("desk__look", {"text": "secret"}), ("desk__look_slowly", {})])
    )
    launched = agents.launch("A secret prompt.")
    agents.resume(launched, "Another secret.")
    eventually(lambda: len(desk.calls) == 2)
    agents.client.history.DeleteSession(history_pb2.DeleteSessionRequest(session_id=launched.session_id))

    execution, events = agents.idle(launched), agents.events(launched)
    assert (status(execution), execution.error.reason) == ("stopped", "SESSION_DELETED")
    assert (all(event.erased for event in events), len(of_kind(events, "tool_call_ended"))) == (True, 1)
    assert "secret" not in str([execution, events])
    digests = "SELECT launch_digest || input_digest FROM runtime.executions JOIN runtime.runs USING (execution_id)"
    left = sql(platform.status().postgres.url, f"{digests} WHERE execution_id = '{launched.execution_id}'")
    assert [row[0] for row in left] == [b"", b""], "a digest would confirm a guess at a prompt"

"""Uses a platform until all its tables hold rows. The tests rely on some of these ids in every release's dump."""

import hmac
import json
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import httpx

from tests.erasure.create_and_find_user_data import send
from tests.releases.call_log import MEMBER
from tests.releases.release_folder import SETTLED
from tests.support import entry_builders, trace_builders
from tests.support.launch_executions import Agents
from tests.support.replays import Replays, plant_divergence
from tests.support.tenant import AUTHOR, CONNECTION
from tests.support.waiting import eventually
from tests.trajectory import run_builders
from wakeline.erasure.v1 import service_pb2 as erasure
from wakeline.events.v1.service_pb2 import ListParkedEventsRequest
from wakeline.history.v1 import service_pb2 as history
from wakeline.publisher.v1 import admin_pb2 as admin
from wakeline.publisher.v1 import service_pb2 as publisher
from wakeline.publisher.v1.events_pb2 import TaskRequested
from wakeline.runtime.v1 import service_pb2 as runtime
from wakeline.runtime.v1.events_pb2 import RunEnded, RunRecorded
from wakeline.runtime.v1.replay_pb2 import CreateReplayRequest
from wakeline.tenants.v1.service_pb2 import UpdateTenantSettingsRequest
from wakeline.trajectory.v1 import service_pb2 as trajectory
from wakeline.trajectory.v1.events_pb2 import RetentionHoldsListed
from wakeline.trajectory.v1.feedback_pb2 import SetFeedbackRequest
from wakeline.trajectory.v1.regression_set_pb2 import CreateRegressionSetRequest
from wakeline_chassis.services import SERVICES
from wakeline_cli.local import default_agents_file
from wakeline_sandbox.sample import sample_change

TEXT = f"nul \0, tab \t, line \n, \\N, naïve, 日本語, {entry_builders.FAMILY}"
LABELS = {"team": "blue", "city": "Zürich"}
_CENTURY = {"seconds": 36_500 * 86_400}


def agents(model_url):
    """Spending is stored only under a budget, and only an outside agent asks for permission."""
    script = str(Path(__file__).parents[1] / "runtime" / "scripted_agent.py")
    added = [
        f"[tenants.{SETTLED}]",
        'daily_budget = "100"',
        "[profiles.outsider]",
        f"command = {json.dumps([str(Path(sys.executable).resolve()), '-I', '-S', script])}",
        f"confinement.read_only = {json.dumps([str(Path(sys.base_prefix).resolve()), script])}",
        'permissions = { edit = "ask" }',
    ]
    return default_agents_file.for_stand_in(model_url) + "\n".join(added)


def settle(tenant, writes):
    """`writes` records the calls that a later release must answer as this one first did."""
    for tell in (_sessions, _runs, _reviews, _executions, _administration):
        tell(tenant, writes)


def signed_webhook(tenant):
    """Builds a signed webhook, which verifies only if the connection's stored secret can still be decrypted."""
    body = json.dumps({"action": "created", "installation": {"id": tenant.installation_id}})
    signature = hmac.new(tenant.sandbox.app().webhook_secret.encode(), body.encode(), "sha256").hexdigest()
    headers = {"x-github-event": "star", "x-github-delivery": "later", "x-hub-signature-256": f"sha256={signature}"}
    return {"headers": headers | {"content-type": "application/json"}, "content": body}


def before_the_interruption(tenant):
    client = tenant.member()
    sessions = entry_builders.History(client)
    sessions.create("doomed")
    sessions.append(entry_builders.user(TEXT), to="doomed")
    runs = [
        {"run_id": "of-the-doomed", "session_id": "doomed", "steps": [run_builders.step("only")]},
        {"run_id": "doomed", "steps": [run_builders.step("only")]},
    ]
    client.trajectory.RecordRuns(trajectory.RecordRunsRequest(runs=runs))
    driver = Agents(client)
    for execution_id in ("forgotten", "waiting"):
        driver.run(driver.launch(profile="reviewer", execution_id=execution_id).run_id)
    opened = publisher.OpenTaskRequest(request_id="abandoned", **_unannounced_pull(tenant.connect(), "abandoned"))
    tenant.attach(tenant.operator.publisher.OpenTask(opened).task, "abandoned")


def during_the_interruption(tenant):
    """Makes calls that each leave an unsent event or unfinished work in the dump."""
    client = tenant.member()
    client.history.DeleteSession(history.DeleteSessionRequest(session_id="doomed"))
    client.trajectory.DeleteRun(trajectory.DeleteRunRequest(run_id="doomed"))
    client.trajectory.RecordRuns(trajectory.RecordRunsRequest(runs=[{"run_id": "late", **run_builders.ENDED}]))
    driver = Agents(client)
    # Not a launch, whose turn is bound at once to the model's address, and so to this day's port.
    client.runtime.Resume(runtime.ResumeRequest(execution_id="waiting", input_id="next", prompt=TEXT))
    driver.stop(driver.launch(profile="reviewer", execution_id="stopped"))
    asked = publisher.RequestReviewRequest(request_id="requested", **_unannounced_pull(tenant, "requested"))
    tenant.operator.publisher.RequestReview(asked)


def _sessions(tenant, writes):
    def append(session_id, *entries):
        return history.AppendEntriesRequest(session_id=session_id, entries=entries)

    conversation = [
        entry_builders.entry("system", "Be brief."),
        entry_builders.user(TEXT, entry_builders.IMAGE),
        entry_builders.signed("Looking it up."),
        entry_builders.call("first", '{"word": "naïve"}'),
        entry_builders.result("first", TEXT, entry_builders.TRACE),
        entry_builders.assistant("Found."),
    ]
    for request in (
        history.CreateSessionRequest(session_id="notes", name="Notes", labels=LABELS, settings={"model": "small"}),
        append("notes", *conversation),
        history.ForkSessionRequest(session_id="fork", source_session_id="notes"),
        append(
            "fork",
            entry_builders.entry("summary", "A word was found.", summary_end_position=6),
            entry_builders.call("open"),
        ),
        history.UpdateSessionRequest(session_id="notes", request_id="name", update_mask={"paths": ["name"]}, name="Ñ"),
    ):
        writes.ask(request, MEMBER)

    sessions = entry_builders.History(tenant.member())
    for session_id in ("rewound", "large", "deleted"):
        sessions.create(session_id)
        sessions.append(entry_builders.user("One."), entry_builders.assistant("Two."), to=session_id)
    writes.ask(history.RewindSessionRequest(session_id="rewound", request_id="back", position=1), MEMBER)
    sessions.append(entry_builders.assistant("Two again."), to="rewound")
    sessions.append(entry_builders.user(TEXT * (2**18 // len(TEXT.encode()) + 10)), to="large")
    value = {"key": "cart", "value": TEXT.encode()}
    shared = [value | {"app": "shop", "scope": "STATE_SCOPE_USER"}]
    writes.ask(
        history.CreateSessionRequest(session_id="shop", alias="cart", state=[value], shared_state=shared), MEMBER
    )
    sessions.append(entry_builders.user("Buy it.", run_id="recorded"), to="shop", state=[value])
    sessions.fork("orphan", "deleted")
    writes.ask(history.DeleteSessionRequest(session_id="deleted"), MEMBER)


def _runs(tenant, writes):
    rpc, trace = tenant.member().trajectory, trace_builders.Trace()
    recorded = {
        "run_id": "recorded",
        "agent_id": "own-loop",
        "labels": LABELS,
        "start_time": run_builders.at(),
        **run_builders.ENDED,
    }
    told = {"steps": [run_builders.step("short", TEXT)], "calls": [run_builders.call("only", input=100, output=20)]}
    writes.ask(trajectory.RecordRunsRequest(runs=[recorded | told]), MEMBER)
    for name, value in (("helpful", {"boolean": False}), ("score", {"number": 0.5}), ("tone", {"category": "curt"})):
        writes.ask(SetFeedbackRequest(run_id="recorded", name=name, value=value, comment=TEXT), MEMBER)
    tenant.member().create_regression_set("saved", description=TEXT)
    tenant.member().add_to_regression_set("saved", "recorded")
    tenant.operator.exempt_regression_set(f"{AUTHOR}/saved")
    writes.ask(CreateRegressionSetRequest(name="saved", description=TEXT), MEMBER)
    others = [
        {"run_id": "unfinished", "parent_run_id": "recorded", "steps": [run_builders.step("long", f"{TEXT}\n" * 300)]},
        {"run_id": "of-the-deleted", "session_id": "deleted", **told},
        {"run_id": "deleted", **told},
    ]
    rpc.RecordRuns(trajectory.RecordRunsRequest(runs=others))
    writes.ask(trajectory.DeleteRunRequest(run_id="deleted"), MEMBER)
    spans = [trace.agent(1), trace.chat(2, 1, response="reply", input=5, output=7), trace.tool(3, 1, result=TEXT)]
    httpx.post(
        f"{tenant.platform.status().services['trajectory'].http}/v1/traces",
        content=trace_builders.request(*spans).SerializeToString(),
        headers={"authorization": f"Bearer {tenant.token(AUTHOR)}", "content-type": "application/x-protobuf"},
        trust_env=False,
    ).raise_for_status()


def _reviews(tenant, writes):
    rpc = tenant.connect().operator
    task = tenant.completed(tenant.open())
    tenant.run(task)
    tenant.execution(task)
    (replayed,) = Replays(rpc).replay(task.run_id, profile="reviewer", replay_id="reviewed")
    Agents(rpc).run(replayed.run_id)
    tenant.give_thumb(task, "+1")
    tenant.delivery(tenant.open(draft=True))

    guarded = tenant.connection_request(tools={"comment": "TOOL_RULE_REQUIRE_APPROVAL"}, instructions="Be naïve.")
    revised = admin.UpdateConnectionRequest(connection_id=CONNECTION, etag="1", settings=guarded.settings)
    rpc.github_admin.UpdateConnection(revised)
    opened = publisher.OpenTaskRequest(request_id="opened", **_unannounced_pull(tenant, "guarded"))
    run = {"run_token": tenant.attach(rpc.publisher.OpenTask(opened).task, "outside")}
    comments = [publisher.CommentRequest(key=key, body=f"Naïve, and {key}.") for key in ("approved", "waiting")]
    tools = tenant.client(run["run_token"]).publisher
    tools.Comment(comments[0])
    (approval,) = rpc.github_admin.ListApprovals(admin.ListApprovalsRequest()).approvals
    writes.ask(admin.DecideApprovalRequest(approval_id=approval.approval_id, status="APPROVAL_STATUS_APPROVED"))
    published = publisher.GetPublicationRequest(publication_id=approval.publication_id)
    eventually(lambda: rpc.publisher.GetPublication(published).publication.receipt.objects)
    tools.Comment(comments[1])
    # These answer with what has become of the write, so they are recorded once that is settled.
    writes.ask(comments[0], run)
    writes.ask(opened)


def _executions(tenant, writes):
    driver = Agents(tenant.member())
    idle = writes.ask(runtime.LaunchRequest(execution_id="idle", profile="reviewer", prompt=TEXT), MEMBER)
    driver.run(idle.run_id)
    driver.run(writes.ask(runtime.ResumeRequest(execution_id="idle", input_id="next", prompt="More?"), MEMBER).run_id)

    outside = driver.launch(json.dumps([["ask", "edit", "Edit a.py"]]), "outsider", execution_id="outside")
    for told in driver.runtime.SubscribeEvents(
        runtime.SubscribeEventsRequest(execution_id="outside", until_idle=True), timeout=120
    ):
        if asked := told.event.permission_requested.permission_id:
            writes.ask(runtime.AnswerPermissionRequest(execution_id="outside", permission_id=asked, allow=True), MEMBER)
    assert not (ended := driver.get(outside)).error.reason, ended.error
    driver.run(outside.run_id)
    driver.stop(outside)

    replays = Replays(driver.client)
    asked = CreateReplayRequest(
        replay_id="replayed", run_ids=[idle.run_id, "unfinished"], profile="reviewer", max_cost="1"
    )
    replayed, _ = replays.runs(replays.ended(replays.service.CreateReplay(asked).replay))
    driver.run(replayed.run_id)
    plant_divergence(tenant, replayed, TEXT)
    # A repeat returns the replay as it is by then, so the call is recorded once it has ended.
    writes.ask(asked, MEMBER)


def _administration(tenant, writes):
    rpc = tenant.operator
    entry_builders.History(tenant.member("leaver")).create("of-the-leaver")
    erase = erasure.EraseRequest(erasure_id="departure", user="leaver", goal=erasure.STAGE_FINISHED)
    eventually(lambda: all(rpc.erasure(name).Erase(erase).stage == erase.goal for name in SERVICES))
    writes.ask_each_server(erase)

    for name in ("session-history", "trajectory"):
        rpc.tenant_settings(name).UpdateTenantSettings(UpdateTenantSettingsRequest(retention=_CENTURY))
    writes.ask_each_server(UpdateTenantSettingsRequest(calls_per_second=1500))

    # Each lacks a required field.
    unfit = {
        "session-history": RetentionHoldsListed(),
        "trajectory": RunRecorded(),
        "runtime": TaskRequested(owner=AUTHOR),
        "github-publisher": RunEnded(),
    }
    for event in unfit.values():
        send(tenant, event)
    eventually(
        lambda: all(rpc.parked_events(name).ListParkedEvents(ListParkedEventsRequest()).events for name in unfit)
    )


def _unannounced_pull(tenant, repository):
    with sample_change() as change:
        pull = tenant.open(nullcontext(replace(change, repository=repository)), deliver=False)
    return {"repository": pull.repository, "number": pull.number, "reviewer": "review"}

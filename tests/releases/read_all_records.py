"""Reads, through the API, every record of the sample tenant whose work has finished."""

from tests.releases.call_log import MEMBER
from tests.support.entry_builders import FORMATS
from wakeline.events.v1.service_pb2 import ListParkedEventsRequest
from wakeline.history.v1 import service_pb2 as history
from wakeline.publisher.v1 import admin_pb2 as admin
from wakeline.publisher.v1 import service_pb2 as publisher
from wakeline.publisher.v1.outcome_pb2 import SummarizeFindingsRequest
from wakeline.runtime.v1 import replay_pb2 as replays
from wakeline.runtime.v1 import service_pb2 as runtime
from wakeline.tenants.v1.service_pb2 import GetTenantSettingsRequest
from wakeline.trajectory.v1 import feedback_pb2 as feedback
from wakeline.trajectory.v1 import regression_set_pb2 as sets
from wakeline.trajectory.v1 import service_pb2 as trajectory

_PARTS = {"input": "STEP_PART_INPUT", "output": "STEP_PART_OUTPUT", "messages": "STEP_PART_MESSAGES"}
_COLLEAGUE = MEMBER | {"user": "colleague"}


def read_everything(recording):
    for read in (_sessions, _runs, _reviews, _executions, _replays):
        read(recording)
    recording.ask_each_server(GetTenantSettingsRequest())
    recording.ask_each_server(ListParkedEventsRequest())
    paged = [message.DESCRIPTOR.name for message in recording.heard if getattr(message, "next_page_token", "")]
    assert not paged, f"Ask for larger pages, because a page token need not outlive its release: {paged}"


def _sessions(recording):
    ask = recording.ask
    for session in ask(history.ListSessionsRequest()).sessions:
        named = {"session_id": session.session_id}
        for entry in ask(history.ListEntriesRequest(**named)).entries:
            for part in entry.parts:
                if part.HasField("reference"):
                    ask(history.ReadContentRequest(**named, content_id=part.reference.content_id))
    for form in FORMATS:
        ask(history.RenderContextRequest(session_id="notes", format=form))
    ask(history.GetSessionRequest(session_id="notes"), MEMBER)
    ask(
        history.LoadSessionRequest(session_id="any", alias="cart", start_position=1, max_state_values=9, app="shop"),
        MEMBER,
    )
    ask(history.ListStateRequest(session_ids=["shop"]))
    ask(history.ListSharedStateRequest(app="shop"), MEMBER)
    ask(history.ListRunEntriesRequest(run_id="recorded"))
    ask(history.ListEarlierHeadsRequest(session_id="rewound"))
    ask(history.ListSessionsRequest(labels={"team": "blue"}), MEMBER)
    ask(history.ListSessionsRequest(source_session_id="notes"))
    ask(history.WatchSessionRequest(session_id="rewound", after_position=0), take=2)
    recording.ask_in_vain(history.GetSessionRequest(session_id="notes"), _COLLEAGUE)
    for gone in ("deleted", "of-the-leaver"):
        recording.ask_in_vain(history.GetSessionRequest(session_id=gone))


def _runs(recording):
    ask = recording.ask
    for run in ask(trajectory.ListRunsRequest()).runs:
        named = {"run_id": run.run_id}
        ask(trajectory.GetRunRequest(**named))
        ask(feedback.ListFeedbackRequest(**named))
        ask(feedback.BatchListFeedbackRequest(run_ids=[run.run_id]))
        ask(trajectory.BatchListStepsRequest(run_ids=[run.run_id]))
        ask(publisher.ListRunReviewsRequest(run_ids=[run.run_id]))
        for step in ask(trajectory.ListStepsRequest(**named)).steps:
            cut = [part for name, part in _PARTS.items() if getattr(step, name).truncated and not run.erased]
            for part in cut + ["STEP_PART_SPAN"] * run.traced:
                ask(trajectory.ReadStepRequest(**named, step_id=step.step_id, part=part))
                ask(trajectory.ListStepTextsRequest(**named, step_ids=[step.step_id], part=part))
        for call in ask(trajectory.ListObservationsRequest(**named)).calls:
            if run.agent_id == "reviewer":
                assert ask(runtime.ReadModelRequestRequest(**named, call_id=call.call_id)).exact
    for each in ask(sets.ListRegressionSetsRequest()).regression_sets:
        ask(sets.GetRegressionSetRequest(name=each.name, owner=each.owner))
        ask(sets.ListRegressionSetRunsRequest(name=each.name, owner=each.owner))
    ask(trajectory.GetStepRequest(run_id="recorded", step_id="short"), MEMBER)
    ask(trajectory.ListRunsRequest(labels={"team": "blue"}), MEMBER)
    for grouping in ("DAY", "AGENT", "MODEL", "USER"):
        ask(trajectory.SummarizeUsageRequest(group_by=f"USAGE_GROUPING_{grouping}"))
    recording.ask_in_vain(trajectory.GetRunRequest(run_id="recorded"), _COLLEAGUE)
    recording.ask_in_vain(trajectory.GetRunRequest(run_id="deleted"))


def _reviews(recording):
    ask = recording.ask
    for connection in ask(admin.ListConnectionsRequest()).connections:
        named = {"connection_id": connection.connection_id}
        ask(admin.GetConnectionRequest(**named))
        ask(admin.ListPolicyRevisionsRequest(**named, reviewer="review"))
        ask(admin.ListAccountLinksRequest(**named))
    for delivery in ask(admin.ListDeliveriesRequest()).deliveries:
        ask(admin.GetDeliveryRequest(delivery_id=delivery.delivery_id))
    ask(SummarizeFindingsRequest(group_by="FINDING_GROUPING_MODEL"))
    for task in ask(publisher.ListTasksRequest()).tasks:
        ask(publisher.GetTaskRequest(task_id=task.task_id))
    for publication in ask(admin.ListPublicationsRequest()).publications:
        ask(publisher.GetPublicationRequest(publication_id=publication.receipt.publication_id))
    ask(admin.ListApprovalsRequest())
    ask(admin.ListActivityRequest())


def _executions(recording):
    for execution in recording.ask(runtime.ListExecutionsRequest()).executions:
        named = {"execution_id": execution.execution_id}
        recording.ask(runtime.GetExecutionRequest(**named))
        recording.ask(runtime.SubscribeEventsRequest(**named, until_idle=True))
        if execution.last_answer:
            recording.ask(runtime.ReadTurnTextRequest(**named, text="TURN_TEXT_ANSWER"))


def _replays(recording):
    for replay in recording.ask(replays.ListReplaysRequest()).replays:
        recording.ask(replays.GetReplayRequest(replay_id=replay.replay_id))
        for replayed in recording.ask(replays.ListReplayRunsRequest(replay_id=replay.replay_id)).runs:
            if replay.replay_id == "reviewed":
                recording.ask(publisher.GetReplayedReviewRequest(run_id=replayed.run_id))

"""A review as the source of a replay. The publisher serves the pull request as the original review saw it."""

from dataclasses import dataclass, replace

import wakeline
from wakeline import _imported_runs
from wakeline.history.v1.entry_pb2 import Part
from wakeline.publisher.v1.review_context_pb2 import ReviewInputs
from wakeline.publisher.v1.service_pb2 import AttachReplayRequest
from wakeline.runtime.v1.execution_pb2 import ExecutionError
from wakeline_runtime.replays import reasons
from wakeline_runtime.replays.reasons import Skipped
from wakeline_runtime.replays.recorded_calls import RecordedCall
from wakeline_runtime.replays.source_reader import SessionSource, SourceInput, StepSource
from wakeline_runtime.store.replay_records import Replay
from wakeline_runtime.tools.publisher_client import REFUSALS
from wakeline_runtime.tools.publisher_tool_names import READS, SUBMIT_VERDICTS, WRITES


@dataclass(frozen=True, slots=True)
class ReviewSource:
    run_id: str
    # None unless this platform's runtime made the review.
    session: SessionSource | None = None
    # What another platform's review was given, from its imported record.
    inputs: ReviewInputs | None = None

    def attach_request(self, replay: Replay, run_id: str) -> AttachReplayRequest:
        return AttachReplayRequest(run_id=run_id, source_run_id=self.run_id, owner=replay.owner, inputs=self.inputs)

    async def input(self, client: wakeline.AsyncClient, tenant: str, replay: Replay, session_id: str) -> SourceInput:
        """Asks the publisher whether the review can be replayed, before anything is spent on it."""
        # The replay's run has no id yet, and any unused one serves.
        request = self.attach_request(replay, session_id)
        request.validate_only = True
        try:
            task = (await client.acting_for(tenant, replay.member).publisher.AttachReplay(request)).task
        except REFUSALS as refusal:
            raise Skipped(ExecutionError(reason=refusal.reason, message=refusal.message)) from None
        given = SourceInput([Part(text=task.prompt)], pull_request=f"{task.repository}#{task.number}")
        # A task that is opened again continues the conversation of its earlier run.
        if self.session and self.session.execution.source_session_id:
            return replace(given, checkpoint_id=(await self.session.input()).checkpoint_id)
        return given

    async def calls(self) -> list[RecordedCall]:
        """Returns the calls of the workspace and of configured MCP servers. The publisher answers its own anew."""
        if not (self.session and self.session.run.head_checkpoint_id):
            return []
        return [call for call in await self.session.calls() if call.tool not in (*READS, *WRITES, SUBMIT_VERDICTS)]


async def as_review(source: SessionSource | StepSource) -> ReviewSource | None:
    """Returns None unless a source run worked on a task, here or on another platform."""
    if isinstance(source, SessionSource):
        # The later turns of a task's execution are ordinary ones.
        return ReviewSource(source.run.run_id, source) if source.execution.task_id and source.run.number == 1 else None
    run = source.record.run
    if not (_imported_runs.is_imported(run) and run.pull_request):
        return ReviewSource(run.run_id) if run.task_id else None
    review = (await source.client.explain.run(run.run_id, steps=False)).review
    if not (review and review.HasField("inputs")):
        raise Skipped(reasons.REVIEW_INPUTS_MISSING)
    return ReviewSource(run.run_id, inputs=review.inputs)

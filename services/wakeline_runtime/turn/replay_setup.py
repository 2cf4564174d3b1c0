"""Prepares what a replay's turn needs of its source run: the recorded tool calls, and whose data it worked on."""

from dataclasses import dataclass

import wakeline
from wakeline.publisher.v1.service_pb2 import AttachReplayRequest
from wakeline.type.v1.termination_pb2 import TERMINATION_STOPPED
from wakeline_chassis.database.transaction import Transaction
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.replays import reasons
from wakeline_runtime.replays.reasons import Skipped
from wakeline_runtime.replays.review_source import as_review
from wakeline_runtime.replays.source_reader import SessionSource, open_source
from wakeline_runtime.replays.tools import ReplayTools
from wakeline_runtime.store import replays
from wakeline_runtime.store.replay_records import Replay, ReplayCall, ReplayRun
from wakeline_runtime.turn.transcript_writer import TranscriptWriter


@dataclass(frozen=True, slots=True)
class ReplayedTurn:
    tools: ReplayTools
    # The user whom the source run worked for. Read-only tools must see what that user's agent saw.
    works_for: str
    # That user's folder in which the source run worked, if it is one that is kept.
    workspace_path: str
    # For a review: what to ask of the publisher, and the member whose right to the repository that needs, if any.
    attach_request: AttachReplayRequest | None
    member: str | None


async def prepare_replay(transcript: TranscriptWriter) -> ReplayedTurn:
    store, execution = transcript.store, transcript.state.execution
    key = {"replay_id": execution.replay_id, "source_run_id": execution.source_run_id}

    async def load(tx: Transaction) -> tuple[Replay | None, ReplayRun | None, list[ReplayCall]]:
        replay = await replays.replays.find(tx, replay_id=execution.replay_id)
        return replay, await replays.replay_runs.find(tx, lock=False, **key), await replays.calls_of(tx, execution)

    replay, replayed, earlier = await store.read(load)
    try:
        if replay is None or replayed is None:
            raise Skipped(reasons.SOURCE_ERASED)
        database, tenant = store.lease.database, store.lease.tenant
        source = await store.retry_on_outage(lambda: open_source(database, transcript.client, tenant, replayed))
        review = await store.retry_on_outage(lambda: as_review(source))
        recorded = await store.retry_on_outage((review or source).calls)
    except (Skipped, wakeline.NotFound) as error:
        why = error.why if isinstance(error, Skipped) else reasons.SOURCE_ERASED
        raise TurnFailed(why.reason, why.message, termination=TERMINATION_STOPPED) from None
    store.add_write(lambda tx: replays.update_run(tx, **key, recorded_calls=len(recorded)))
    is_foreign = not (review or isinstance(source, SessionSource))
    return ReplayedTurn(
        ReplayTools(execution, recorded, earlier, store.transact, is_foreign=is_foreign),
        works_for=replayed.source_owner or execution.owner,
        workspace_path=source.execution.settings.workspace.path if isinstance(source, SessionSource) else "",
        attach_request=review.attach_request(replay, store.state.run.run_id) if review else None,
        member=replay.member,
    )

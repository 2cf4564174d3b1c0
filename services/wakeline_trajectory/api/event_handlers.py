"""Handles the events that the service consumes: recorded runs, publications, outcomes and session history's."""

import contextlib
from datetime import UTC, datetime

from wakeline.history.v1.events_pb2 import RetentionHoldsRequested, SessionDeleted
from wakeline.publisher.v1.events_pb2 import FindingOutcomeChanged, PublicationSettled
from wakeline.runtime.v1.events_pb2 import RunRecorded
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.events.inbox import Handlers, Redactors
from wakeline_chassis.prices import PriceList
from wakeline_trajectory.domain.errors import RunDeleted
from wakeline_trajectory.domain.run import DeletedSession
from wakeline_trajectory.store import receipts, runs
from wakeline_trajectory.usecases.erasure import erase_session, redact
from wakeline_trajectory.usecases.outcome_feedback import on_outcome_changed
from wakeline_trajectory.usecases.record_runs import record_from_runtime
from wakeline_trajectory.usecases.retention_holds import on_holds_requested

REDACTORS: Redactors = {RunRecorded: redact}

_NEVER = datetime(9999, 1, 1, tzinfo=UTC)


def handlers(prices: PriceList) -> Handlers:
    async def run_recorded(tx: Transaction, event: RunRecorded) -> None:
        # Drop the event. Rejecting it would park it, and the parked event would keep a deleted run's text.
        with contextlib.suppress(RunDeleted):
            await record_from_runtime(tx, event.run, prices)

    return {
        RunRecorded: run_recorded,
        PublicationSettled: _publication_settled,
        FindingOutcomeChanged: on_outcome_changed,
        SessionDeleted: _session_deleted,
        RetentionHoldsRequested: on_holds_requested,
    }


async def _publication_settled(tx: Transaction, event: PublicationSettled) -> None:
    if await runs.last_owner(tx, event.run_id) is None:
        await receipts.add(tx, event.run_id, event.owner, event.receipt)


async def _session_deleted(tx: Transaction, event: SessionDeleted) -> None:
    since = event.create_time.ToDatetime(UTC) if event.by_member else None
    if event.conversation_id != event.session_id:
        await erase_session(tx, DeletedSession(event.session_id, event.owner, since))
        # The conversation's id was taken, perhaps by another user, so it gives a member no say over runs with no user.
        since = since and _NEVER
    if event.conversation_id:
        until = event.delete_time.ToDatetime(UTC)
        await erase_session(tx, DeletedSession(event.conversation_id, event.owner, since, until))

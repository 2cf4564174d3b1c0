"""Refuses the arriving runs that began before one of their users was erased, as when a collector's export is late."""

from collections.abc import Iterable
from datetime import UTC, datetime

from wakeline_chassis.database import erasure_tombstones
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.identity.erasure_subject import ERASED_USER
from wakeline_trajectory.domain.errors import OwnerErased
from wakeline_trajectory.domain.pending_changes import Draft
from wakeline_trajectory.store import runs
from wakeline_trajectory.store.purge_queue import PurgeScope
from wakeline_trajectory.usecases.delete_runs import remove_runs


async def of_erased_users(tx: Transaction, drafts: Iterable[Draft]) -> list[Draft]:
    """Returns the drafts that an erasure would have removed, had their parts arrived before it."""
    named = [(draft, users) for draft in drafts if (users := _new_users(draft))]
    ends = await erasure_tombstones.latest_ends(tx, {user for _, users in named for user in users})
    return [draft for draft, users in named if any(_began(draft) <= ends[user] for user in users & ends.keys())]


async def check_not_erased(tx: Transaction, drafts: Iterable[Draft]) -> None:
    if await of_erased_users(tx, drafts):
        raise OwnerErased


async def close_trace(tx: Transaction, draft: Draft) -> None:
    """Deletes the spans that came before the trace named its user, and refuses later ones, which may name nobody."""
    if draft.before:
        await remove_runs(tx, [draft.before], PurgeScope.ALL_BUT_ID)
    await runs.set_last_owner(tx, [draft.run.run_id], ERASED_USER)


def _new_users(draft: Draft) -> set[str]:
    known = draft.before.header.owner if draft.before else ""
    return {draft.run.header.owner, *draft.identities.users} - {known, ""}


def _began(draft: Draft) -> datetime:
    run = draft.run
    times = (each.step.start_time.ToDatetime(UTC) for each in draft.steps)
    return min(run.create_time, run.sort_time, *times)

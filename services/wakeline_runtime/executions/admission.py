"""Decides whether an input is accepted, and when an execution's next turn may start."""

from collections.abc import Sequence
from datetime import timedelta

from wakeline.history.v1.entry_pb2 import Media
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.errors import InvalidArgument, Overloaded
from wakeline_runtime.config.agents_schema import Agents, ModelChoice, Profile
from wakeline_runtime.errors import ExecutionEnded, TooManyTurns
from wakeline_runtime.executions import lifecycle
from wakeline_runtime.models.settings_negotiation import ModelSettings
from wakeline_runtime.store import quotas, turns
from wakeline_runtime.store.queries import executions
from wakeline_runtime.store.records import COMPLETED, MAX_TURNS, MAX_WAITING_TURNS, PENDING, READY, Execution, Run
from wakeline_runtime.transcript import attachments

# A turn that ends wakes the next execution that waits for a slot. This poll notices a limit that was raised.
_SLOT_POLL_INTERVAL = timedelta(seconds=60)


def check_prompt(prompt: str, media: Sequence[Media]) -> None:
    """Rejects a prompt of white space alone, which a model would not be sent. An empty one means "continue"."""
    if prompt.isspace() and not media:
        raise InvalidArgument({"prompt": "is blank"})


def check_attachments(
    agents: Agents, profile: Profile | None, model: str, prompt: str, media: Sequence[Media], field: str
) -> None:
    """Rejects attachments that the profile's model cannot take.

    Only their form is checked for an ACP agent, which declares what it takes when it starts, and for a missing profile,
    which fails the turn.
    """
    attachments.check_well_formed(media, field)
    choice = ModelChoice.parse(model)
    if media and profile and not profile.is_acp and (provider := agents.providers.get(choice.provider)):
        settings = ModelSettings.initial(provider, choice)
        attachments.check_sendable(prompt, media, field, profile, settings.api, settings.input_tokens)


async def check_pending_limit(tx: Transaction, agents: Agents) -> None:
    """Raises `Overloaded` if the tenant has too many pending executions.

    Only RPCs are limited, because their callers can retry. Holding back a task's event would block other tenants'
    events.
    """
    limit = agents.limits(tx.tenant).pending_executions
    if await quotas.count_pending(tx, up_to=limit) >= limit:
        raise Overloaded(f"The tenant may have {limit:,} pending executions.", retry_after=5)


async def check_can_add_turn(tx: Transaction, agents: Agents, execution: Execution) -> None:
    if not execution.accepts_commands:
        raise ExecutionEnded
    if execution.turns >= MAX_TURNS:
        raise TooManyTurns(f"An execution has at most {MAX_TURNS} turns. To continue, launch another on its session.")
    if len(await turns.unfinished(tx, execution)) > MAX_WAITING_TURNS:
        raise Overloaded(f"At most {MAX_WAITING_TURNS} inputs may wait in an execution.", retry_after=5)
    if execution.status == READY:
        await check_pending_limit(tx, agents)


async def admit_next_turn(
    tx: Transaction, agents: Agents, execution: Execution, profile: Profile | None
) -> tuple[Execution, Run] | None:
    """Starts or resumes the execution's next turn. Returns None if the execution is idle or must wait for a slot."""
    if execution.idle_deadline:
        if execution.idle_deadline <= tx.now:
            await lifecycle.end(tx, execution, COMPLETED)
        else:
            tx.schedule(lifecycle.turn_work(execution), execution.execution_id, execution.idle_deadline)
        return None
    run, *_ = await turns.unfinished(tx, execution)
    if execution.status != PENDING:
        return execution, run
    if await quotas.has_free_slot(tx, execution, agents.limits(tx.tenant).concurrent_executions):
        return await lifecycle.start_turn(tx, execution, run, profile)
    await executions.update(tx, execution, awaits_slot=True)
    tx.schedule(lifecycle.turn_work(execution), execution.execution_id, tx.now + _SLOT_POLL_INTERVAL)
    return None

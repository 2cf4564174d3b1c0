"""One turn of an outside agent, in a process of its own."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from wakeline._text import encodable
from wakeline_chassis.notifications import ChangeNotifier
from wakeline_runtime import prompts
from wakeline_runtime.agents.acp import updates
from wakeline_runtime.agents.acp.permissions import Consent, withdraw_requests
from wakeline_runtime.agents.acp.prompt_builder import briefing
from wakeline_runtime.agents.acp.prompt_observer import Observation
from wakeline_runtime.agents.acp.protocol.client import AcpClient, connect_agent
from wakeline_runtime.agents.acp.protocol.conversion import Block
from wakeline_runtime.agents.acp.protocol.mcp_bridge import serve_tools
from wakeline_runtime.agents.acp.protocol.transport import MAX_MESSAGE_BYTES
from wakeline_runtime.agents.acp.recorder import Recorder
from wakeline_runtime.agents.acp.tool_proxy import LentTools
from wakeline_runtime.config.agents_file import redact_secrets
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.store.records import TurnResult
from wakeline_runtime.tools.interface import ToolResult
from wakeline_runtime.transcript import entries
from wakeline_runtime.turn.context import Turn, Workshop
from wakeline_runtime.workspaces.folders import Workspaces

_TAIL_BYTES = 4096
_CANCELLED = "cancelled"


@dataclass(frozen=True, slots=True)
class OutsideAgent:
    workspaces: Workspaces
    commanded: ChangeNotifier

    async def take(self, turn: Turn) -> TurnResult:
        journal = turn.journal
        if turn.is_taken_over:
            await withdraw_requests(journal.ledger)
            open_calls = list(journal.standing.open_calls.values())
            await journal.end_calls(open_calls, ToolResult(prompts.OUTCOME_UNKNOWN, failed=True))
        if not journal.ledger.run.stop_reason:
            tools = LentTools(turn.toolbox, await turn.toolbox.specs())
            async with self._started(turn, tools) as link:
                blocks = await _open_session(turn, link)
                if not turn.interrupted.is_set():
                    await self._prompt(turn, link, tools, blocks)
        return updates.ending(journal.ledger.run.stop_reason or _CANCELLED, entries.said_in(journal.standing.reply))

    @asynccontextmanager
    async def _started(self, turn: Turn, tools: LentTools) -> AsyncIterator[AcpClient]:
        workshop, profile = turn.workshop, turn.profile
        if workshop is None:
            raise TurnFailed("WORKSPACE_LOST", "An outside agent needs a workspace.")
        async with AsyncExitStack() as held:
            relay = await held.enter_async_context(serve_tools(tools)) if await tools.specs() else None
            starting = workshop.start(
                profile.command,
                profile,
                home=await self._home(turn),
                read_only=relay.paths if relay else (),
                max_line_bytes=MAX_MESSAGE_BYTES,
            )
            process = await held.enter_async_context(starting)
            try:
                async with connect_agent(process, workshop.workspace, relay) as link:
                    yield link
            except TurnFailed as failure:
                failure.stderr_tail = _tail(workshop, process.stderr_tail, failure.stderr_tail)
                raise

    async def _home(self, turn: Turn) -> Path:
        """A task's is new, or the author could have left settings there that steer their own review."""
        tenant, execution = turn.journal.ledger.lease.tenant, turn.journal.ledger.execution
        if execution.task_id:
            return await self.workspaces.private_home(tenant, execution.execution_id)
        return await self.workspaces.home(tenant, execution.owner, execution.profile)

    async def _prompt(self, turn: Turn, link: AcpClient, tools: LentTools, blocks: Sequence[Block]) -> None:
        journal = turn.journal
        observation = Observation(
            journal.ledger, turn.profile.model or "", stage="review" if journal.has_task else "work"
        )
        recorder = Recorder(journal, observation)
        consent = Consent(turn, recorder, self.commanded, {spec.name for spec in await tools.specs()})

        async def cancel_when_interrupted() -> None:
            await turn.interrupted.wait()
            tools.stop()
            consent.wake()
            await link.cancel()

        async with AsyncExitStack() as held:
            held.callback(recorder.abandon)
            held.push_async_callback(tools.abandon)
            await journal.ledger.commit()
            if turn.interrupted.is_set():
                return
            held.callback(asyncio.create_task(cancel_when_interrupted()).cancel)
            tools.open(link, recorder)
            try:
                answer = await link.prompt(blocks, recorder.note, consent.decide)
                # A cancelled agent may well answer `end_turn`, with counts that it never finished.
                was_cancelled = turn.interrupted.is_set() or answer.stop_reason == _CANCELLED
                await tools.close()
                await link.read_late_updates()
            except TurnFailed:
                await tools.close()
                await recorder.finish(None, was_cancelled=turn.interrupted.is_set())
                raise
            await recorder.finish(answer, was_cancelled=was_cancelled)


async def _open_session(turn: Turn, link: AcpClient) -> list[Block]:
    """Returns what to prompt it with."""
    ledger = turn.journal.ledger
    known = ledger.execution.acp_session_id
    await link.initialize()
    remembers = bool(known) and await link.reopen(known)
    if known and not (remembers or ledger.run.settled_position or ledger.run.model_calls):
        raise TurnFailed("AGENT_SESSION_LOST", "The agent can neither resume nor load the ACP session that was named.")
    blocks = link.to_blocks(await ledger.retry_on_outage(lambda: briefing(turn.journal, remembers=remembers)))
    if not remembers:
        await link.new_session()
        # It commits with the start of the prompt. Agents do not save a session that was never prompted.
        ledger.change_execution(acp_session_id=link.session_id)
    return blocks


def _tail(workshop: Workshop, *written: str) -> str:
    environment = workshop.secrets.environment(workshop.profile)
    secrets = [environment[variable] for variable in workshop.profile.pass_env]
    whole = redact_secrets(encodable("\n".join(filter(None, written))), secrets)
    return whole.encode()[-_TAIL_BYTES:].decode(errors="ignore")

"""Runs one turn of an ACP agent in a child process."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from wakeline._ids_and_utf8 import encodable
from wakeline_chassis.stream_wakeups import ChangeNotifier
from wakeline_runtime import prompts
from wakeline_runtime.agents.acp import update_types
from wakeline_runtime.agents.acp.permissions import PermissionHandler, withdraw_requests
from wakeline_runtime.agents.acp.prompt_builder import build_prompt, read_input
from wakeline_runtime.agents.acp.protocol.client import AcpClient, connect_agent
from wakeline_runtime.agents.acp.protocol.conversion import Block
from wakeline_runtime.agents.acp.protocol.mcp_bridge import serve_tools
from wakeline_runtime.agents.acp.protocol.transport import MAX_MESSAGE_BYTES
from wakeline_runtime.agents.acp.recorder import PromptObserver, Recorder
from wakeline_runtime.agents.acp.tool_proxy import ToolProxy
from wakeline_runtime.config.agents_file import redact_secrets
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.results.answer_format import RESULT_INVALID, failure_message, repair_request
from wakeline_runtime.results.validator import ResultValidator
from wakeline_runtime.store.records import TurnResult
from wakeline_runtime.tools.interface import ToolResult
from wakeline_runtime.transcript import entries, trajectory_steps
from wakeline_runtime.turn.context import ProcessLauncher, TurnContext
from wakeline_runtime.workspaces.folders import Workspaces

MAX_RESULT_REPAIRS = 3

_TAIL_BYTES = 4096
_CANCELLED = "cancelled"


@dataclass(frozen=True, slots=True)
class AcpAgent:
    workspaces: Workspaces
    new_commands: ChangeNotifier
    validator: ResultValidator

    async def run(self, turn: TurnContext) -> TurnResult:
        transcript = turn.transcript
        if turn.is_taken_over:
            await withdraw_requests(turn.store)
            open_calls = list(transcript.so_far.open_calls.values())
            await transcript.end_calls(open_calls, ToolResult(prompts.OUTCOME_UNKNOWN, failed=True))
        while True:
            result = await self._answer(turn)
            if result.error or not await self._request_repair(turn, result.answer):
                return result

    async def _answer(self, turn: TurnContext) -> TurnResult:
        """Starts the agent and prompts it, unless it has already answered."""
        if not turn.state.run.stop_reason:
            tools = ToolProxy(turn.toolbox, await turn.toolbox.specs())
            async with self._start_process(turn, tools) as client:
                blocks = await _open_session(turn, client)
                if not turn.interrupted.is_set():
                    await self._prompt(turn, client, tools, blocks)
        return update_types.turn_result(
            turn.state.run.stop_reason or _CANCELLED, entries.assistant_text(turn.transcript.so_far.reply)
        )

    async def _request_repair(self, turn: TurnContext, answer: str) -> bool:
        """Tells the agent how its answer breaks the turn's result schema. Returns False if it does not."""
        state, schema = turn.state, turn.state.run.result_schema
        problems = await self.validator.problems(turn.store.lease.tenant, schema, answer) if schema else []
        if not problems:
            return False
        if turn.transcript.so_far.reminders >= MAX_RESULT_REPAIRS:
            raise TurnFailed(RESULT_INVALID, failure_message(problems))
        request = repair_request(problems)
        state.reopen_acp_prompt()
        state.record_steps(trajectory_steps.notice("reminder", request))
        await turn.transcript.append([entries.reminder_entry(state.run, uuid.uuid4().hex, request)])
        return True

    @asynccontextmanager
    async def _start_process(self, turn: TurnContext, tools: ToolProxy) -> AsyncIterator[AcpClient]:
        launcher, profile = turn.launcher, turn.profile
        if launcher is None:
            raise TurnFailed("WORKSPACE_LOST", "An outside agent needs a workspace.")
        async with AsyncExitStack() as stack:
            relay = await stack.enter_async_context(serve_tools(tools)) if await tools.specs() else None
            starting = launcher.start(
                profile.command,
                profile,
                home=await self._home(turn),
                read_only=relay.paths if relay else (),
                max_line_bytes=MAX_MESSAGE_BYTES,
            )
            process = await stack.enter_async_context(starting)
            try:
                async with connect_agent(process, launcher.workspace, relay) as client:
                    yield client
            except TurnFailed as failure:
                failure.stderr_tail = _stderr_tail(launcher, process.stderr_tail, failure.stderr_tail)
                raise

    async def _home(self, turn: TurnContext) -> Path:
        """Returns the agent's home folder. A task gets a new one, so an author's settings cannot steer their review."""
        tenant, execution = turn.store.lease.tenant, turn.state.execution
        if execution.task_id:
            return await self.workspaces.private_home(tenant, execution.execution_id)
        return await self.workspaces.home(tenant, execution.owner, execution.profile)

    async def _prompt(self, turn: TurnContext, client: AcpClient, tools: ToolProxy, blocks: Sequence[Block]) -> None:
        transcript = turn.transcript
        stage, is_repair = "review" if turn.state.has_task else "work", bool(transcript.so_far.reminders)
        observer = PromptObserver(turn.state, turn.profile.model or "", stage=stage, is_repair=is_repair)
        recorder = Recorder(transcript, observer)
        permissions = PermissionHandler(turn, recorder, self.new_commands, {spec.name for spec in await tools.specs()})

        async def cancel_when_interrupted() -> None:
            await turn.interrupted.wait()
            tools.stop()
            permissions.wake()
            await client.cancel()

        async with AsyncExitStack() as stack:
            stack.callback(recorder.abandon)
            stack.push_async_callback(tools.abandon)
            await turn.store.commit()
            if turn.interrupted.is_set():
                return
            stack.callback(asyncio.create_task(cancel_when_interrupted()).cancel)
            tools.open(client, recorder)
            try:
                answer = await client.prompt(blocks, recorder.record_update, permissions.decide)
                # A cancelled agent may well answer `end_turn`, with counts that it never finished.
                was_cancelled = turn.interrupted.is_set() or answer.stop_reason == _CANCELLED
                await tools.close()
                await client.read_late_updates()
            except TurnFailed:
                await tools.close()
                await recorder.finish(None, was_cancelled=turn.interrupted.is_set())
                raise
            await recorder.finish(answer, was_cancelled=was_cancelled)


async def _open_session(turn: TurnContext, client: AcpClient) -> list[Block]:
    """Reopens or creates the agent's ACP session, and returns the content blocks of the prompt."""
    state = turn.state
    given = await turn.store.retry_on_outage(lambda: read_input(turn.transcript))
    # ACP cannot take instructions back, so new ones begin a new ACP session, to which the conversation is replayed.
    known = "" if given.replaces_instructions and not state.run.model_calls else state.execution.acp_session_id
    await client.initialize()
    remembers = bool(known) and await client.reopen(known)
    if known and not (remembers or state.run.settled_position or state.run.model_calls):
        raise TurnFailed("AGENT_SESSION_LOST", "The agent can neither resume nor load the ACP session that was named.")
    blocks = client.to_blocks(
        await turn.store.retry_on_outage(lambda: build_prompt(turn.transcript, given, remembers=remembers))
    )
    if not remembers:
        await client.new_session()
        # The id is committed only when the prompt starts, because agents do not save a session that was never prompted.
        state.set_acp_session(client.session_id)
    return blocks


def _stderr_tail(launcher: ProcessLauncher, *written: str) -> str:
    environment = launcher.secrets.environment(launcher.profile)
    secrets = [environment[variable] for variable in launcher.profile.pass_env]
    whole = redact_secrets(encodable("\n".join(filter(None, written))), secrets)
    return whole.encode()[-_TAIL_BYTES:].decode(errors="ignore")

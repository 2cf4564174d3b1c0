"""Prepares what a turn needs: its task's token, its session, its workspace and its tools."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

from wakeline.publisher.v1.service_pb2 import AttachRunRequest
from wakeline_chassis.database import erasure_tombstones
from wakeline_chassis.retry import retry_on_outage
from wakeline_runtime.config.agents_file import Secrets
from wakeline_runtime.config.agents_schema import (
    PUBLISHER,
    TASK_REPOSITORY,
    WORKSPACE,
    Agents,
    ExecutorName,
    ModelChoice,
    Profile,
)
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.store.records import Execution, Run
from wakeline_runtime.tools.call_origin import CallOrigin
from wakeline_runtime.tools.echo_probe import probe_toolbox
from wakeline_runtime.tools.interface import ToolServer
from wakeline_runtime.tools.publisher_client import Publisher, PublisherTools
from wakeline_runtime.tools.toolbox import Toolbox
from wakeline_runtime.tools.workspace import WorkspaceTools
from wakeline_runtime.turn.context import ProcessLauncher, TurnContext
from wakeline_runtime.turn.replay_setup import ReplayedTurn, prepare_replay
from wakeline_runtime.turn.session_setup import open_turn
from wakeline_runtime.turn.state import Phase
from wakeline_runtime.turn.store import TurnStore
from wakeline_runtime.turn.transcript_writer import TranscriptWriter
from wakeline_runtime.workspaces import checkout
from wakeline_runtime.workspaces.erase_from_disk import apply_erasures
from wakeline_runtime.workspaces.folders import Workspaces

if TYPE_CHECKING:
    from mcp.client import Transport


@dataclass(frozen=True, slots=True)
class TurnSetup:
    agents: Agents
    secrets: Secrets
    publisher: Publisher
    workspaces: Workspaces
    allows_local_processes: bool

    @contextlib.asynccontextmanager
    async def prepare(
        self, transcript: TranscriptWriter, profile: Profile, interrupted: asyncio.Event
    ) -> AsyncIterator[TurnContext]:
        store, state = transcript.store, transcript.state
        is_taken_over = state.phase is not Phase.OPENING
        self._check_unchanged(state.execution, state.run, profile)
        async with AsyncExitStack() as stack:
            replayed = await prepare_replay(transcript) if state.execution.replay_id else None
            task_tools = None
            if replayed and replayed.attach_request:
                attached = self.publisher.attached(store.lease.tenant, replayed.attach_request, replayed.member)
                task_tools = await stack.enter_async_context(attached)
            elif state.has_task:
                # Attach to the task before any model call, so that a task that was cancelled meanwhile costs nothing.
                request = AttachRunRequest(
                    task_id=state.execution.task_id,
                    run_id=state.run.run_id,
                    low_trust=profile.low_trust,
                    model=state.run.model or profile.model or "",
                )
                task_tools = await stack.enter_async_context(self.publisher.attached(store.lease.tenant, request))
            # The built-in reviewer opens its turn itself, once it has read the pull request.
            if not is_taken_over and (profile.is_acp or not state.has_task):
                await open_turn(transcript, self.agents, profile)
            launcher = await self._prepare_workspace(store, profile, task_tools)
            origin = _origin(store, replayed.works_for if replayed else state.execution.owner)
            servers = self._servers(stack, profile, launcher, origin, await self._source_folder(store, replayed))
            servers = replayed.tools.guard(servers) if replayed else servers
            servers |= {PUBLISHER: task_tools} if task_tools else {}
            if state.execution.settings.probe:
                toolbox = probe_toolbox(profile, lambda: state.execution.mcp_mode)
            else:
                toolbox = Toolbox(profile, servers, lambda: state.execution.mcp_mode)
            toolbox = replayed.tools.with_recorded_tools(toolbox) if replayed else toolbox
            yield TurnContext(
                state, store, transcript, profile, toolbox, task_tools, launcher, is_taken_over, interrupted
            )

    def _check_unchanged(self, execution: Execution, run: Run, profile: Profile) -> None:
        model = ModelChoice(run.provider, run.model)
        if run.model and (model not in profile.models or self.agents.providers[run.provider].endpoint != run.endpoint):
            what = "now names another model or server"
        elif profile.is_acp == bool(execution.settings.model):
            what = "is now another kind of agent"
        elif execution.settings.executor not in profile.executors or execution.mcp_mode not in profile.modes:
            what = "no longer has the execution's executor or mode"
        elif self.agents.needs_workspace(profile) and not execution.settings.HasField("workspace"):
            what = "now needs a workspace"
        else:
            return
        raise TurnFailed("PROFILE_CHANGED", f"The profile {execution.profile} {what}.")

    async def _prepare_workspace(
        self, store: TurnStore, profile: Profile, task_tools: PublisherTools | None
    ) -> ProcessLauncher | None:
        execution, tenant = store.state.execution, store.lease.tenant
        if not execution.settings.HasField("workspace"):
            return None
        chosen, is_new = execution.settings.workspace, not execution.has_workspace

        async def fill(folder: Path) -> None:
            if task_tools and chosen.repository_id == TASK_REPOSITORY:
                await checkout.unpack(task_tools.archive(), folder)
            elif listed := self.agents.repository(tenant, chosen.repository_id):
                await checkout.clone(listed, folder)
            elif chosen.repository_id:
                raise TurnFailed("REPOSITORY_NOT_FOUND", f"The repository {chosen.repository_id} is not available.")

        if await self._apply_erasures(store, execution.owner) and is_new:
            # An erased execution's id is free again, and this disk may still have its folder.
            await self.workspaces.remove_private(tenant, execution.execution_id)
        if chosen.path:
            folder = await self.workspaces.owned(tenant, execution.owner, chosen.path, create=is_new)
        else:
            folder = await retry_on_outage(
                lambda: self.workspaces.private(tenant, execution.execution_id, create=is_new, fill=fill)
            )
        store.state.mark_workspace_created()
        executor = cast("ExecutorName", execution.settings.executor)
        return ProcessLauncher(folder, executor, self.allows_local_processes, profile, self.secrets)

    async def _source_folder(self, store: TurnStore, replayed: ReplayedTurn | None) -> Path | None:
        """Returns the kept folder that a replay's source worked in, if it still exists. No process runs in it."""
        if not (replayed and replayed.workspace_path):
            return None
        await self._apply_erasures(store, replayed.works_for)
        with contextlib.suppress(TurnFailed):
            return await self.workspaces.owned(
                store.lease.tenant, replayed.works_for, replayed.workspace_path, create=False
            )
        return None

    async def _apply_erasures(self, store: TurnStore, owner: str) -> bool:
        """Removes what this disk still has of an erased user. Returns whether the user was ever erased."""
        if erasures := await store.read(lambda tx: erasure_tombstones.finished(tx, owner)):
            await apply_erasures(self.workspaces.root, store.lease.tenant, erasures)
        return bool(erasures)

    def _servers(
        self,
        stack: AsyncExitStack,
        profile: Profile,
        launcher: ProcessLauncher | None,
        origin: CallOrigin,
        source_folder: Path | None,
    ) -> dict[str, ToolServer]:
        servers: dict[str, ToolServer] = {}
        if launcher:
            run = functools.partial(launcher.start, program=profile, merges_stderr=True)
            servers[WORKSPACE] = WorkspaceTools(source_folder or launcher.workspace, run, profile.confinement)
        for name in profile.servers & set(self.agents.mcp_servers):
            servers[name] = self._configured_tools(stack, name, launcher, origin)
        return servers

    def _configured_tools(
        self, stack: AsyncExitStack, name: str, launcher: ProcessLauncher | None, origin: CallOrigin
    ) -> ToolServer:
        # The MCP SDK is slow to import, so a runtime loads it at its start only if it has a server to call.
        from wakeline_runtime.tools.mcp_client import ConfiguredTools
        from wakeline_runtime.tools.mcp_transports import MAX_MESSAGE_BYTES, over_http, over_stdio

        server = self.agents.mcp_servers[name]

        def open_transport() -> AbstractAsyncContextManager["Transport"]:
            if launcher and server.command:
                return over_stdio(launcher.start(server.command, server, max_line_bytes=MAX_MESSAGE_BYTES))
            return over_http(str(server.url), self.secrets.headers(server), server.timeout_seconds)

        tools = ConfiguredTools(name, server, open_transport, origin)
        stack.push_async_callback(tools.close)
        return tools


def _origin(store: TurnStore, works_for: str) -> CallOrigin:
    execution, run = store.state.execution, store.state.run
    return CallOrigin(
        store.lease.tenant,
        works_for,
        execution.execution_id,
        execution.session_id,
        run.run_id,
        run.traceparent,
        execution.replay_id,
    )

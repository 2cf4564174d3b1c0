"""Starts the runtime service: builds its components, and registers its endpoints and workers."""

import asyncio
import importlib
import ssl

import wakeline
from wakeline.history.v1.events_pb2 import SessionDeleted
from wakeline.publisher.v1.events_pb2 import TaskCancelled, TaskRequested
from wakeline.trajectory.v1.events_pb2 import RunsDeleted
from wakeline_chassis.erasure.hooks import ErasureHooks
from wakeline_chassis.service_host import Host, run
from wakeline_chassis.services import GITHUB_PUBLISHER, RUNTIME, SESSION_HISTORY, TRAJECTORY
from wakeline_runtime.agents.builtin.goal import Goal
from wakeline_runtime.agents.builtin.loop import AgentLoop
from wakeline_runtime.agents.builtin.provider_backend import Backend
from wakeline_runtime.agents.builtin.result_goal import ResultGoal
from wakeline_runtime.agents.reviewer.agent import Reviewer
from wakeline_runtime.agents.reviewer.runs import ReviewRuns
from wakeline_runtime.api import replay_servicer
from wakeline_runtime.api.replay_servicer import ReplayServicer
from wakeline_runtime.api.servicer import MAX_REQUEST_BYTES, SERVICE, RuntimeServicer
from wakeline_runtime.config import agents_file
from wakeline_runtime.config.agents_file import Secrets
from wakeline_runtime.config.agents_schema import Agents
from wakeline_runtime.executions import lifecycle, task_event_handlers
from wakeline_runtime.executions.erasure import erase_session, redact
from wakeline_runtime.executions.event_stream import Notifiers
from wakeline_runtime.executions.launch import Launcher
from wakeline_runtime.executions.resume_and_stop import force_stop_if_overdue
from wakeline_runtime.executions.session_creator import SessionCreator
from wakeline_runtime.executions.session_deleter import SessionDeleter
from wakeline_runtime.executions.workspace_cleaner import WorkspaceCleaner
from wakeline_runtime.replays.commands import ReplayCreator
from wakeline_runtime.replays.erasure import SharedSourceEraser, erase_user, on_runs_deleted
from wakeline_runtime.replays.scheduler import ReplayScheduler, share_for_replays
from wakeline_runtime.results.validator import ResultValidator
from wakeline_runtime.settings import RuntimeSettings
from wakeline_runtime.store import tables
from wakeline_runtime.store.records import TurnResult
from wakeline_runtime.tools.publisher_client import Publisher
from wakeline_runtime.turn.child_runs import ChildRuns
from wakeline_runtime.turn.context import TurnContext
from wakeline_runtime.turn.runner import Agent, TurnRunner, TurnSupervisor, TurnWorker
from wakeline_runtime.turn.setup import TurnSetup
from wakeline_runtime.workspaces.folders import Workspaces


async def wire(host: Host, settings: RuntimeSettings) -> None:
    agents = agents_file.load(settings.agents_file)
    secrets = Secrets.read(agents)
    if agents.mcp_servers:
        importlib.import_module("mcp")
    peers = {
        SESSION_HISTORY.name: settings.session_history_address,
        TRAJECTORY.name: settings.trajectory_address,
        GITHUB_PUBLISHER.name: settings.github_publisher_address,
    }
    client = await host.resources.enter_async_context(
        # The client must not wait on rate limits. The turn does, so that it can pause its time limit meanwhile.
        wakeline.AsyncClient(addresses=peers, token_file=settings.token_file, limit_wait=0)
    )
    notifiers = Notifiers(host.database, host.share_wakeups())
    host.resources.push_async_callback(notifiers.close)

    validator = ResultValidator()
    host.resources.callback(validator.close)
    launcher = Launcher(host.database, agents, client, validator, settings.allow_local_processes)
    public_url = str(settings.public_url or "")
    host.serve(SERVICE, RuntimeServicer(host.database, agents, client, launcher, notifiers, public_url))
    creator = ReplayCreator(host.database, agents, client, settings.allow_local_processes)
    host.serve(replay_servicer.SERVICE, ReplayServicer(host.database, agents, creator, public_url))
    host.consume(
        {
            TaskRequested: lambda tx, task: task_event_handlers.launch(tx, agents, task),
            TaskCancelled: task_event_handlers.cancel,
            SessionDeleted: erase_session,
            RunsDeleted: on_runs_deleted,
        },
        redactors={TaskRequested: redact},
    )

    tls = ssl.create_default_context(cafile=settings.ca_file)
    publisher = Publisher(client, str(settings.github_publisher_mcp_url), tls)
    workspaces = Workspaces(settings.workspace_root.absolute())
    setup = TurnSetup(agents, secrets, publisher, workspaces, settings.allow_local_processes)
    supervisor = TurnSupervisor(client, notifiers.new_commands)
    built_in = _built_in(host, agents, secrets, validator, ChildRuns(supervisor, notifiers.new_events))
    runner = TurnRunner(setup, built_in, _acp(workspaces, notifiers, validator))
    turns = TurnWorker(agents, notifiers, supervisor, runner)
    host.add_worker(lifecycle.TURN_WORK, turns, slots=settings.concurrent_executions, drains=True)
    replay_slots = share_for_replays(settings.concurrent_executions)
    host.add_worker(lifecycle.REPLAY_TURN_WORK, turns, slots=replay_slots, drains=True)
    host.add_worker(lifecycle.FORCED_STOP_WORK, force_stop_if_overdue, slots=4)
    host.add_worker(lifecycle.SESSION_CREATION_WORK, SessionCreator(client), slots=4)
    host.add_worker(lifecycle.SESSION_DELETION_WORK, SessionDeleter(client), slots=4)
    scheduler = ReplayScheduler(agents, client, notifiers, replica_slots=max(1, replay_slots // 2))
    host.add_worker(lifecycle.REPLAY_WORK, scheduler, slots=4)
    cleaner = WorkspaceCleaner(host.database, workspaces)
    host.add_worker(lifecycle.CLEANUP_WORK, cleaner, slots=4)
    host.run_in_background(cleaner.sweep)
    copies = SharedSourceEraser(host.database, client)
    host.serve_erasure(ErasureHooks(tables.metadata, erase_user, erase_files=cleaner.erase, erase_copies=copies))


def _built_in(host: Host, agents: Agents, secrets: Secrets, validator: ResultValidator, children: ChildRuns) -> Agent:
    backends = {}
    models = {model for profile in agents.profiles.values() for model in profile.models}
    for name, provider in agents.providers.items():
        backends[name] = Backend(provider, secrets, [model for model in models if model.provider == name])
        host.resources.push_async_callback(backends[name].model.close)

    async def run_turn(turn: TurnContext) -> TurnResult:
        backend = backends[turn.state.run.provider]
        if turn.publisher:
            return await Reviewer(ReviewRuns(turn, agents, backend, children, host.stopping), turn.publisher).run()
        goal = ResultGoal(turn, validator) if turn.state.run.result_schema else Goal(turn)
        return await AgentLoop(turn, agents, backend, goal).run(host.stopping)

    return run_turn


def _acp(workspaces: Workspaces, notifiers: Notifiers, validator: ResultValidator) -> Agent:
    async def run_turn(turn: TurnContext) -> TurnResult:
        # The ACP and MCP SDKs are slow to import, and most deployments never need them.
        await asyncio.to_thread(importlib.import_module, "wakeline_runtime.agents.acp.agent")
        from wakeline_runtime.agents.acp.agent import AcpAgent

        return await AcpAgent(workspaces, notifiers.new_commands, validator).run(turn)

    return run_turn


def main() -> None:
    run(RUNTIME, RuntimeSettings, wire, max_request_bytes=MAX_REQUEST_BYTES)

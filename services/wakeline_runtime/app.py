"""Wires the service."""

import asyncio
import importlib
import ssl

import wakeline
from wakeline_chassis.erasure.hooks import ErasureHooks
from wakeline_chassis.host import Host, run
from wakeline_chassis.services import GITHUB_PUBLISHER, RUNTIME, SESSION_HISTORY, TRAJECTORY
from wakeline_runtime.agents.builtin.backend import Backend
from wakeline_runtime.agents.builtin.loop import Loop
from wakeline_runtime.api import events
from wakeline_runtime.api.servicer import MAX_REQUEST_BYTES, SERVICE, RuntimeServicer
from wakeline_runtime.config import agents_file
from wakeline_runtime.config.agents_file import Secrets
from wakeline_runtime.config.profiles import Agents
from wakeline_runtime.executions import work_kinds
from wakeline_runtime.executions.commands import enforce_stop
from wakeline_runtime.executions.erasure import erase_user
from wakeline_runtime.executions.launch import Launcher
from wakeline_runtime.executions.session_creator import SessionCreator
from wakeline_runtime.executions.subscription import Notices
from wakeline_runtime.executions.workspace_cleaner import Tidier
from wakeline_runtime.settings import RuntimeSettings
from wakeline_runtime.store import tables
from wakeline_runtime.store.records import TurnResult
from wakeline_runtime.tools.publisher_client import Publisher
from wakeline_runtime.turn.context import Turn
from wakeline_runtime.turn.runner import Agent, Supervisor
from wakeline_runtime.turn.setup import Outfitter
from wakeline_runtime.turn.worker import Driver
from wakeline_runtime.workspaces.folders import Workspaces


async def wire(host: Host, settings: RuntimeSettings) -> None:
    agents = agents_file.load(settings.agents_file)
    secrets = Secrets.read(agents)
    peers = {
        SESSION_HISTORY.name: settings.session_history_address,
        TRAJECTORY.name: settings.trajectory_address,
        GITHUB_PUBLISHER.name: settings.github_publisher_address,
    }
    client = await host.resources.enter_async_context(
        # A turn waits out limits itself, because that time does not count against it.
        wakeline.AsyncClient(addresses=peers, token_file=settings.token_file, limit_wait=0)
    )
    notices = Notices(host.database)
    host.resources.push_async_callback(notices.close)

    launcher = Launcher(host.database, agents, client, settings.allow_local_processes)
    public_url = str(settings.public_url or "")
    host.serve(SERVICE, RuntimeServicer(host.database, agents, client, launcher, notices, public_url))
    host.consume(events.handlers(agents), events.REDACTORS)

    tls = ssl.create_default_context(cafile=settings.ca_file)
    publisher = Publisher(client, settings.github_publisher_address, str(settings.github_publisher_mcp_url), tls)
    workspaces = Workspaces(settings.workspace_root.absolute())
    outfitter = Outfitter(agents, secrets, publisher, workspaces, settings.allow_local_processes)
    built_in, outside = _built_in(host, agents, secrets), _outside(workspaces, notices)
    supervisor = Supervisor(client, notices.commanded, outfitter, built_in, outside)
    host.add_worker(
        work_kinds.EXECUTION, Driver(agents, notices, supervisor), slots=settings.concurrent_executions, drains=True
    )
    host.add_worker(work_kinds.FORCED_STOP, enforce_stop, slots=4)
    host.add_worker(work_kinds.SESSION_CREATION, SessionCreator(client), slots=4)
    tidier = Tidier(host.database, workspaces)
    host.add_worker(work_kinds.TIDYING, tidier, slots=4)
    host.run_in_background(tidier.sweep)
    host.serve_erasure(ErasureHooks(tables.metadata, erase_user, erase_files=tidier.erase))


def _built_in(host: Host, agents: Agents, secrets: Secrets) -> Agent:
    backends = {}
    models = {model for profile in agents.profiles.values() for model in profile.models}
    for name, provider in agents.providers.items():
        backends[name] = Backend(provider, secrets, [model for model in models if model.provider == name])
        host.resources.push_async_callback(backends[name].model.close)

    async def take_turn(turn: Turn) -> TurnResult:
        return await Loop(turn, agents, backends[turn.journal.ledger.run.provider]).run(host.stopping)

    return take_turn


def _outside(workspaces: Workspaces, notices: Notices) -> Agent:
    async def take_turn(turn: Turn) -> TurnResult:
        # The SDK is slow to import, and most deployments never need it.
        await asyncio.to_thread(importlib.import_module, "acp")
        from wakeline_runtime.agents.acp.agent import OutsideAgent

        return await OutsideAgent(workspaces, notices.commanded).take(turn)

    return take_turn


def main() -> None:
    run(RUNTIME, RuntimeSettings, wire, max_request_bytes=MAX_REQUEST_BYTES)

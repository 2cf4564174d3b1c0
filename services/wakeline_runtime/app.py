"""Wires the service."""

import ssl

import wakeline
from wakeline.services import GITHUB_PUBLISHER, RUNTIME, SESSION_HISTORY
from wakeline_chassis.host import Host, run
from wakeline_runtime import agents_file
from wakeline_runtime.api import events
from wakeline_runtime.api.servicer import SERVICE, RuntimeServicer
from wakeline_runtime.domain.execution import WORK
from wakeline_runtime.providers.chat_completions import ChatCompletions
from wakeline_runtime.settings import RuntimeSettings
from wakeline_runtime.workers.executor import Executor


async def wire(host: Host, settings: RuntimeSettings) -> None:
    agents = agents_file.load(settings.agents_file)
    keys = agents_file.api_keys(agents)
    models = {name: ChatCompletions(provider, keys.get(name)) for name, provider in agents.providers.items()}
    for model in models.values():
        host.resources.push_async_callback(model.close)

    peers = {
        SESSION_HISTORY.name: settings.session_history_address,
        GITHUB_PUBLISHER.name: settings.github_publisher_address,
    }
    client = await host.resources.enter_async_context(
        wakeline.AsyncClient(addresses=peers, token_file=settings.token_file)
    )
    mcp_tls = ssl.create_default_context(cafile=settings.ca_file)

    host.serve(SERVICE, RuntimeServicer(host.database, agents))
    host.consume(events.handlers(agents))
    executor = Executor(agents, models, client, str(settings.publisher_mcp_url), mcp_tls)
    host.work(WORK, executor, slots=settings.concurrent_executions)


def main() -> None:
    run(RUNTIME, RuntimeSettings, wire)

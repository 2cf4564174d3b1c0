"""Sets up a provider's official SDK with what the deployment's file says, and with nothing else."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import httpx2

from wakeline_runtime.config.profiles import Api, Provider
from wakeline_runtime.models.anthropic_messages import MessagesReader
from wakeline_runtime.models.chat_completions import ChatCompletionsReader
from wakeline_runtime.models.interface import Model
from wakeline_runtime.models.openai_responses import ResponsesReader
from wakeline_runtime.models.streaming import Route, StreamingModel

if TYPE_CHECKING:
    import anthropic
    import openai

_CONNECT_SECONDS = 10
# Given no key, an SDK looks for one in the environment and on disk. This one stops it, and is never sent.
_NO_KEY = "none"
_ANTHROPIC_VERSION = "2023-06-01"


def connect(provider: Provider, api_key: str | None, headers: Mapping[str, str]) -> Model:
    """Each SDK takes about a second to import, so only a provider that needs it pays for it."""
    base = httpx2.URL(str(provider.base_url))
    timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)
    settings: dict[str, Any] = {
        "base_url": base.copy_with(query=None),
        "api_key": api_key or _NO_KEY,
        # Retries are the loop's, so that each one is observed.
        "max_retries": 0,
        "timeout": timeout,
        # It follows no redirect, which would hand the secret headers to another server.
        "http_client": httpx2.AsyncClient(
            timeout=timeout,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=provider.concurrent_calls),
        ),
    }
    if provider.api == "anthropic_messages":
        import anthropic

        messages = anthropic.AsyncAnthropic(**settings, open_telemetry=False)
        wanted = {"anthropic-version": _ANTHROPIC_VERSION, **(messages.auth_headers if api_key else {}), **headers}
        # Anthropic writes its base URL without the version, and gateways often write theirs with it.
        url = _under(base, "messages" if base.path.rstrip("/").endswith("/v1") else "v1/messages")
        sent = _only(wanted, messages, anthropic.omit)
        routes: dict[Api, Route] = {"anthropic_messages": Route(url, MessagesReader)}
        return StreamingModel(messages, anthropic.APIError, sent, routes, provider.timeout_seconds)

    import openai

    client = openai.AsyncOpenAI(**settings)
    wanted = {**(client.auth_headers if api_key else {}), **headers}
    routes = {
        "chat_completions": Route(_under(base, "chat/completions"), ChatCompletionsReader),
        "responses": Route(_under(base, "responses"), ResponsesReader),
    }
    return StreamingModel(client, openai.APIError, _only(wanted, client, openai.omit), routes, provider.timeout_seconds)


def _under(base: httpx2.URL, path: str) -> str:
    """Keeps the query, such as Azure's `api-version`, which an SDK would put in the middle of the path."""
    folder, mark, query = base.raw_path.partition(b"?")
    return str(base.copy_with(raw_path=folder.rstrip(b"/") + f"/{path}".encode() + mark + query))


def _only(
    wanted: Mapping[str, str], client: "openai.AsyncOpenAI | anthropic.AsyncAnthropic", omit: object
) -> dict[str, object]:
    """An SDK's default headers include some from the environment, which were meant for one provider at most."""
    usual = {"accept": "application/json", "content-type": "application/json", "user-agent": client.user_agent}
    omitted = dict.fromkeys(map(str.lower, ["authorization", *client.default_headers]), omit)
    return omitted | usual | {name.lower(): value for name, value in wanted.items()}

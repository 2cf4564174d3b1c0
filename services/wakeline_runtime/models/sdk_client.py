"""Creates a model client on the provider's official SDK, ignoring any keys or headers in the environment."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import httpx2

from wakeline_runtime.config.agents_schema import Api, Provider
from wakeline_runtime.models.anthropic_parser import MessagesReader
from wakeline_runtime.models.call_types import Model
from wakeline_runtime.models.chat_completions_parser import ChatCompletionsReader
from wakeline_runtime.models.responses_parser import ResponsesReader
from wakeline_runtime.models.send_request import Route, StreamingModel

if TYPE_CHECKING:
    import anthropic
    import openai

_CONNECT_SECONDS = 10
# Without a key, an SDK searches the environment and disk for one. This placeholder prevents that and is never sent.
_NO_KEY = "none"
_ANTHROPIC_VERSION = "2023-06-01"


def connect(provider: Provider, api_key: str | None, headers: Mapping[str, str]) -> Model:
    """Returns a model client for a provider. SDKs are imported lazily, because each takes about a second to load."""
    base = httpx2.URL(str(provider.base_url))
    timeout = httpx2.Timeout(None, connect=_CONNECT_SECONDS)
    settings: dict[str, Any] = {
        "base_url": base.copy_with(query=None),
        "api_key": api_key or _NO_KEY,
        # The agent loop does the retrying, so that every attempt is recorded.
        "max_retries": 0,
        "timeout": timeout,
        # This client does not follow redirects, which would send secret headers to another server.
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
        url = _join_url(base, "messages" if base.path.rstrip("/").endswith("/v1") else "v1/messages")
        sent = _request_headers(wanted, messages, anthropic.omit)
        routes: dict[Api, Route] = {"anthropic_messages": Route(url, MessagesReader)}
        return StreamingModel(messages, anthropic.APIError, sent, routes, provider.timeout_seconds)

    import openai

    client = openai.AsyncOpenAI(**settings)
    wanted = {**(client.auth_headers if api_key else {}), **headers}
    routes = {
        "chat_completions": Route(_join_url(base, "chat/completions"), ChatCompletionsReader),
        "responses": Route(_join_url(base, "responses"), ResponsesReader),
    }
    return StreamingModel(
        client, openai.APIError, _request_headers(wanted, client, openai.omit), routes, provider.timeout_seconds
    )


def _join_url(base: httpx2.URL, path: str) -> str:
    """Appends a path to a base URL. Keeps a query such as Azure's `api-version`, which the SDKs would misplace."""
    folder, mark, query = base.raw_path.partition(b"?")
    return str(base.copy_with(raw_path=folder.rstrip(b"/") + f"/{path}".encode() + mark + query))


def _request_headers(
    wanted: Mapping[str, str], client: "openai.AsyncOpenAI | anthropic.AsyncAnthropic", omit: object
) -> dict[str, object]:
    """Returns request headers that override the SDK's defaults, which may hold another provider's settings."""
    usual = {"accept": "application/json", "content-type": "application/json", "user-agent": client.user_agent}
    omitted = dict.fromkeys(map(str.lower, ["authorization", *client.default_headers]), omit)
    return omitted | usual | {name.lower(): value for name, value in wanted.items()}

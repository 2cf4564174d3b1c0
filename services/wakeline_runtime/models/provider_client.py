"""Creates the client of a model provider. Only the agents file decides its address and its headers."""

from collections.abc import Mapping

import httpx2

from wakeline_runtime.config.agents_schema import Api, Provider
from wakeline_runtime.models.anthropic_parser import MessagesReader
from wakeline_runtime.models.call_types import Model
from wakeline_runtime.models.chat_completions_parser import ChatCompletionsReader
from wakeline_runtime.models.responses_parser import ResponsesReader
from wakeline_runtime.models.send_request import Route, StreamingModel

_CONNECT_SECONDS = 10
_HEADERS = {"accept": "application/json", "content-type": "application/json", "user-agent": "wakeline"}
_ANTHROPIC_VERSION = "2023-06-01"


def connect(provider: Provider, api_key: str | None, headers: Mapping[str, str]) -> Model:
    """Returns a client that neither retries, as the agent records each attempt, nor follows a redirect with its key."""
    base = httpx2.URL(str(provider.base_url))
    usual = _HEADERS | ({"authorization": f"Bearer {api_key}"} if api_key else {})
    routes: dict[Api, Route]
    if provider.api == "anthropic_messages":
        usual["anthropic-version"] = _ANTHROPIC_VERSION
        # Anthropic writes its base URL without the version, and gateways often write theirs with it.
        path = "messages" if base.path.rstrip("/").endswith("/v1") else "v1/messages"
        routes = {"anthropic_messages": Route(_join_url(base, path), MessagesReader)}
    else:
        routes = {
            "chat_completions": Route(_join_url(base, "chat/completions"), ChatCompletionsReader),
            "responses": Route(_join_url(base, "responses"), ResponsesReader),
        }
    http = httpx2.AsyncClient(
        headers=usual | {name.lower(): value for name, value in headers.items()},
        timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=provider.concurrent_calls),
    )
    return StreamingModel(http, routes, provider.timeout_seconds)


def _join_url(base: httpx2.URL, path: str) -> httpx2.URL:
    """Appends a path to a base URL, before a query such as Azure's `api-version`."""
    folder, mark, query = base.raw_path.partition(b"?")
    return base.copy_with(raw_path=folder.rstrip(b"/") + f"/{path}".encode() + mark + query)

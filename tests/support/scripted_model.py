"""A model server whose replies a test decides. It has the stand-in's three wire formats, and its rules."""

import json
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from wakeline_sandbox.model.conversation_types import Conversation, Reply, ToolCall
from wakeline_sandbox.model.provider_api_base import ApiError
from wakeline_sandbox.model.reasoning_signatures import Verifier
from wakeline_sandbox.model.routes import APIS
from wakeline_sandbox.model.token_usage import Usage

API_NAMES = tuple(api.name for api in APIS.values())

# Anthropic has no codes, and says these things in words.
_MESSAGES = {
    "context_length_exceeded": "prompt is too long: 200001 tokens > 200000 maximum",
    "insufficient_quota": "Your credit balance is too low.",
}


@dataclass(frozen=True)
class Say:
    text: str = ""
    thinking: str = ""
    calls: Sequence[tuple[str, str | dict]] = ()
    cut_off: bool = False
    usage: tuple[int, int] | None = None
    """Input and output. None simulates them, caching included."""
    break_off: bool = False
    """Hangs up half way."""


@dataclass(frozen=True)
class Fail:
    status: int
    code: str = ""
    retry_after: float | None = None


@dataclass(frozen=True)
class Raw:
    """A response that is sent as it is."""

    body: str | dict | list
    status: int = 200


@dataclass
class Request:
    api: str
    path: str
    body: dict
    headers: dict
    """By lower-case name."""
    tool_names: list = field(default_factory=list)
    user_texts: list = field(default_factory=list)
    """One for each message. On Anthropic Messages, which joins messages, one for each text block."""
    tool_results: list = field(default_factory=list)
    may_call_tools: bool = False
    conversation: Conversation | None = None
    problem: str = ""
    """The rule that it broke."""


class ScriptedModel:
    """`answer` runs in its request's own thread, so it may block. What it raises is raised again on exit."""

    def __init__(self, answer=lambda request: Say("Done.")):
        self.answer = answer
        self.requests, self.rejected = [], []
        self._errors = []

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model, self._server.connections = self, set()
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *raised):
        self._server.shutdown()
        self._server.server_close()
        for connection in self._server.connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self._errors:
            raise self._errors[0]

    def base_url(self, api):
        return f"http://127.0.0.1:{self._server.server_port}{'' if api == 'anthropic_messages' else '/v1'}"

    def _outcome(self, api, request, raw):
        """Returns the script's next action and, for a `Say`, the response. Raises `ApiError`."""
        try:
            parsed = api.request.parse(raw)
            conversation = parsed.conversation(Verifier())
        except ApiError as error:
            request.problem = error.message
            self.requests.append(request)
            self.rejected.append(request)
            raise
        request.conversation = conversation
        request.tool_names, request.user_texts = conversation.tools, conversation.user_texts
        request.tool_results = [use.result for use in conversation.uses]
        request.may_call_tools = bool(conversation.tools) and not conversation.forbids_calls
        self.requests.append(request)
        try:
            said = self.answer(request)
            if isinstance(said, Fail | Raw):
                return said, None
            reply = Reply(said.text, tuple(ToolCall(*call) for call in said.calls), said.thinking, said.cut_off)
        except BaseException as error:
            self._errors.append(error)
            raise ApiError("The test's script failed.") from error
        return said, api.answer(parsed, reply, Usage(*said.usage) if said.usage else parsed.usage(reply))


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        # Tests stop and kill their clients.
        with suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self):
        size = int(self.headers["content-length"])
        if len(raw := self.rfile.read(size)) < size:
            raise ConnectionAbortedError
        api = APIS[self.path.partition("?")[0].removeprefix("/openai")]
        request = Request(api.name, self.path, json.loads(raw), {k.lower(): v for k, v in self.headers.items()})
        try:
            said, answer = self.server.model._outcome(api, request, raw)
        except ApiError as error:
            self._send(error.status, json.dumps(api.error_body(error)))
            return
        if isinstance(said, Fail):
            error = ApiError(_MESSAGES.get(said.code, "As scripted."), status=said.status, code=said.code or None)
            self._send(said.status, json.dumps(api.error_body(error)), retry_after=said.retry_after)
        elif isinstance(said, Raw):
            self._send(said.status, said.body if isinstance(said.body, str) else json.dumps(said.body))
        elif request.body.get("stream"):
            self._send(200, "".join(answer.events()), "text/event-stream", break_off=said.break_off)
        else:
            self._send(200, json.dumps(answer.body()), break_off=said.break_off)

    def _send(self, status, text, content_type="application/json", *, retry_after=None, break_off=False):
        content = text.encode()
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(content)))
        if retry_after is not None:
            self.send_header("retry-after", str(retry_after))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if break_off else content)
        self.close_connection |= break_off

    def log_message(self, *arguments):
        pass

"""The ACP client for one external agent process. It offers the agent no file system or terminal capability."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pydantic
from acp import PROTOCOL_VERSION, RequestError, schema
from acp.connection import Connection
from acp.meta import AGENT_METHODS, CLIENT_METHODS

from wakeline._ids_and_utf8 import is_id
from wakeline.history.v1.entry_pb2 import Part
from wakeline_runtime.agents.acp.protocol import conversion
from wakeline_runtime.agents.acp.protocol.mcp_bridge import Relay
from wakeline_runtime.agents.acp.protocol.transport import AgentTransport, protocol_error
from wakeline_runtime.agents.acp.update_types import SERVER_NAME, PermissionRequest, PromptResult, Update
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.isolation.interface import Process

OnUpdate = Callable[[Update], Awaitable[None]]
# Returns whether the tool call is allowed, or None if the turn ended before a decision.
OnPermission = Callable[[PermissionRequest], Awaitable[bool | None]]

# The timeout for each request other than the prompt.
_SETUP_SECONDS = 120
# How long the agent has to exit on its own, and again after SIGTERM, so that it can save its session.
_EXIT_SECONDS = 2
# Some agents send updates after their response. This much silence is treated as the end of those updates.
_SILENCE_SECONDS = 1
# Shorter, because a cancelled agent is killed when its grace is over, and its unrecorded text is then lost.
_SILENCE_AFTER_CANCEL_SECONDS = 0.1
_LATE_UPDATES_SECONDS = 5
_AUTHENTICATION_REQUIRED = RequestError.auth_required().code
_CLIENT = schema.Implementation(name="wakeline", version=version("wakeline"))
# An agent sends `token_usage` updates only to a client that asks for them.
_CAPABILITIES = schema.ClientCapabilities(
    session=schema.ClientSessionCapabilities(token_usage=schema.TokenUsageCapabilities())
)


class AcpClient:
    def __init__(self, process: Process, workspace: Path, relay: Relay | None) -> None:
        self.session_id = ""
        self._process = process
        self._workspace = workspace
        self._servers = [_mcp_server(relay)] if relay else []
        self._capabilities = schema.AgentCapabilities()
        # Unset until the prompt, so that the history which an agent replays is dropped.
        self._on_update: OnUpdate | None = None
        self._on_permission: OnPermission | None = None
        self._transport = AgentTransport(process, self._handle_update)
        self._connection = Connection(self._handle_request, self._transport)
        self._aborted: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        self._was_cancelled = False
        self._input_closed_at: float | None = None

    async def initialize(self) -> None:
        request = schema.InitializeRequest(
            protocol_version=PROTOCOL_VERSION, client_capabilities=_CAPABILITIES, client_info=_CLIENT
        )
        response = conversion.parse(schema.InitializeResponse, await self._request("initialize", request), "a greeting")
        if response.protocol_version != PROTOCOL_VERSION:
            raise protocol_error(f"speaks version {response.protocol_version} of the protocol, not {PROTOCOL_VERSION}")
        self._capabilities = response.agent_capabilities or self._capabilities

    async def new_session(self) -> None:
        request = schema.NewSessionRequest(cwd=str(self._workspace), mcp_servers=[*self._servers])
        response = conversion.parse(schema.NewSessionResponse, await self._request("session_new", request), "a session")
        if not is_id(response.session_id):
            raise protocol_error("gave its session an id that is empty, is over 256 bytes or has a control character")
        self.session_id = response.session_id

    async def reopen(self, session_id: str) -> bool:
        """Resumes or loads an earlier ACP session. Returns False if the agent supports neither."""
        can_resume = (
            self._capabilities.session_capabilities is not None
            and self._capabilities.session_capabilities.resume is not None
        )
        if not (can_resume or self._capabilities.load_session):
            return False
        kind = schema.ResumeSessionRequest if can_resume else schema.LoadSessionRequest
        request = kind(session_id=session_id, cwd=str(self._workspace), mcp_servers=[*self._servers])
        await self._request("session_resume" if can_resume else "session_load", request, reason="AGENT_SESSION_LOST")
        await self._transport.wait_for_silence(_SILENCE_SECONDS, at_most=_LATE_UPDATES_SECONDS)
        self.session_id = session_id
        return True

    def to_blocks(self, parts: Sequence[Part]) -> list[conversion.Block]:
        """Converts prompt parts to ACP content blocks. Raises `TurnFailed` if the agent cannot accept an attachment."""
        capabilities = self._capabilities.prompt_capabilities or schema.PromptCapabilities()
        return [conversion.to_block(part, capabilities) for part in parts]

    async def prompt(
        self, blocks: Sequence[conversion.Block], on_update: OnUpdate, on_permission: OnPermission
    ) -> PromptResult:
        """Sends the prompt and returns its result. Call `read_late_updates` next: updates flow until that ends."""
        request = schema.PromptRequest(session_id=self.session_id, prompt=[*blocks])
        self._on_update, self._on_permission = on_update, on_permission
        try:
            result = await self._request("session_prompt", request, seconds=None)
        finally:
            self._on_permission = None
        response = conversion.parse(schema.PromptResponse, result, "an answer to the prompt")
        return PromptResult(response.stop_reason, conversion.usage_of(result))

    async def read_late_updates(self) -> None:
        """Reads updates sent after the prompt's response, until the agent closes stdout or its exit timeout passes.

        The agent's stdin stays open until it goes quiet, because some agents exit as soon as stdin closes.
        """
        if self._was_cancelled:
            await self._transport.wait_for_silence(_SILENCE_AFTER_CANCEL_SECONDS, at_most=_LATE_UPDATES_SECONDS)
        else:
            await self._transport.wait_for_silence(_SILENCE_SECONDS, at_most=_LATE_UPDATES_SECONDS)
            await self._transport.close()
            self._input_closed_at = time.monotonic()
            await self._transport.wait_for_end(_EXIT_SECONDS)
            await self.flush_updates()
        self._on_update = None
        if self._transport.failure:
            raise self._transport.failure

    @property
    def seconds_to_exit(self) -> float:
        """The seconds that the agent has left to exit on its own before it is terminated."""
        waited = 0 if self._input_closed_at is None else time.monotonic() - self._input_closed_at
        return max(_EXIT_SECONDS - waited, 0)

    async def cancel(self) -> None:
        """Asks the agent to cancel the prompt. The agent still responds to the prompt, and may send updates first."""
        self._was_cancelled = True
        with suppress(ConnectionError):
            cancel = schema.CancelNotification(session_id=self.session_id)
            await self._connection.send_notification(AGENT_METHODS["session_cancel"], _json(cancel))

    async def flush_updates(self) -> None:
        """Handles the agent's pending updates, so that they are recorded before an event from another channel."""
        await self._transport.wait_for_silence(0.01, at_most=1)

    def abort(self, error: Exception) -> None:
        """Makes the pending request to the agent, and any later one, raise this error."""
        if not self._aborted.done():
            self._aborted.set_result(error)

    async def close(self) -> None:
        await self._connection.close()

    async def _request(
        self,
        name: str,
        request: pydantic.BaseModel,
        *,
        seconds: float | None = _SETUP_SECONDS,
        reason: str = "AGENT_FAILED",
    ) -> object:
        method = AGENT_METHODS[name]
        pending = asyncio.create_task(self._connection.send_request(method, _json(request)))
        try:
            await asyncio.wait([pending, self._aborted], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if self._aborted.done():
                raise self._aborted.result()
            if not pending.done():
                raise TurnFailed("AGENT_UNRESPONSIVE", f"The agent did not answer {method} in {seconds} seconds.")
            failure = pending.exception()
        finally:
            pending.cancel()
        if isinstance(failure, RequestError):
            raise _request_error(method, failure, reason)
        if isinstance(failure, ConnectionError):
            raise self._transport.failure or await self._disconnect_error(method)
        return pending.result()

    async def _disconnect_error(self, method: str) -> TurnFailed:
        try:
            code = await asyncio.wait_for(self._process.wait(), _EXIT_SECONDS)
        except TimeoutError:
            return protocol_error(f"closed its output before it answered {method}")
        message = f"The agent exited with code {code} before it answered {method}."
        return TurnFailed("AGENT_EXITED", message, exit_code=code)

    async def _handle_update(self, params: object) -> None:
        match params:
            case {"sessionId": str(session_id), "update": dict(update)}:
                is_ours = self._on_update and session_id == self.session_id
                if is_ours and (converted := conversion.parse_update(update, self._workspace)) and self._on_update:
                    await self._on_update(converted)
            case _:
                raise protocol_error("sent an update that the protocol does not allow")

    async def _handle_request(self, method: str, params: object, _is_notification: bool) -> dict[str, Any]:
        if method != CLIENT_METHODS["session_request_permission"]:
            raise RequestError.method_not_found(str(method)[:128])
        option = None
        try:
            request = conversion.parse(schema.RequestPermissionRequest, params, "a request for permission")
            call = conversion.parse_tool_call(request.tool_call, self._workspace)
            permission = PermissionRequest(
                call, can_allow=conversion.choose_option(request.options, allow=True) is not None
            )
            if self._on_permission and (allow := await self._on_permission(permission)) is not None:
                option = conversion.choose_option(request.options, allow=allow)
        except Exception as error:
            self.abort(error)
        outcome = schema.DeniedOutcome() if option is None else schema.AllowedOutcome(option_id=option)
        return _json(schema.RequestPermissionResponse(outcome=outcome))


@asynccontextmanager
async def connect_agent(process: Process, workspace: Path, relay: Relay | None) -> AsyncIterator[AcpClient]:
    """Yields an ACP client for the process. On a normal exit, the agent gets time to shut down before termination."""

    async def terminate_on_exit() -> None:
        """Terminates the agent's descendants once it exits, because they could keep its stdout open."""
        await process.wait()
        await process.end(_EXIT_SECONDS)

    client = AcpClient(process, workspace, relay)
    terminating = asyncio.create_task(terminate_on_exit())
    try:
        try:
            yield client
        finally:
            await client.close()
        await asyncio.wait([terminating], timeout=client.seconds_to_exit)
        await process.end(_EXIT_SECONDS)
    finally:
        terminating.cancel()


def _mcp_server(relay: Relay) -> schema.McpServerStdio:
    command, *arguments = relay.argv
    return schema.McpServerStdio(name=SERVER_NAME, command=command, args=arguments, env=[])


def _json(message: pydantic.BaseModel) -> dict[str, Any]:
    return message.model_dump(mode="json", by_alias=True, exclude_none=True, exclude_unset=True)


def _request_error(method: str, error: RequestError, reason: str) -> TurnFailed:
    """Converts an agent's JSON-RPC error to `TurnFailed`. The text may be private, so it goes in `stderr_tail`."""
    detail = f"{error} {json.dumps(error.data, ensure_ascii=False)}" if error.data else str(error)
    if error.code == _AUTHENTICATION_REQUIRED:
        message = "The agent asks for a login. Give it a key through the profile's pass_env."
        return TurnFailed("AGENT_UNAUTHENTICATED", message, stderr_tail=detail)
    what = "cannot reopen its session" if reason == "AGENT_SESSION_LOST" else "failed"
    return TurnFailed(reason, f"The agent {what}: it answered {method} with an error.", stderr_tail=detail)

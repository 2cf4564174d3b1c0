"""The runtime as the client of one agent's process. It offers the agent no file system and no terminal."""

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

from wakeline._text import is_id
from wakeline.history.v1.entry_pb2 import Part
from wakeline_runtime.agents.acp.protocol import conversion
from wakeline_runtime.agents.acp.protocol.mcp_bridge import Relay
from wakeline_runtime.agents.acp.protocol.transport import AgentTransport, broken
from wakeline_runtime.agents.acp.updates import SERVER_NAME, PermissionRequest, PromptResult, Update
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.isolation.process import Process

OnUpdate = Callable[[Update], Awaitable[None]]
# Whether it is allowed. None if the turn ended first.
OnPermission = Callable[[PermissionRequest], Awaitable[bool | None]]

# For each answer before the prompt's.
_SETUP_SECONDS = 120
# To exit by itself, and then again after SIGTERM. It may have its session to save.
_EXIT_SECONDS = 2
# Some agents send updates after the answer that they belong before. This much silence is taken as their end.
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
        self._can = schema.AgentCapabilities()
        # Unset until the prompt, so that the history which an agent replays is dropped.
        self._on_update: OnUpdate | None = None
        self._on_permission: OnPermission | None = None
        self._wire = AgentTransport(process, self._updated)
        self._connection = Connection(self._asked, self._wire)
        self._aborted: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        self._was_cancelled = False
        self._input_closed_at: float | None = None

    async def initialize(self) -> None:
        request = schema.InitializeRequest(
            protocol_version=PROTOCOL_VERSION, client_capabilities=_CAPABILITIES, client_info=_CLIENT
        )
        answer = conversion.parsed(schema.InitializeResponse, await self._ask("initialize", request), "a greeting")
        if answer.protocol_version != PROTOCOL_VERSION:
            raise broken(f"speaks version {answer.protocol_version} of the protocol, not {PROTOCOL_VERSION}")
        self._can = answer.agent_capabilities or self._can

    async def new_session(self) -> None:
        request = schema.NewSessionRequest(cwd=str(self._workspace), mcp_servers=[*self._servers])
        answer = conversion.parsed(schema.NewSessionResponse, await self._ask("session_new", request), "a session")
        if not is_id(answer.session_id):
            raise broken("gave its session an id that is empty, is over 256 bytes or has a control character")
        self.session_id = answer.session_id

    async def reopen(self, session_id: str) -> bool:
        """False if the agent has no way to."""
        can_resume = self._can.session_capabilities is not None and self._can.session_capabilities.resume is not None
        if not (can_resume or self._can.load_session):
            return False
        kind = schema.ResumeSessionRequest if can_resume else schema.LoadSessionRequest
        request = kind(session_id=session_id, cwd=str(self._workspace), mcp_servers=[*self._servers])
        await self._ask("session_resume" if can_resume else "session_load", request, refusal="AGENT_SESSION_LOST")
        await self._wire.lull(_SILENCE_SECONDS, at_most=_LATE_UPDATES_SECONDS)
        self.session_id = session_id
        return True

    def to_blocks(self, parts: Sequence[Part]) -> list[conversion.Block]:
        """Fails the turn if the agent does not take one of the attachments."""
        takes = self._can.prompt_capabilities or schema.PromptCapabilities()
        return [conversion.block_of(part, takes) for part in parts]

    async def prompt(
        self, blocks: Sequence[conversion.Block], on_update: OnUpdate, on_permission: OnPermission
    ) -> PromptResult:
        """`on_update` is called until the end of `read_late_updates`, which must follow."""
        request = schema.PromptRequest(session_id=self.session_id, prompt=[*blocks])
        self._on_update, self._on_permission = on_update, on_permission
        try:
            result = await self._ask("session_prompt", request, seconds=None)
        finally:
            self._on_permission = None
        answer = conversion.parsed(schema.PromptResponse, result, "an answer to the prompt")
        return PromptResult(answer.stop_reason, conversion.usage_of(result))

    async def read_late_updates(self) -> None:
        """Reads what the agent sends after its answer, until its output ends or its time to exit is over.

        Its input stays open until it falls silent, because some agents exit as soon as that closes.
        """
        if self._was_cancelled:
            await self._wire.lull(_SILENCE_AFTER_CANCEL_SECONDS, at_most=_LATE_UPDATES_SECONDS)
        else:
            await self._wire.lull(_SILENCE_SECONDS, at_most=_LATE_UPDATES_SECONDS)
            await self._wire.close()
            self._input_closed_at = time.monotonic()
            await self._wire.wait_for_end(_EXIT_SECONDS)
            await self.flush_updates()
        self._on_update = None
        if self._wire.failure:
            raise self._wire.failure

    @property
    def seconds_to_exit(self) -> float:
        """How much longer the agent may take to exit by itself."""
        waited = 0 if self._input_closed_at is None else time.monotonic() - self._input_closed_at
        return max(_EXIT_SECONDS - waited, 0)

    async def cancel(self) -> None:
        """The prompt is still answered, and updates may come before that."""
        self._was_cancelled = True
        with suppress(ConnectionError):
            cancel = schema.CancelNotification(session_id=self.session_id)
            await self._connection.send_notification(AGENT_METHODS["session_cancel"], _json(cancel))

    async def flush_updates(self) -> None:
        """For what arrives by another way, and must be recorded after what the agent said before it."""
        await self._wire.lull(0.01, at_most=1)

    def abort(self, error: Exception) -> None:
        """Whoever waits for the agent gets this error instead."""
        if not self._aborted.done():
            self._aborted.set_result(error)

    async def hang_up(self) -> None:
        await self._connection.close()

    async def _ask(
        self,
        name: str,
        request: pydantic.BaseModel,
        *,
        seconds: float | None = _SETUP_SECONDS,
        refusal: str = "AGENT_FAILED",
    ) -> object:
        method = AGENT_METHODS[name]
        asking = asyncio.create_task(self._connection.send_request(method, _json(request)))
        try:
            await asyncio.wait([asking, self._aborted], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if self._aborted.done():
                raise self._aborted.result()
            if not asking.done():
                raise TurnFailed("AGENT_UNRESPONSIVE", f"The agent did not answer {method} in {seconds} seconds.")
            failure = asking.exception()
        finally:
            asking.cancel()
        if isinstance(failure, RequestError):
            raise _refused(method, failure, refusal)
        if isinstance(failure, ConnectionError):
            raise self._wire.failure or await self._gone(method)
        return asking.result()

    async def _gone(self, method: str) -> TurnFailed:
        try:
            code = await asyncio.wait_for(self._process.wait(), _EXIT_SECONDS)
        except TimeoutError:
            return broken(f"closed its output before it answered {method}")
        message = f"The agent exited with code {code} before it answered {method}."
        return TurnFailed("AGENT_EXITED", message, exit_code=code)

    async def _updated(self, params: object) -> None:
        match params:
            case {"sessionId": str(session_id), "update": dict(update)}:
                is_ours = self._on_update and session_id == self.session_id
                if is_ours and (ours := conversion.update_of(update, self._workspace)) and self._on_update:
                    await self._on_update(ours)
            case _:
                raise broken("sent an update that the protocol does not allow")

    async def _asked(self, method: str, params: object, _is_notification: bool) -> dict[str, Any]:
        if method != CLIENT_METHODS["session_request_permission"]:
            raise RequestError.method_not_found(str(method)[:128])
        option = None
        try:
            request = conversion.parsed(schema.RequestPermissionRequest, params, "a request for permission")
            call = conversion.report_of(request.tool_call, self._workspace)
            asked = PermissionRequest(call, can_allow=conversion.option_for(request.options, allow=True) is not None)
            if self._on_permission and (allow := await self._on_permission(asked)) is not None:
                option = conversion.option_for(request.options, allow=allow)
        except Exception as error:
            self.abort(error)
        outcome = schema.DeniedOutcome() if option is None else schema.AllowedOutcome(option_id=option)
        return _json(schema.RequestPermissionResponse(outcome=outcome))


@asynccontextmanager
async def connect_agent(process: Process, workspace: Path, relay: Relay | None) -> AsyncIterator[AcpClient]:
    """If the block ends well, the agent is given time to exit."""

    async def end_with_the_agent() -> None:
        """A child of its may keep its output open."""
        await process.wait()
        await process.end(_EXIT_SECONDS)

    link = AcpClient(process, workspace, relay)
    ending = asyncio.create_task(end_with_the_agent())
    try:
        try:
            yield link
        finally:
            await link.hang_up()
        await asyncio.wait([ending], timeout=link.seconds_to_exit)
        await process.end(_EXIT_SECONDS)
    finally:
        ending.cancel()


def _mcp_server(relay: Relay) -> schema.McpServerStdio:
    command, *arguments = relay.argv
    return schema.McpServerStdio(name=SERVER_NAME, command=command, args=arguments, env=[])


def _json(message: pydantic.BaseModel) -> dict[str, Any]:
    return message.model_dump(mode="json", by_alias=True, exclude_none=True, exclude_unset=True)


def _refused(method: str, error: RequestError, reason: str) -> TurnFailed:
    """Its words may quote a provider or a user, so they go where its standard error does."""
    words = f"{error} {json.dumps(error.data, ensure_ascii=False)}" if error.data else str(error)
    if error.code == _AUTHENTICATION_REQUIRED:
        message = "The agent asks for a login. Give it a key through the profile's pass_env."
        return TurnFailed("AGENT_UNAUTHENTICATED", message, stderr_tail=words)
    what = "cannot reopen its session" if reason == "AGENT_SESSION_LOST" else "failed"
    return TurnFailed(reason, f"The agent {what}: it answered {method} with an error.", stderr_tail=words)

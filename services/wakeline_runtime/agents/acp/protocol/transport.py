"""JSON-RPC over an agent's standard streams, as a transport for the SDK.

The SDK's own reads a line of any length, and starts a task for each notification. This one handles a notification
before it reads on, so updates are recorded in order, and an agent that outruns the record waits.
"""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from acp.meta import CLIENT_METHODS, PROTOCOL_METHODS

from wakeline_runtime.agents.acp.updates import output_limit_exceeded
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.isolation.process import Process

MAX_MESSAGE_BYTES = 16 * 2**20
_MAX_UNANSWERED = 128
_MAX_ID_CHARS = 1024


def broken(what: str) -> TurnFailed:
    return TurnFailed("AGENT_PROTOCOL_ERROR", f"The agent {what}.")


class AgentTransport:
    def __init__(self, process: Process, on_update: Callable[[object], Awaitable[None]]) -> None:
        # Why it ended, unless the agent's output did.
        self.failure: Exception | None = None
        self._process = process
        self._on_update = on_update
        self._unanswered = 0
        self._listening_since: float | None = None
        self._ended = asyncio.Event()

    async def receive(self) -> dict[str, Any] | None:
        try:
            while (message := await self._next()) is not None:
                if "id" in message:
                    self._admit(message)
                    return message
                if message.get("method") == PROTOCOL_METHODS["cancel_request"]:
                    return message
                if message.get("method") == CLIENT_METHODS["session_update"]:
                    await self._on_update(message.get("params"))
        except Exception as error:
            # The SDK would log it, with users' text, and say only that the connection closed.
            self.failure = error
        self._ended.set()
        return None

    async def send(self, message: dict[str, Any]) -> None:
        """If the agent is gone, `receive` finds out why."""
        # uvloop raises RuntimeError for a pipe that has closed.
        with suppress(OSError, RuntimeError):
            if not self._process.stdin.is_closing():
                self._process.stdin.write(json.dumps(message).encode() + b"\n")
                await self._process.stdin.drain()
        self._unanswered -= "method" not in message

    async def close(self) -> None:
        self._process.stdin.close()

    async def lull(self, seconds: float, *, at_most: float) -> None:
        """Waits until all that the agent has written is handled, and it has written nothing for so long."""
        began = time.monotonic()
        while not self._ended.is_set() and (now := time.monotonic()) - began < at_most:
            silent_for = 0 if self._listening_since is None else now - max(began, self._listening_since)
            if silent_for >= seconds:
                return
            await self.wait_for_end(seconds - silent_for)

    async def wait_for_end(self, seconds: float) -> None:
        """Waits at most so long for the agent's output to end."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._ended.wait(), seconds)

    async def _next(self) -> dict[str, Any] | None:
        while True:
            # Lines that are already in the buffer would otherwise keep every other execution waiting.
            await asyncio.sleep(0)
            self._listening_since = time.monotonic()
            try:
                line = await self._process.stdout.readline()
            except ValueError:
                raise output_limit_exceeded(f"{MAX_MESSAGE_BYTES // 2**20} MiB for one message") from None
            finally:
                self._listening_since = None
            if not line:
                return None
            if message := _parse(line):
                return message

    def _admit(self, message: dict[str, Any]) -> None:
        if not isinstance(message["id"], str | int | None) or len(str(message["id"])) > _MAX_ID_CHARS:
            raise broken("sent a message whose id is no short string or number")
        if message.get("method") is not None:
            self._unanswered += 1
            if self._unanswered > _MAX_UNANSWERED:
                raise output_limit_exceeded(f"{_MAX_UNANSWERED} requests at once")
        elif "result" not in message and not isinstance(message.get("error"), dict):
            raise broken("sent an answer that has neither a result nor an error")


def _parse(line: bytes) -> dict[str, Any] | None:
    """Agents print banners and logs. A message that is damaged is another matter: it may be the awaited answer."""
    text = line.decode("utf-8-sig", "replace").strip()
    if not (text.startswith("{") and '"jsonrpc"' in text):
        return None
    try:
        message: dict[str, Any] = json.loads(text)
    except (ValueError, RecursionError):
        # Without its end of line, it was cut by the agent's exit, which says more.
        if not line.endswith(b"\n"):
            return None
        raise broken("sent a message that is not valid JSON") from None
    return message if "jsonrpc" in message else None

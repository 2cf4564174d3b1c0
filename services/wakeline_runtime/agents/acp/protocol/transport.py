"""A JSON-RPC transport for the ACP SDK over an agent's stdin and stdout, with size limits and backpressure.

The SDK's default transport reads lines of any length and starts a task per notification. This one finishes handling
each notification before reading the next, so updates are recorded in order and a fast agent has to wait.
"""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from acp.meta import CLIENT_METHODS, PROTOCOL_METHODS

from wakeline_runtime.agents.acp.update_types import output_limit_exceeded
from wakeline_runtime.errors import TurnFailed
from wakeline_runtime.isolation.interface import Process

MAX_MESSAGE_BYTES = 16 * 2**20
_MAX_UNANSWERED = 128
_MAX_ID_CHARS = 1024


def protocol_error(what: str) -> TurnFailed:
    return TurnFailed("AGENT_PROTOCOL_ERROR", f"The agent {what}.")


class AgentTransport:
    def __init__(self, process: Process, on_update: Callable[[object], Awaitable[None]]) -> None:
        # The error that ended the transport, or None if the agent simply closed its stdout.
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
                    self._validate(message)
                    return message
                if message.get("method") == PROTOCOL_METHODS["cancel_request"]:
                    return message
                if message.get("method") == CLIENT_METHODS["session_update"]:
                    await self._on_update(message.get("params"))
        except Exception as error:
            # Keep the error. If raised, the SDK would log it with user text and report only a closed connection.
            self.failure = error
        self._ended.set()
        return None

    async def send(self, message: dict[str, Any]) -> None:
        """Writes a message to the agent. Write errors are ignored, because `receive` reports why the agent is gone."""
        # uvloop raises RuntimeError for a pipe that has closed.
        with suppress(OSError, RuntimeError):
            if not self._process.stdin.is_closing():
                self._process.stdin.write(json.dumps(message).encode() + b"\n")
                await self._process.stdin.drain()
        self._unanswered -= "method" not in message

    async def close(self) -> None:
        self._process.stdin.close()

    async def wait_for_silence(self, seconds: float, *, at_most: float) -> None:
        """Waits until the agent's output is all handled and it has been silent for `seconds`, or `at_most` passes."""
        began = time.monotonic()
        while not self._ended.is_set() and (now := time.monotonic()) - began < at_most:
            silent_for = 0 if self._listening_since is None else now - max(began, self._listening_since)
            if silent_for >= seconds:
                return
            await self.wait_for_end(seconds - silent_for)

    async def wait_for_end(self, seconds: float) -> None:
        """Waits up to `seconds` for the agent's output to end."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._ended.wait(), seconds)

    async def _next(self) -> dict[str, Any] | None:
        while True:
            # Yield to the event loop, or a full buffer of lines would starve other executions.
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

    def _validate(self, message: dict[str, Any]) -> None:
        if not isinstance(message["id"], str | int | None) or len(str(message["id"])) > _MAX_ID_CHARS:
            raise protocol_error("sent a message whose id is no short string or number")
        if message.get("method") is not None:
            self._unanswered += 1
            if self._unanswered > _MAX_UNANSWERED:
                raise output_limit_exceeded(f"{_MAX_UNANSWERED} requests at once")
        elif "result" not in message and not isinstance(message.get("error"), dict):
            raise protocol_error("sent an answer that has neither a result nor an error")


def _parse(line: bytes) -> dict[str, Any] | None:
    """Parses a line as JSON-RPC. Returns None for banners and logs, but raises for a malformed JSON-RPC message."""
    text = line.decode("utf-8-sig", "replace").strip()
    if not (text.startswith("{") and '"jsonrpc"' in text):
        return None
    try:
        message: dict[str, Any] = json.loads(text)
    except (ValueError, RecursionError):
        # A line with no newline was truncated by the agent's exit, which is the more useful error to report.
        if not line.endswith(b"\n"):
            return None
        raise protocol_error("sent a message that is not valid JSON") from None
    return message if "jsonrpc" in message else None

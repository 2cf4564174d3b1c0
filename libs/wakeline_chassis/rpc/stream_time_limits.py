"""Sends server streams under time limits. A token is checked only when a call begins, so no stream may outlive it."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from google.protobuf.message import Message

from wakeline_chassis.errors import Unavailable
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.identity.verifier import TokenExpired

# Streams end after this long, so that a revoked key or a replaced run token is noticed when the caller resumes.
FOLLOW_SECONDS = 300
# A reader that has stalled must not keep its answer in memory for as long as its token lasts.
WRITE_SECONDS = 60


class StreamEnded(Unavailable):
    reason = "STREAM_ENDED"


class Streams:
    def __init__(self) -> None:
        self._following: set[asyncio.Timeout] = set()
        self._is_stopping = False

    def stop_following(self) -> None:
        """Ends all streams that follow live changes. They never finish, and would delay a graceful shutdown."""
        self._is_stopping = True
        for timeout in self._following:
            if not timeout.expired():
                timeout.reschedule(0)

    async def send(self, responses: AsyncIterator[Message], context: Any, caller: Caller, *, follows: bool) -> None:
        began = time.time()
        async with self._bounded(caller, began, follows=follows):
            response = await anext(responses, None)
        # Send headers only now, because a client stops retrying once it has them. Send them outside any timeout: if
        # interrupted, gRPC would refuse to send the status, and the caller would wait until its deadline.
        await context.send_initial_metadata(())
        async with self._bounded(caller, began, follows=follows):
            while response is not None:
                await _write(context, response.SerializeToString())
                response = await anext(responses, None)

    @asynccontextmanager
    async def _bounded(self, caller: Caller, began: float, *, follows: bool) -> AsyncIterator[None]:
        token_seconds = caller.expires_at - time.time()
        follow_seconds = 0 if self._is_stopping else began + FOLLOW_SECONDS - time.time()
        seconds = min(token_seconds, follow_seconds) if follows else token_seconds
        # An event loop cannot set an infinite timer.
        timeout = asyncio.timeout(min(seconds, 10**8))
        try:
            async with timeout:
                if follows:
                    self._following.add(timeout)
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            if follows and self._is_stopping:
                raise StreamEnded("The replica is stopping. Resume the stream on another.") from None
            if seconds == token_seconds:
                raise TokenExpired from None
            raise StreamEnded(f"A stream lasts {FOLLOW_SECONDS} seconds. Resume it.") from None
        finally:
            self._following.discard(timeout)


async def _write(context: Any, encoded: bytes) -> None:
    try:
        async with asyncio.timeout(WRITE_SECONDS):
            await context.write(encoded)
    except TimeoutError:
        raise StreamEnded(f"A response must be read within {WRITE_SECONDS} seconds. Resume the stream.") from None

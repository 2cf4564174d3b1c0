"""Tells a waiting loop that there is work."""

import asyncio
import contextlib


class Wakeup:
    """Only a hint within one process. What another replica left behind is for the `WorkPoller` to find."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def notify(self) -> None:
        self._event.set()

    async def wait(self, seconds: float | None = None) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._event.wait()
        self._event.clear()

"""An auto-resetting event that wakes a waiting loop."""

import asyncio
import contextlib


class Wakeup:
    """Wakes one waiting loop in this process. `WorkPoller` finds the work that other replicas left."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def notify(self) -> None:
        self._event.set()

    async def wait(self, seconds: float | None = None) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._event.wait()
        self._event.clear()

"""Sets up a service's process: logging, tracing, the event loop and signal handlers."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

import uvloop

from wakeline_chassis.telemetry import logs, traces

T = TypeVar("T")


def run(name: str, log_level: str, serve: Callable[[asyncio.Event], Awaitable[T]]) -> T:
    """Configures telemetry and runs `serve` on uvloop, passing it an event that SIGTERM and SIGINT set."""
    logs.configure(name, log_level)
    traces.configure(name)

    async def main() -> T:
        stop = asyncio.Event()
        for signum in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signum, stop.set)
        return await serve(stop)

    return uvloop.run(main())

"""Shields work from cancellation, so that it is never left half done."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

# A separate pool, because slow file searches would fill the event loop's default pool and block DNS lookups.
_THREADS = ThreadPoolExecutor(32, thread_name_prefix="files")


async def run_to_completion(work: Awaitable[T], on_cancel: Callable[[], None] = lambda: None) -> T:
    """Awaits `work`, and delays any cancellation until it has ended. The work needs its own time limit."""
    task = asyncio.ensure_future(work)
    cancellation = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
            on_cancel()
    if cancellation:
        if not task.cancelled():
            task.exception()
        raise cancellation
    return task.result()


async def run_in_thread(work: Callable[[threading.Event], T]) -> T:
    """Runs `work` in a thread. Cancellation sets its event and waits, so it cannot write on during cleanup."""
    is_cancelled = threading.Event()
    return await run_to_completion(
        asyncio.get_running_loop().run_in_executor(_THREADS, work, is_cancelled), is_cancelled.set
    )

"""Work that a cancellation must not leave half done."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

# Not the loop's few, or some slow searches would hold up every other execution's name lookups.
_THREADS = ThreadPoolExecutor(32, thread_name_prefix="files")


async def run_to_completion(work: Awaitable[T], on_cancel: Callable[[], None] = lambda: None) -> T:
    """A cancellation takes effect once the work has ended, so the work needs a bound of its own."""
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
    """A cancellation sets the event and waits, so that no thread writes on in a folder that is being removed."""
    is_cancelled = threading.Event()
    return await run_to_completion(
        asyncio.get_running_loop().run_in_executor(_THREADS, work, is_cancelled), is_cancelled.set
    )

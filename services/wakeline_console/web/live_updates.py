"""Streams updates to an open page as server-sent events, which `static/live.js` applies."""

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import asdict, dataclass
from typing import Literal

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from wakeline_chassis.telemetry import logs
from wakeline_console.web.errors import LimitReached, PageError, ServiceDown, SignInNeeded, as_page_errors
from wakeline_console.web.request_context import AppState

# A service ends its stream after five minutes, to check the token again. The browser then resumes.
STREAM_SECONDS = 330
# Proxies drop a connection that is silent for a minute.
_KEEP_ALIVE_SECONDS = 15


@dataclass(frozen=True, slots=True)
class PageUpdate:
    """One update of an open page. `put` replaces each element whose id appears in `content`, and appends the others."""

    do: Literal["put", "append_text", "withdraw", "reload", "end", "fail"]
    content: str = ""
    target: str = ""
    # The position to resume from if the connection is lost after this update.
    resume: str = ""


class LiveResponse(Response):
    def __init__(self, state: AppState, changes: AsyncGenerator[PageUpdate]) -> None:
        self._state = state
        self._changes = changes
        self.init_headers({"content-type": "text/event-stream", "x-accel-buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(text: str) -> None:
            await send({"type": "http.response.body", "body": text.encode(), "more_body": True})

        async def relay() -> None:
            async with aclosing(self._updates_or_error()) as changes:
                async for change in changes:
                    await write(f"data: {json.dumps(asdict(change))}\n\n")

        async def keep_alive() -> None:
            while True:
                await write(":\n\n")
                await asyncio.sleep(_KEEP_ALIVE_SECONDS)

        async def until_gone() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        tasks = [asyncio.create_task(each()) for each in (keep_alive, relay, until_gone, self._state.stopping.wait)]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        await send({"type": "http.response.body"})

    async def _updates_or_error(self) -> AsyncGenerator[PageUpdate]:
        state = self._state
        if state.live_pages >= state.settings.live_pages:
            yield PageUpdate(
                "fail", f"This console already follows {state.live_pages:,} pages. Load this one again later."
            )
            return
        state.live_pages += 1
        try:
            with as_page_errors():
                async with aclosing(self._changes) as changes:
                    async for change in changes:
                        yield change
        except (ServiceDown, LimitReached):
            return  # The browser tries again.
        except SignInNeeded:
            yield PageUpdate("fail", "You are no longer signed in. Load the page again.")
        except PageError as problem:
            yield PageUpdate("fail", f"{problem.message} Load the page again.")
        except Exception as error:
            yield PageUpdate("fail", logs.unexpected(error).message)
        finally:
            state.live_pages -= 1

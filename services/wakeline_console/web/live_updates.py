"""Server-sent events, which `static/live.js` applies to the page that is open."""

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import asdict, dataclass
from typing import Literal

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from wakeline_chassis.telemetry import logs
from wakeline_console.web.errors import Busy, Down, Problem, SignInNeeded, retold
from wakeline_console.web.app_state import Site

# A service ends its stream after five minutes, to check the token again. The browser then resumes.
STREAM_SECONDS = 330
# Proxies drop a connection that is silent for a minute.
_KEEP_ALIVE_SECONDS = 15


@dataclass(frozen=True, slots=True)
class Change:
    """`put` replaces each element that has the same id as one in `content`, and appends the others."""

    do: Literal["put", "append_text", "withdraw", "reload", "end", "fail"]
    content: str = ""
    target: str = ""
    # Where to go on from, if the connection is lost after this change.
    resume: str = ""


class LiveResponse(Response):
    def __init__(self, site: Site, changes: AsyncGenerator[Change]) -> None:
        self._site = site
        self._changes = changes
        self.init_headers({"content-type": "text/event-stream", "x-accel-buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(text: str) -> None:
            await send({"type": "http.response.body", "body": text.encode(), "more_body": True})

        async def relay() -> None:
            async with aclosing(self._guarded()) as changes:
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
        tasks = [asyncio.create_task(each()) for each in (keep_alive, relay, until_gone, self._site.stopping.wait)]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        await send({"type": "http.response.body"})

    async def _guarded(self) -> AsyncGenerator[Change]:
        site = self._site
        if site.live_pages >= site.settings.live_pages:
            yield Change("fail", f"This console already follows {site.live_pages:,} pages. Load this one again later.")
            return
        site.live_pages += 1
        try:
            with retold():
                async with aclosing(self._changes) as changes:
                    async for change in changes:
                        yield change
        except (Down, Busy):
            return  # The browser tries again.
        except SignInNeeded:
            yield Change("fail", "You are no longer signed in. Load the page again.")
        except Problem as problem:
            yield Change("fail", f"{problem.message} Load the page again.")
        except Exception as error:
            yield Change("fail", logs.unexpected(error).message)
        finally:
            site.live_pages -= 1

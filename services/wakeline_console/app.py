"""Wires the service."""

import asyncio
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import structlog
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Mount

import wakeline
from wakeline_chassis import gc_tuning, process
from wakeline_chassis.http import HttpServer
from wakeline_chassis.services import CONSOLE, SERVICES
from wakeline_chassis.settings import Address, load
from wakeline_console.pages import entry_content
from wakeline_console.pages import executions
from wakeline_console.pages import forks
from wakeline_console.pages import model_input
from wakeline_console.pages import admin_actions
from wakeline_console.pages import policy
from wakeline_console.pages import runs
from wakeline_console.pages import sessions
from wakeline_console.pages import steps
from wakeline_console.pages import tasks
from wakeline_console.pages import usage
from wakeline_console.settings import ConsoleSettings
from wakeline_console.views import links
from wakeline_console.web import assets, sign_in
from wakeline_console.web.security_headers import Guard
from wakeline_console.web.errors import Missing
from wakeline_console.web.routing import page
from wakeline_console.web.sign_in_store import SignInStore
from wakeline_console.web.app_state import Site
from wakeline_console.web.request_context import Visit

log = structlog.get_logger()

_PAGES = (runs, steps, model_input, sessions, entry_parts, forks, executions, usage, tasks, oversight, policy)


async def serve(settings: ConsoleSettings, sign_ins: SignInStore | None, stop: asyncio.Event) -> None:
    addresses = {name: getattr(settings, f"{service.schema}_address") for name, service in SERVICES.items()}
    async with wakeline.AsyncClient(
        token="none",  # noqa: S106
        addresses=addresses,
        timeout=settings.call_timeout_seconds,
    ) as connections:
        routes = [route for module in (assets, sign_in, *_PAGES) for route in module.ROUTES]
        app = Starlette(routes=[*routes, page("/", _home), page("/{rest:path}", _unknown)])
        app.state.site = Site(settings, connections, stop, sign_ins)
        http = HttpServer(settings)
        http.routes.append(Mount("", Guard(app, settings)))
        http.start(settings.http_address or Address("127.0.0.1", CONSOLE.http_port))
        # Ready even while other services are down, because its other pages still work.
        http.ready = True
        log.info("serving")
        await stop.wait()
        await http.stop()


async def _home(visit: Visit) -> Response:
    return visit.go_to("/runs")


async def _unknown(visit: Visit) -> Response:
    if visit.path.endswith("/"):
        return visit.go_to(links.with_query(visit.path.rstrip("/"), visit.request.query_params))
    raise Missing("The console has no page at this address.")


@contextmanager
def _sign_in_store(settings: ConsoleSettings) -> Iterator[SignInStore | None]:
    if not settings.sign_in_links:
        yield None
    elif settings.sign_in_folder:
        yield SignInStore(settings.sign_in_folder)
    else:
        with tempfile.TemporaryDirectory(prefix="wakeline-sign-ins-") as folder:
            yield SignInStore(Path(folder))


def main() -> None:
    settings = load(ConsoleSettings)
    gc_tuning.after_startup()
    with _sign_in_store(settings) as sign_ins:
        process.run(CONSOLE.name, settings.log_level, lambda stop: serve(settings, sign_ins, stop))
    log.info("stopped")

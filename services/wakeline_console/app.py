"""Builds the console's web application from its pages, and serves it."""

import asyncio
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import structlog
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Mount

import wakeline
from wakeline_chassis import gc_tuning, process_setup
from wakeline_chassis.http_server import HttpServer
from wakeline_chassis.services import CONSOLE, SERVICES
from wakeline_chassis.settings import Address, load
from wakeline_console.pages import (
    acceptance,
    admin_actions,
    entry_content,
    executions,
    feedback,
    finding_cause,
    forks,
    model_input,
    policy,
    regression_sets,
    replays,
    runs,
    search,
    sessions,
    steps,
    tasks,
    usage,
)
from wakeline_console.settings import ConsoleSettings
from wakeline_console.views import links
from wakeline_console.web import file_responses, sign_in
from wakeline_console.web.errors import PageNotFound
from wakeline_console.web.oauth2_proxy import OAuth2ProxyMiddleware
from wakeline_console.web.request_context import AppState, RequestContext
from wakeline_console.web.routing import page
from wakeline_console.web.security_headers import SecurityMiddleware
from wakeline_console.web.sign_in_store import SignInStore

log = structlog.get_logger()

_PAGES = (
    runs,
    feedback,
    regression_sets,
    finding_cause,
    search,
    steps,
    model_input,
    sessions,
    entry_content,
    forks,
    executions,
    usage,
    acceptance,
    tasks,
    admin_actions,
    policy,
    replays,
)


async def serve(settings: ConsoleSettings, sign_ins: SignInStore | None, stop: asyncio.Event) -> None:
    connections = wakeline.AsyncClient(
        token="none",  # noqa: S106
        addresses={name: getattr(settings, f"{service.schema}_address") for name, service in SERVICES.items()},
        timeout=settings.call_timeout_seconds,
        # A visitor is told of a rate limit at once, rather than left waiting for the page.
        limit_wait=0,
    )
    async with connections, httpx.AsyncHTTPTransport() as to_proxy:
        routes = [route for module in (file_responses, sign_in, *_PAGES) for route in module.ROUTES]
        app = Starlette(routes=[*routes, page("/", _home), page("/{rest:path}", _unknown)])
        app.state.console = AppState(settings, connections, stop, sign_ins)
        http = HttpServer(settings)
        proxy_url = settings.oauth2_proxy_url
        pages = OAuth2ProxyMiddleware(app, str(proxy_url), to_proxy) if proxy_url else app
        http.routes.append(Mount("", SecurityMiddleware(pages, settings)))
        http.start(settings.http_address or Address("127.0.0.1", CONSOLE.http_port))
        # The console is ready even while a service is down, because pages that do not need that service still work.
        http.ready = True
        log.info("serving")
        await stop.wait()
        await http.stop()


async def _home(ctx: RequestContext) -> Response:
    return ctx.redirect("/runs")


async def _unknown(ctx: RequestContext) -> Response:
    if ctx.path.endswith("/"):
        return ctx.redirect(links.with_query(ctx.path.rstrip("/"), ctx.request.query_params))
    raise PageNotFound("The console has no page at this address.")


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
        process_setup.run(CONSOLE.name, settings.log_level, lambda stop: serve(settings, sign_ins, stop))
    log.info("stopped")

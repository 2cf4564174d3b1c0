"""Combines the simulated GitHub, the stand-in model and the control API into one Starlette application."""

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from wakeline_sandbox.control.routes import Control
from wakeline_sandbox.github import api, html_pages
from wakeline_sandbox.github.api.routing import GitHub
from wakeline_sandbox.github.rate_limits import Limiter
from wakeline_sandbox.github.store import Store
from wakeline_sandbox.github.urls import Site
from wakeline_sandbox.github.webhooks import Webhooks
from wakeline_sandbox.model import routes as model
from wakeline_sandbox.settings import Settings
from wakeline_sandbox.traffic.faults import Faults
from wakeline_sandbox.traffic.interceptor import Interceptor
from wakeline_sandbox.traffic.request_log import RequestLog


def create_app(settings: Settings, store: Store, site: Site, faults: Faults) -> Starlette:
    log = RequestLog()
    webhooks = Webhooks(store, str(settings.webhook_url) if settings.webhook_url else None)
    github = GitHub(store, site, webhooks, Limiter())
    control = Control(github, faults, log)
    app = Starlette(
        routes=[
            Route("/healthz", _healthy),
            control.mount("/_sandbox", settings.token.get_secret_value()),
            *model.ROUTES,
            *api.ROUTES,
            *html_pages.ROUTES,
        ],
        middleware=[Middleware(Interceptor, store.app, faults, log)],
    )
    app.state.github = github
    return app


async def _healthy(_: Request) -> Response:
    return PlainTextResponse("ok\n")

"""Turns page handlers into routes, which render an error page if the handler fails."""

from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from wakeline_chassis.errors import DomainError
from wakeline_chassis.telemetry.calls import instrument_call
from wakeline_console.web.errors import LimitReached, PageError, SignInNeeded, as_page_errors
from wakeline_console.web.request_context import RequestContext

Handler = Callable[[RequestContext], Awaitable[Response]]


def page(path: str, handler: Handler) -> Route:
    return route("GET", path, handler)


def action(path: str, handler: Handler) -> Route:
    """Returns the route for a form's POST, which is accepted only from one of the console's own pages."""

    async def checked(ctx: RequestContext) -> Response:
        if not ctx.identity.token:
            raise SignInNeeded
        await ctx.read_form()
        return await handler(ctx)

    return route("POST", path, checked)


def route(method: str, path: str, handler: Handler) -> Route:
    async def endpoint(request: Request) -> Response:
        ctx = RequestContext(request, request.app.state.console)
        try:
            with instrument_call(f"{method} {path}", request.headers), as_page_errors():
                return await handler(ctx)
        except DomainError as error:
            # The traceback's frames may hold a large form in reference cycles, which only the collector would free.
            error.__traceback__ = error.__context__ = None
            problem = error if isinstance(error, PageError) else PageError(error.message)
            response = await ctx.render_page("problem.html", problem.http_status, problem=problem)
            if isinstance(problem, LimitReached):
                response.headers["retry-after"] = "1"
            return response

    return Route(path, endpoint, methods=[method])

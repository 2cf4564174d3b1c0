"""Makes routes of the functions that answer a `Visit`."""

from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from wakeline_chassis.errors import DomainError
from wakeline_chassis.telemetry.calls import instrument_call
from wakeline_console.web.errors import Busy, Problem, SignInNeeded, retold
from wakeline_console.web.request_context import Visit

Answer = Callable[[Visit], Awaitable[Response]]


def page(path: str, answer: Answer) -> Route:
    return route("GET", path, answer)


def action(path: str, answer: Answer) -> Route:
    """For a form, which must have come from one of the console's own pages."""

    async def checked(visit: Visit) -> Response:
        if not visit.identity.token:
            raise SignInNeeded
        await visit.read_form()
        return await answer(visit)

    return route("POST", path, checked)


def route(method: str, path: str, answer: Answer) -> Route:
    async def endpoint(request: Request) -> Response:
        visit = Visit(request, request.app.state.site)
        try:
            with instrument_call(f"{method} {path}", request.headers), retold():
                return await answer(visit)
        except DomainError as error:
            # Its frames may hold a form, in cycles that only a collection would free.
            error.__traceback__ = error.__context__ = None
            problem = error if isinstance(error, Problem) else Problem(error.message)
            response = await visit.show("problem.html", problem.http_status, problem=problem)
            if isinstance(problem, Busy):
                response.headers["retry-after"] = "1"
            return response

    return Route(path, endpoint, methods=[method])

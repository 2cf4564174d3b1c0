"""Simulated GitHub endpoints that get a user account by login or by id."""

from starlette.responses import JSONResponse, Response

from wakeline_sandbox.github import payloads
from wakeline_sandbox.github.api.routing import Call, route
from wakeline_sandbox.github.errors import NotFound


async def _get_account(call: Call) -> Response:
    call.grant(writes=False)
    store, named = call.store, call.request.path_params
    account = store.account_named(named["login"]) if "login" in named else store.account_numbered(named["id"])
    if account is None:
        raise NotFound
    return JSONResponse(payloads.user(call.site, account))


ROUTES = [route(["GET"], "/users/{login}", _get_account), route(["GET"], "/user/{id:int}", _get_account)]

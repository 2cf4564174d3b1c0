"""Simulated GitHub endpoints that get a repository, an issue, a user, and a user's permission in a repository."""

from starlette.responses import JSONResponse, Response

from wakeline_sandbox.github import payloads
from wakeline_sandbox.github.api.routing import Call, RepositoryCall, repository_route, route
from wakeline_sandbox.github.errors import or_not_found

# The `permission` field reports only GitHub's legacy roles. The `role_name` field reports every role.
_OLDER_ROLES = {"triage": "read", "maintain": "write"}


async def _get_repository(call: RepositoryCall) -> Response:
    return JSONResponse({**payloads.repository(call.site, call.repository), "network_count": 0, "subscribers_count": 0})


async def _get_issue(call: RepositoryCall) -> Response:
    return JSONResponse(payloads.issue(call.site, call.store, call.repository, call.issue()))


async def _get_permission(call: RepositoryCall) -> Response:
    login = call.request.path_params["login"]
    account = or_not_found(call.store.account_named(login), f"{login} is not a user")
    role = call.store.role(call.repository, login)
    role_name = "" if role == "none" else role
    user = {**payloads.user(call.site, account), "role_name": role_name}
    return JSONResponse({"permission": _OLDER_ROLES.get(role, role), "role_name": role_name, "user": user})


async def _get_account(call: Call) -> Response:
    call.grant(writes=False)
    store, named = call.store, call.request.path_params
    account = store.account_named(named["login"]) if "login" in named else store.account_numbered(named["id"])
    return JSONResponse(payloads.user(call.site, or_not_found(account)))


ROUTES = [
    repository_route("GET", "", _get_repository, "metadata"),
    repository_route("GET", "/issues/{number:int}", _get_issue, "issues", "pull_requests"),
    repository_route("GET", "/collaborators/{login}/permission", _get_permission, "metadata"),
    route(["GET"], "/users/{login}", _get_account),
    route(["GET"], "/user/{id:int}", _get_account),
]

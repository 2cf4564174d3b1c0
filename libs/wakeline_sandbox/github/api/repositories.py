"""Simulated GitHub endpoints that get a repository, an issue, and a user's permission in a repository."""

from starlette.responses import JSONResponse, Response

from wakeline_sandbox.github import payloads
from wakeline_sandbox.github.api.routing import RepositoryCall, repository_route
from wakeline_sandbox.github.errors import NotFound

# The `permission` field reports only GitHub's legacy roles. The `role_name` field reports every role.
_OLDER_ROLES = {"triage": "read", "maintain": "write"}


async def _get_repository(call: RepositoryCall) -> Response:
    return JSONResponse({**payloads.repository(call.site, call.repository), "network_count": 0, "subscribers_count": 0})


async def _get_issue(call: RepositoryCall) -> Response:
    return JSONResponse(payloads.issue(call.site, call.store, call.repository, call.issue()))


async def _get_permission(call: RepositoryCall) -> Response:
    login = call.request.path_params["login"]
    account = call.store.account_named(login)
    if account is None:
        raise NotFound(f"{login} is not a user")
    role = call.store.role(call.repository, login)
    role_name = "" if role == "none" else role
    user = {**payloads.user(call.site, account), "role_name": role_name}
    return JSONResponse({"permission": _OLDER_ROLES.get(role, role), "role_name": role_name, "user": user})


ROUTES = [
    repository_route("GET", "", _get_repository, "metadata"),
    repository_route("GET", "/issues/{number:int}", _get_issue, "issues", "pull_requests"),
    repository_route("GET", "/collaborators/{login}/permission", _get_permission, "metadata"),
]

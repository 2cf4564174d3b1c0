"""Simulated GitHub endpoints for the App, its installations and installation access tokens."""

from functools import partial

from pydantic import Field
from starlette.responses import JSONResponse, Response

from wakeline_sandbox.github import auth, payloads
from wakeline_sandbox.github.api.pagination import page
from wakeline_sandbox.github.api.routing import (
    REPOSITORY,
    Body,
    Call,
    app_route,
    redirect_if_renamed,
    refuse_if_suspended,
    repository_in_path,
    route,
)
from wakeline_sandbox.github.errors import HttpError, NotFound
from wakeline_sandbox.github.records import Installation


class _TokenRequest(Body):
    repositories: list[str] = Field(default_factory=list)
    repository_ids: list[int] = Field(default_factory=list)
    permissions: dict[str, str] = Field(default_factory=dict)


async def _get_app(call: Call) -> Response:
    return JSONResponse(payloads.app(call.site, call.store))


async def _get_installation(call: Call) -> Response:
    return JSONResponse(payloads.installation(call.site, call.store, _installed(call, call.request.path_params["id"])))


async def _get_installation_of_repository(call: Call) -> Response:
    repository = repository_in_path(call)
    installation = _installed(call, repository.installation_id)
    if repository.removed:
        raise NotFound
    redirect_if_renamed(call, repository)
    return JSONResponse(payloads.installation(call.site, call.store, installation))


async def _list_repositories(call: Call) -> Response:
    grant = call.grant(writes=False)
    if grant.installation_id is None:
        raise HttpError(403, "You must authenticate with an installation access token to list its repositories.")
    owned = call.store.repositories.under(_installed(call, grant.installation_id).account.login)
    reached = [repository for repository in owned if grant.can_access(call.store, repository)]
    return page(call, reached, partial(payloads.repository, call.site), under="repositories")


def _installed(call: Call, installation_id: int) -> Installation:
    installation = call.store.installations.get(installation_id)
    if installation is None or installation.uninstalled:
        raise NotFound
    return installation


async def _create_token(call: Call) -> Response:
    installation = _installed(call, call.request.path_params["id"])
    refuse_if_suspended(installation)
    asked = await call.body(_TokenRequest)
    if not all(auth.permits(installation.permissions, name, level) for name, level in asked.permissions.items()):
        raise HttpError(422, "The permissions requested are not granted to this installation.")
    named = [
        *(call.store.repositories.get(number) for number in asked.repository_ids),
        *(call.store.repository_named(installation.account.login, name) for name in asked.repositories),
    ]
    selected = [found for found in named if found and found.installation_id == installation.id and not found.removed]
    if len(selected) < len(named):
        raise HttpError(
            422, "There is at least one repository that does not exist or is not accessible to the parent installation."
        )
    grant = auth.Grant(
        installation_id=installation.id,
        permissions={**(asked.permissions or installation.permissions), "metadata": "read"},
        repository_ids=[repository.id for repository in selected] or None,
        expires_at=int(call.now) + auth.TOKEN_SECONDS,
        serial=call.store.next_id(),
    )
    call.github.limiter.register_token(installation.id, grant.serial)
    answer: payloads.Json = {
        "token": auth.issue_token(call.store.app, grant),
        "expires_at": payloads.timestamp(grant.expires_at),
        "permissions": grant.permissions,
        "repository_selection": "selected" if selected else "all",
    }
    if selected:
        answer["repositories"] = [payloads.repository(call.site, repository) for repository in selected]
    return JSONResponse(answer, 201)


ROUTES = [
    app_route("GET", "/app", _get_app),
    app_route("GET", "/app/installations/{id:int}", _get_installation),
    app_route("GET", REPOSITORY + "/installation", _get_installation_of_repository),
    route(["GET"], "/installation/repositories", _list_repositories),
    app_route("POST", "/app/installations/{id:int}/access_tokens", _create_token),
]

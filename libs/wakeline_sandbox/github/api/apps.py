"""The App, and its installation tokens."""

from pydantic import Field
from starlette.responses import JSONResponse, Response

from wakeline_sandbox.github import auth, shapes
from wakeline_sandbox.github.api.calls import Body, Call, app_route
from wakeline_sandbox.github.errors import NotFound, Refusal


class _TokenRequest(Body):
    repositories: list[str] = Field(default_factory=list)
    repository_ids: list[int] = Field(default_factory=list)
    permissions: dict[str, str] = Field(default_factory=dict)


async def _get_app(call: Call) -> Response:
    return JSONResponse(shapes.app(call.site, call.store))


async def _create_token(call: Call) -> Response:
    installation = call.store.installations.get(call.request.path_params["id"])
    if installation is None:
        raise NotFound
    asked = await call.body(_TokenRequest)
    if not all(auth.permits(auth.PERMISSIONS, name, level) for name, level in asked.permissions.items()):
        raise Refusal(422, "The permissions requested are not granted to this installation.")
    named = [
        *(call.store.repositories.get(number) for number in asked.repository_ids),
        *(call.store.repository_named(installation.account.login, name) for name in asked.repositories),
    ]
    selected = [found for found in named if found and found.installation_id == installation.id]
    if len(selected) < len(named):
        raise Refusal(
            422,
            "There is at least one repository that does not exist or is not accessible to the parent installation.",
        )
    grant = auth.Grant(
        installation_id=installation.id,
        permissions={**(asked.permissions or auth.PERMISSIONS), "metadata": "read"},
        repository_ids=[repository.id for repository in selected] or None,
        expires_at=int(call.now) + auth.TOKEN_SECONDS,
    )
    answer: shapes.Json = {
        "token": auth.issue_token(call.store.app, grant),
        "expires_at": shapes.timestamp(grant.expires_at),
        "permissions": grant.permissions,
        "repository_selection": "selected" if selected else "all",
    }
    if selected:
        answer["repositories"] = [shapes.repository(call.site, repository) for repository in selected]
    return JSONResponse(answer, 201)


ROUTES = [
    app_route("GET", "/app", _get_app),
    app_route("POST", "/app/installations/{id:int}/access_tokens", _create_token),
]

"""Simulated GitHub endpoints that download a commit's tarball through a redirect to a short-lived signed URL."""

import jwt
from starlette.responses import RedirectResponse, Response

from wakeline_sandbox.github.api.routing import Call, RepositoryCall, repository_route, unversioned_route
from wakeline_sandbox.github.errors import NotFound, or_not_found
from wakeline_sandbox.github.urls import DOWNLOAD_PREFIX

LINK_SECONDS = 300


async def _redirect(call: RepositoryCall) -> Response:
    commit = or_not_found(await call.commit(call.request.path_params["ref"]))
    claims = {"repository_id": call.repository.id, "sha": commit.sha, "exp": int(call.now) + LINK_SECONDS}
    ticket = jwt.encode(claims, call.store.app.token_secret, algorithm="HS256")
    path = f"{DOWNLOAD_PREFIX}/{call.repository.full_name}/legacy.tar.gz/{commit.sha}"
    return RedirectResponse(f"{call.site.url}{path}?token={ticket}", 302)


async def _download(call: Call) -> Response:
    ticket, store = call.request.query_params.get("token", ""), call.store
    try:
        claims = jwt.decode(ticket, store.app.token_secret, ["HS256"], options={"require": ["repository_id", "sha"]})
    except jwt.InvalidTokenError:
        raise NotFound from None
    repository = or_not_found(store.repositories.get(claims["repository_id"]))
    commit = or_not_found(await store.objects(repository).commit(claims["sha"]))
    folder = f"{repository.owner.login}-{repository.name}-{commit.sha[:7]}"
    return Response(await store.objects(repository).archive(commit, folder), media_type="application/x-gzip")


ROUTES = [
    repository_route("GET", "/tarball/{ref:path}", _redirect, "contents"),
    unversioned_route(["GET"], DOWNLOAD_PREFIX + "/{owner}/{repo}/legacy.tar.gz/{sha}", _download),
]

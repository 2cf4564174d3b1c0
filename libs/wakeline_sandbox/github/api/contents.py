"""Simulated GitHub endpoints for a commit's contents: a file, directory, symlink or submodule, or a tarball."""

import base64
import posixpath
import re
from urllib.parse import quote

import jwt
from starlette.responses import JSONResponse, RedirectResponse, Response

from wakeline_sandbox.github.api.routing import Call, RepositoryCall, repository_route, unversioned_route
from wakeline_sandbox.github.errors import HttpError, NotFound, or_not_found
from wakeline_sandbox.github.git_objects import Commit, Entry
from wakeline_sandbox.github.payloads import Json
from wakeline_sandbox.github.urls import DOWNLOAD_PREFIX

MAX_ENCODED_BYTES = 1 << 20
MAX_RAW_BYTES = 100 << 20
MAX_FOLDER_ENTRIES = 1000

_RAW_MEDIA_TYPE = re.compile(r"application/vnd\.github(\.v3)?\.raw(\+json)?")
# How long the signed URL of a tarball stays valid.
LINK_SECONDS = 300


async def _get_contents(call: RepositoryCall) -> Response:
    ref = call.request.query_params.get("ref", call.repository.default_branch)
    commit = or_not_found(await call.commit(ref), f"No commit found for the ref {ref}")
    entries = await call.objects.entries(commit)
    entry = or_not_found(entries.get(call.request.path_params["path"].rstrip("/")))
    if entry.kind == "dir":
        inside = [each for each in entries.values() if each.path and posixpath.dirname(each.path) == entry.path]
        return JSONResponse([_to_json(call, commit, each) for each in inside[:MAX_FOLDER_ENTRIES]])
    if entry.kind == "submodule":
        url = await call.objects.submodule_url(commit, entry.path)
        fields = _to_json(call, commit, entry)
        return JSONResponse({**fields, "submodule_git_url": url or fields["html_url"]})
    if entry.kind == "symlink":
        # GitHub follows a link to an ordinary file of the repository, and describes any other.
        target = (await call.objects.read(entry)).decode(errors="replace")
        linked = entries.get(posixpath.normpath(posixpath.join(posixpath.dirname(entry.path), target)))
        if linked is None or linked.kind != "file":
            return JSONResponse({**_to_json(call, commit, entry), "target": target})
        entry = linked
    return await _file(call, commit, entry)


async def _file(call: RepositoryCall, commit: Commit, entry: Entry) -> Response:
    if entry.size > MAX_RAW_BYTES:
        raise HttpError(403, "This API returns blobs up to 100 MB in size. The requested blob is too large.")
    if raw := _RAW_MEDIA_TYPE.search(call.request.headers.get("accept", "")):
        return Response(await call.objects.read(entry), media_type=raw[0])
    if entry.size > MAX_ENCODED_BYTES:
        return JSONResponse({**_to_json(call, commit, entry), "encoding": "none", "content": ""})
    content = base64.encodebytes(await call.objects.read(entry)).decode()
    return JSONResponse({**_to_json(call, commit, entry), "encoding": "base64", "content": content})


def _to_json(call: RepositoryCall, commit: Commit, entry: Entry) -> Json:
    api, home = call.site.repository_api(call.repository), call.site.repository_page(call.repository)
    path, is_blob = quote(entry.path), entry.kind in ("file", "symlink")
    links = {
        "self": f"{api}/contents/{path}?ref={commit.sha}",
        "git": f"{api}/git/{'blobs' if is_blob else 'trees'}/{entry.sha}",
        "html": f"{home}/{'blob' if is_blob else 'tree'}/{commit.sha}/{path}",
    }
    return {
        "type": entry.kind,
        "name": posixpath.basename(entry.path),
        "path": entry.path,
        "sha": entry.sha,
        "size": entry.size,
        "url": links["self"],
        "git_url": links["git"],
        "html_url": links["html"],
        "download_url": f"{home}/raw/{commit.sha}/{path}" if is_blob else None,
        "_links": links,
    }


async def _redirect_to_tarball(call: RepositoryCall) -> Response:
    commit = or_not_found(await call.commit(call.request.path_params["ref"]))
    claims = {"repository_id": call.repository.id, "sha": commit.sha, "exp": int(call.now) + LINK_SECONDS}
    ticket = jwt.encode(claims, call.store.app.token_secret, algorithm="HS256")
    path = f"{DOWNLOAD_PREFIX}/{call.repository.full_name}/legacy.tar.gz/{commit.sha}"
    return RedirectResponse(f"{call.site.url}{path}?token={ticket}", 302)


async def _download_tarball(call: Call) -> Response:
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
    repository_route("GET", "/contents/{path:text}", _get_contents, "contents"),
    repository_route("GET", "/tarball/{ref:path}", _redirect_to_tarball, "contents"),
    unversioned_route(["GET"], DOWNLOAD_PREFIX + "/{owner}/{repo}/legacy.tar.gz/{sha}", _download_tarball),
]

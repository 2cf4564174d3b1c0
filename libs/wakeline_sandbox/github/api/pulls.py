"""Simulated GitHub endpoints that get a pull request and list its changed files."""

import re
from functools import partial
from urllib.parse import quote

from starlette.responses import JSONResponse, Response

from wakeline_sandbox.github import payloads
from wakeline_sandbox.github.api.pagination import page
from wakeline_sandbox.github.api.routing import RepositoryCall, repository_route
from wakeline_sandbox.github.errors import HttpError
from wakeline_sandbox.github.git_objects import MAX_LISTED_FILES, FileDiff
from wakeline_sandbox.github.records import Pull, Revision

MAX_DIFF_FILES = 300

_DIFF_MEDIA_TYPE = re.compile(r"application/vnd\.github(\.v3)?\.diff")


async def _get_pull(call: RepositoryCall) -> Response:
    pull = _served_pull(call)
    files = await call.objects.diff(pull.current)
    if media_type := _DIFF_MEDIA_TYPE.search(call.request.headers.get("accept", "")):
        if len(files) > MAX_DIFF_FILES:
            raise HttpError(406, f"Sorry, the diff exceeded the maximum number of files ({MAX_DIFF_FILES}).")
        return Response(await call.objects.unified_diff(pull.current), media_type=media_type[0])
    return JSONResponse(payloads.pull_request(call.site, call.store, call.repository, pull, files))


async def _list_files(call: RepositoryCall) -> Response:
    revision = _served_pull(call).current
    files = await call.objects.diff(revision)
    return page(call, files[:MAX_LISTED_FILES], partial(file_json, call, revision))


def _served_pull(call: RepositoryCall) -> Pull:
    pull = call.pull()
    earlier = call.store.earlier_pulls.get(pull.id)
    return earlier.pull if earlier and earlier.is_served else pull


def file_json(call: RepositoryCall, revision: Revision, file: FileDiff) -> payloads.Json:
    commit = revision.base_sha if file.status == "removed" else revision.head_sha
    home, path = call.site.repository_page(call.repository), quote(file.path, safe="")
    return {
        "sha": file.sha,
        "filename": file.path,
        "status": file.status,
        "additions": file.additions,
        "deletions": file.deletions,
        "changes": file.additions + file.deletions,
        "blob_url": f"{home}/blob/{commit}/{path}",
        "raw_url": f"{home}/raw/{commit}/{path}",
        "contents_url": f"{call.site.repository_api(call.repository)}/contents/{path}?ref={commit}",
        **({"patch": file.patch} if file.patch else {}),
        **({"previous_filename": file.previous_path} if file.previous_path else {}),
    }


ROUTES = [
    repository_route("GET", "/pulls/{number:int}", _get_pull, "pull_requests", "contents"),
    repository_route("GET", "/pulls/{number:int}/files", _list_files, "pull_requests"),
]

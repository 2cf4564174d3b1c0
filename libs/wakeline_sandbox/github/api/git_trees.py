"""The simulated GitHub endpoint that lists a git tree, with each entry's mode."""

from starlette.responses import JSONResponse, Response

from wakeline_sandbox.github.api.routing import RepositoryCall, repository_route
from wakeline_sandbox.github.errors import or_not_found
from wakeline_sandbox.github.git_objects import Entry
from wakeline_sandbox.github.payloads import Json

MAX_RECURSIVE_ENTRIES = 100_000

_TYPES = {"dir": "tree", "submodule": "commit"}


async def _get_tree(call: RepositoryCall) -> Response:
    name = call.request.path_params["sha"]
    commit = await call.commit(name)
    entries = or_not_found(await call.objects.tree(commit.tree if commit else name))
    # Any value turns recursion on, even `false`.
    is_recursive = "recursive" in call.request.query_params
    listed = [entry for path, entry in entries.items() if path and (is_recursive or "/" not in path)]
    api = call.site.repository_api(call.repository)
    return JSONResponse(
        {
            "sha": entries[""].sha,
            "url": f"{api}/git/trees/{entries[''].sha}",
            "tree": [_to_json(api, entry) for entry in listed[:MAX_RECURSIVE_ENTRIES]],
            "truncated": len(listed) > MAX_RECURSIVE_ENTRIES,
        }
    )


def _to_json(api: str, entry: Entry) -> Json:
    kind = _TYPES.get(entry.kind, "blob")
    return {
        "path": entry.path,
        "mode": entry.mode,
        "type": kind,
        "sha": entry.sha,
        **({"size": entry.size} if kind == "blob" else {}),
        **({"url": f"{api}/git/{kind}s/{entry.sha}"} if kind != "commit" else {}),
    }


ROUTES = [repository_route("GET", "/git/trees/{sha}", _get_tree, "contents")]

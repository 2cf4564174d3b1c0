"""The simulated GitHub endpoint that compares two commits."""

from starlette.responses import JSONResponse, Response

from wakeline_sandbox.github import payloads
from wakeline_sandbox.github.api.pulls import file_json
from wakeline_sandbox.github.api.routing import RepositoryCall, repository_route
from wakeline_sandbox.github.commit_graph import CommitGraph
from wakeline_sandbox.github.errors import or_not_found
from wakeline_sandbox.github.git_objects import Commit
from wakeline_sandbox.github.records import Revision

MAX_COMPARED_FILES = 300

# Keyed by (the head is ahead of the merge base, the base is ahead of the merge base).
_STATUSES = {(False, False): "identical", (True, False): "ahead", (False, True): "behind", (True, True): "diverged"}


async def _compare(call: RepositoryCall) -> Response:
    base = or_not_found(await call.commit(call.request.path_params["base"]))
    head = or_not_found(await call.commit(call.request.path_params["head"]))
    unrelated = f"No common ancestor between {base.sha} and {head.sha}."
    graph = CommitGraph(call.objects, call.store.pulls.under(call.repository.id))
    shared = or_not_found(await graph.merge_base(base, head), unrelated)
    revision = Revision(shared.sha, head.sha)
    files = await call.objects.diff(revision)
    commits = [_commit_json(call, commit) for commit in await graph.between(base, head)]
    span = f"compare/{base.sha}...{head.sha}"
    page = f"{call.site.repository_page(call.repository)}/{span}"
    return JSONResponse(
        {
            "url": f"{call.site.repository_api(call.repository)}/{span}",
            "html_url": page,
            "permalink_url": page,
            "diff_url": f"{page}.diff",
            "patch_url": f"{page}.patch",
            "base_commit": _commit_json(call, base),
            "merge_base_commit": _commit_json(call, shared),
            "status": _STATUSES[shared != head, shared != base],
            "ahead_by": len(commits),
            "behind_by": int(shared != base),
            "total_commits": len(commits),
            "commits": commits,
            "files": [file_json(call, revision, file) for file in files[:MAX_COMPARED_FILES]],
        }
    )


def _commit_json(call: RepositoryCall, commit: Commit) -> payloads.Json:
    api = call.site.repository_api(call.repository)
    return {
        "sha": commit.sha,
        "node_id": payloads.node_id("Commit", commit.sha),
        "url": f"{api}/commits/{commit.sha}",
        "html_url": f"{call.site.repository_page(call.repository)}/commit/{commit.sha}",
        "comments_url": f"{api}/commits/{commit.sha}/comments",
        "author": None,
        "committer": None,
        "parents": [{"sha": parent, "url": f"{api}/commits/{parent}"} for parent in commit.parents],
        "commit": {
            "url": f"{api}/git/commits/{commit.sha}",
            "author": None,
            "committer": None,
            "message": commit.message,
            "comment_count": 0,
            "tree": {"sha": commit.tree, "url": f"{api}/git/trees/{commit.tree}"},
        },
    }


ROUTES = [repository_route("GET", "/compare/{base:path}...{head:path}", _compare, "contents")]

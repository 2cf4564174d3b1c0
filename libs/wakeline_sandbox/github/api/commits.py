"""Comparisons of two commits."""

from starlette.responses import JSONResponse, Response

from wakeline_sandbox.github import shapes
from wakeline_sandbox.github.api.calls import RepositoryCall, repository_route
from wakeline_sandbox.github.api.pulls import file_shape
from wakeline_sandbox.github.errors import NotFound
from wakeline_sandbox.github.objects import Commit
from wakeline_sandbox.github.records import Revision

MAX_COMPARED_FILES = 300


async def _compare(call: RepositoryCall) -> Response:
    base = await call.commit(call.request.path_params["base"])
    head = await call.commit(call.request.path_params["head"])
    if base is None or head is None:
        raise NotFound
    revision = Revision(base.sha, head.sha)
    if not _is_known_ancestor(call, base, head):
        raise NotFound(f"No common ancestor between {base.sha} and {head.sha}.")
    files = await call.objects.diff(revision)
    commits = [] if base == head else [_commit_shape(call, head)]
    span = f"compare/{base.sha}...{head.sha}"
    page = f"{call.site.repository_page(call.repository)}/{span}"
    return JSONResponse(
        {
            "url": f"{call.site.repository_api(call.repository)}/{span}",
            "html_url": page,
            "permalink_url": page,
            "diff_url": f"{page}.diff",
            "patch_url": f"{page}.patch",
            "base_commit": _commit_shape(call, base),
            "merge_base_commit": _commit_shape(call, base),
            "status": "ahead" if commits else "identical",
            "ahead_by": len(commits),
            "behind_by": 0,
            "total_commits": len(commits),
            "commits": commits,
            "files": [file_shape(call, revision, file) for file in files[:MAX_COMPARED_FILES]],
        }
    )


def _is_known_ancestor(call: RepositoryCall, base: Commit, head: Commit) -> bool:
    """With no history to walk, ancestry is known only of a parent, and of a pull request's merge base."""
    if base.sha in (head.sha, *head.parents):
        return True
    pulls = call.store.pulls.under(call.repository.id)
    return any(Revision(base.sha, head.sha) in pull.revisions for pull in pulls)


def _commit_shape(call: RepositoryCall, commit: Commit) -> shapes.Json:
    api = call.site.repository_api(call.repository)
    return {
        "sha": commit.sha,
        "node_id": shapes.node_id("Commit", commit.sha),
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

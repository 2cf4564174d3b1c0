"""Compares commits on GitHub, to find what a pull request's author has changed without other people's commits."""

from typing import Any, NamedTuple

from wakeline_github_publisher.entities import own_changes
from wakeline_github_publisher.entities.own_changes import OwnDiff, OwnFile
from wakeline_github_publisher.entities.pull_request import Diff, Pull
from wakeline_github_publisher.errors import FileTooLarge
from wakeline_github_publisher.github.errors import GitHubRefused
from wakeline_github_publisher.github.pull_requests import changed_file
from wakeline_github_publisher.github.repository_client import PAGE_SIZE, Repository

MAX_COMPARED_FILES = 300


class Reviewed(NamedTuple):
    """What an earlier review looked at. The base is empty if it is not known."""

    head_sha: str
    base_sha: str
    base_ref: str


async def own_diff(repository: Repository, base_sha: str, head_sha: str) -> OwnDiff | None:
    """Returns a commit's whole diff from its merge base, or None if GitHub cannot list all of it."""
    compared = await _compare(repository, base_sha, head_sha, commits=1)
    if compared is None or len(compared.get("files", [])) >= MAX_COMPARED_FILES:
        return None
    files = [OwnFile(changed_file(entry), entry["sha"]) for entry in compared.get("files", [])]
    return {file.change.path: file for file in files}


async def changes_since(repository: Repository, reviewed: Reviewed, pull: Pull) -> Diff | None:
    """Returns what the author has changed since a review, or None if GitHub cannot tell."""
    if reviewed.base_ref in ("", pull.metadata.base_ref):
        compared = await _compare(repository, reviewed.head_sha, pull.head_sha, commits=PAGE_SIZE)
        if compared is None:
            return None
        if _only_adds_own_commits(compared):
            files = [changed_file(entry) for entry in compared.get("files", [])]
            return Diff(files, truncated=len(files) >= MAX_COMPARED_FILES)
    elif not reviewed.base_sha:
        return None
    before = await own_diff(repository, reviewed.base_sha or pull.base_sha, reviewed.head_sha)
    after = await own_diff(repository, pull.base_sha, pull.head_sha) if before is not None else None
    if before is None or after is None:
        return None
    return Diff(own_changes.changed_since(before, after), truncated=False)


def _only_adds_own_commits(compared: Any) -> bool:
    """Returns whether a push only added commits. A rebase is `diverged`, but "Update branch" is a merge and `ahead`."""
    commits = compared["commits"]
    is_linear = len(commits) == compared["total_commits"] and all(len(commit["parents"]) == 1 for commit in commits)
    return is_linear and compared["status"] in ("ahead", "identical")


async def _compare(repository: Repository, base: str, head: str, *, commits: int) -> Any:
    """Returns GitHub's comparison, or None if a commit is gone or the diff is too large."""
    try:
        return (await repository.request("GET", f"/compare/{base}...{head}", query={"per_page": commits})).json()
    except (GitHubRefused, FileTooLarge):
        return None

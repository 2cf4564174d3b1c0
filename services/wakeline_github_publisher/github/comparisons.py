"""Compares commits on GitHub, to find what a pull request's author has changed without other people's commits."""

import asyncio
from typing import Any, NamedTuple

from wakeline_github_publisher.entities import own_changes
from wakeline_github_publisher.entities.git_tree import Entry
from wakeline_github_publisher.entities.own_changes import OwnDiff, OwnFile, Versions
from wakeline_github_publisher.entities.pull_request import Diff, Pull
from wakeline_github_publisher.errors import FileNotFound, FileTooLarge
from wakeline_github_publisher.github import git_trees, pull_requests
from wakeline_github_publisher.github.errors import GitHubRefused
from wakeline_github_publisher.github.repository_client import PAGE_SIZE, Repository

MAX_COMPARED_FILES = 300
# Of the files that both the author and the base branch have changed, this many are read to locate their hunks.
MAX_LOCATED_FILES = 50


class Reviewed(NamedTuple):
    """What an earlier review looked at. The base is empty if it is not known."""

    head_sha: str
    base_sha: str
    base_ref: str


class Compared(NamedTuple):
    merge_base: str
    head_sha: str
    files: OwnDiff


async def own_diff(repository: Repository, base_sha: str, head_sha: str) -> Compared | None:
    """Returns a commit's whole diff from its merge base, or None if GitHub cannot list all of it."""
    compared = await _compare(repository, base_sha, head_sha, commits=1)
    if compared is None or len(compared.get("files", [])) >= MAX_COMPARED_FILES:
        return None
    files = [OwnFile(pull_requests.changed_file(entry), entry["sha"]) for entry in compared.get("files", [])]
    return Compared(compared["merge_base_commit"]["sha"], head_sha, {file.change.path: file for file in files})


async def unchanged_paths(repository: Repository, before: Compared, after: Compared) -> set[str]:
    """Returns the paths that two diffs provably change in the same way.

    Equal patches prove too little: they show no mode, no binary's base, and not which of two equal passages changed.
    """
    paths = own_changes.same_patches(before.files, after.files)
    if not paths:
        return set()
    wanted = {name for path in paths for name in (path, after.files[path].base_path)}
    commits = {before.merge_base, before.head_sha, after.merge_base, after.head_sha}
    trees = {commit: await _entries(repository, commit, wanted) for commit in commits}
    unchanged, rebased = set(), []
    for path in paths:
        file = after.files[path]
        old, new = (
            Versions(trees[diff.merge_base].get(file.base_path), trees[diff.head_sha].get(path))
            for diff in (before, after)
        )
        if not (file.is_listed(old) and file.is_listed(new)):
            continue
        if old == new:
            unchanged.add(path)
        elif old.base != new.base and old.modes == new.modes:
            rebased.append(path)
    for path in rebased[:MAX_LOCATED_FILES]:
        if await _is_located(repository, before, path) and await _is_located(repository, after, path):
            unchanged.add(path)
    return unchanged


async def changes_since(repository: Repository, reviewed: Reviewed, pull: Pull) -> Diff | None:
    """Returns what the author has changed since a review, or None if GitHub cannot tell."""
    if reviewed.base_ref in ("", pull.metadata.base_ref):
        compared = await _compare(repository, reviewed.head_sha, pull.head_sha, commits=PAGE_SIZE)
        if compared is None:
            return None
        if _only_adds_own_commits(compared):
            files = [pull_requests.changed_file(entry) for entry in compared.get("files", [])]
            return Diff(files, truncated=len(files) >= MAX_COMPARED_FILES)
    elif not reviewed.base_sha:
        return None
    before = await own_diff(repository, reviewed.base_sha or pull.base_sha, reviewed.head_sha)
    after = await own_diff(repository, pull.base_sha, pull.head_sha) if before is not None else None
    if before is None or after is None:
        return None
    unchanged = await unchanged_paths(repository, before, after)
    return Diff(own_changes.changed_since(before.files, after.files, unchanged), truncated=False)


async def _entries(repository: Repository, commit: str, paths: set[str]) -> dict[str, Entry]:
    """Returns those of these paths that GitHub lists in a commit's tree."""
    try:
        listed = (await git_trees.files(repository, commit)).entries
    except (GitHubRefused, FileTooLarge):
        return {}
    return {path: listed[path] for path in paths if path in listed}


async def _is_located(repository: Repository, diff: Compared, path: str) -> bool:
    """Returns whether a file's patch says exactly what changed and where, even without its line numbers."""
    file = diff.files[path]
    if not file.has_exact_patch:
        return False
    try:
        base = await pull_requests.file(repository, file.base_path, diff.merge_base)
    except (GitHubRefused, FileNotFound, FileTooLarge):
        return False
    return await asyncio.to_thread(file.fits_one_place, base)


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

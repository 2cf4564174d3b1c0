"""Reads the two commits of a task's pull request, with as few requests to GitHub as it can.

It applies no policy. Its callers have authorized the call, and keep ignored paths out of what they return.
"""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

import cachetools

from wakeline_chassis.database.database import Database
from wakeline_github_publisher.entities.git_tree import FOLDER, Entry, Tree
from wakeline_github_publisher.entities.pull_request import Comparison, Diff
from wakeline_github_publisher.entities.task import Tool
from wakeline_github_publisher.github import git_trees, pull_requests
from wakeline_github_publisher.github.comparisons import MAX_COMPARED_FILES
from wakeline_github_publisher.snapshots.cache import Key, SnapshotCache
from wakeline_github_publisher.snapshots.head import Head
from wakeline_github_publisher.snapshots.snapshot import Snapshot
from wakeline_github_publisher.tools import review_inputs
from wakeline_github_publisher.tools.authorizer import AuthorizedCall, ToolAuthorizer

T = TypeVar("T")

CACHE_BYTES = 192 * 2**20
CACHE_SECONDS = 600
# How many folders one call lists singly, where GitHub's list of a commit's files is truncated.
MAX_LISTED_FOLDERS = 40

_ENTRY_BYTES = 1024
_TREE_ENTRY_BYTES = 300


class CommitReader:
    def __init__(
        self, database: Database, authorizer: ToolAuthorizer, snapshots: SnapshotCache, wait_seconds: float
    ) -> None:
        self._database = database
        self._authorizer = authorizer
        self._snapshots = snapshots
        self._wait_seconds = wait_seconds
        # Holds each value with its size. Without it, each page would fetch a whole file or list again.
        self._cache = cachetools.TTLCache[tuple[object, ...], tuple[Any, int]](
            CACHE_BYTES, CACHE_SECONDS, getsizeof=lambda sized: sized[1]
        )

    def recall(self, call: AuthorizedCall, *key: object) -> Any:
        """Returns what was remembered for this call's run, or None. Using a value keeps it for longer."""
        full_key = (*_run_key(call), *key)
        if sized := self._cache.get(full_key):
            self._cache[full_key] = sized
        return sized[0] if sized else None

    def remember(self, call: AuthorizedCall, *key: object, value: object, size: int) -> None:
        if size + _ENTRY_BYTES <= CACHE_BYTES:
            self._cache[*_run_key(call), *key] = value, size + _ENTRY_BYTES

    async def comparison(self, call: AuthorizedCall) -> Comparison:
        def size(found: Comparison) -> int:
            return sum(file.ByteSize() for file in found.files) + sum(map(len, found.messages))

        return await self._cached(
            call, "comparison", lambda: pull_requests.comparison(call.repository, call.pull), size
        )

    async def changed_files(self, call: AuthorizedCall) -> Diff:
        """Returns every changed file, including those that the policy ignores."""

        async def fetch() -> Diff:
            expected = call.pull.metadata.changed_files
            # A comparison names its commits, so it needs no check of the head. But it lists only so many files.
            if (compared := self.recall(call, "comparison")) and len(compared.files) == expected:
                return Diff(compared.files, truncated=False)
            if call.replay:
                recorded = await review_inputs.recorded_files(self._database, call, call.replay)
                files = recorded or (await self.comparison(call)).files
                return Diff(files, truncated=len(files) < expected)
            changed = await pull_requests.changed_files(call.repository, call.task.number)
            # GitHub lists the files of the current head, so check afterwards that the head has not moved.
            async with self._authorizer.recording_refusal(call.caller.tenant, call.task, Tool.READ_PULL_REQUEST):
                call.authorization.check_pull(await pull_requests.pull(call.repository, call.task.number))
            return Diff(changed, truncated=len(changed) < expected)

        return await self._cached(call, "files", fetch, lambda diff: sum(file.ByteSize() for file in diff.files))

    def is_comparable(self, call: AuthorizedCall) -> bool:
        """Returns whether a comparison lists every changed file, as far as is known without a request."""
        expected, compared = call.pull.metadata.changed_files, self.recall(call, "comparison")
        return len(compared.files) == expected if compared else expected < MAX_COMPARED_FILES

    async def snapshot(self, call: AuthorizedCall) -> Snapshot:
        """Returns the head's snapshot, waiting a bounded time for it to download."""
        return await self._snapshots.get(_snapshot_key(call), call.repository, self._wait_seconds)

    def snapshot_if_ready(self, call: AuthorizedCall) -> Snapshot | None:
        return self._snapshots.peek(_snapshot_key(call))

    async def head(self, call: AuthorizedCall, snapshot: Snapshot | None) -> Head:
        if snapshot and snapshot.tree_id == (await self.comparison(call)).head_tree_id:
            return Head(Tree(snapshot.entries), snapshot)
        return Head(await self.tree(call, call.task.head_sha), snapshot)

    async def tree(self, call: AuthorizedCall, commit: str) -> Tree:
        return await self._cached(call, ("tree", commit), lambda: git_trees.files(call.repository, commit), _tree_size)

    async def entries(self, call: AuthorizedCall, commit: str, tree: Tree, paths: Iterable[str]) -> dict[str, Entry]:
        """Returns those of these paths that a commit has, in order. A truncated `tree` is filled in where it can be."""
        found, folders = {}, set[str]()
        for path in paths:
            entry, folder = tree.entries.get(path), path.rpartition("/")[0]
            if not entry and tree.truncated and (folder in folders or len(folders) < MAX_LISTED_FOLDERS):
                folders.add(folder)
                entry = await self.entry(call, commit, path)
            if entry:
                found[path] = entry
        return found

    async def entry(self, call: AuthorizedCall, commit: str, path: str) -> Entry | None:
        """Looks up one path, folder by folder. No symbolic link is followed."""
        entry: Entry | None = Entry(FOLDER, commit)
        for name in path.split("/"):
            if entry is None or entry.mode != FOLDER:
                return None
            entry = (await self._folder(call, entry.object_id)).entries.get(name)
        return entry

    async def file(self, call: AuthorizedCall, commit: str, path: str) -> bytes:
        """Fetches one file from GitHub, which follows a symbolic link silently."""
        return await self._cached(
            call, ("file", commit, path), lambda: pull_requests.file(call.repository, path, commit), len
        )

    async def _folder(self, call: AuthorizedCall, object_id: str) -> Tree:
        return await self._cached(
            call, ("folder", object_id), lambda: git_trees.folder(call.repository, object_id), _tree_size
        )

    async def _cached(
        self, call: AuthorizedCall, key: object, fetch: Callable[[], Awaitable[T]], size: Callable[[T], int]
    ) -> T:
        value: T | None = self.recall(call, key)
        if value is None:
            value = await fetch()
            self.remember(call, key, value=value, size=size(value))
        return value


def _run_key(call: AuthorizedCall) -> tuple[object, ...]:
    # A replay has no task id, and its run id is free again once it has expired.
    replayed = (call.replay.source_run_id, call.pull.base_sha, *_snapshot_key(call)) if call.replay else ()
    return call.caller.tenant, call.task.task_id, call.task.run_id, replayed


def _snapshot_key(call: AuthorizedCall) -> Key:
    return Key(call.caller.tenant, call.task.connection_id, call.task.repository_id, call.task.head_sha)


def _tree_size(tree: Tree) -> int:
    return _TREE_ENTRY_BYTES * len(tree.entries)

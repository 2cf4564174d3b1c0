"""Infers the ancestry of a simulated repository's commits, which are uploaded without their history."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from wakeline_sandbox.github.git_objects import Commit, Objects
from wakeline_sandbox.github.records import Pull


class CommitGraph:
    """Relates the uploaded commits through their direct parents, and through the pushes to each pull request."""

    def __init__(self, objects: Objects, pulls: Iterable[Pull]) -> None:
        self._objects = objects
        self._earlier = defaultdict[str, list[str]](list)
        # For each push that merged the base branch into a pull request, the commit that it merged.
        self._merged: dict[str, str] = {}
        for pull in pulls:
            for span in (*pull.revisions, *pull.base_moves):
                self._earlier[span.head_sha].append(span.base_sha)
            for before, after in itertools.pairwise(pull.revisions):
                if before.head_sha != after.head_sha and not after.forced:
                    self._earlier[after.head_sha].append(before.head_sha)
                    if before.base_sha != after.base_sha:
                        self._merged[after.head_sha] = after.base_sha

    async def merge_base(self, base: Commit, head: Commit) -> Commit | None:
        of_base, of_head = await self._ancestors(base), await self._ancestors(head)
        if base.sha in of_head:
            return base
        shared = [commit for sha, commit in of_head.items() if sha in of_base]
        depths = {commit.sha: len(await self._ancestors(commit)) for commit in shared}
        return max(shared, key=lambda commit: depths[commit.sha], default=None)

    async def between(self, base: Commit, head: Commit) -> list[Commit]:
        """Returns the uploaded commits that `head` has and `base` lacks, oldest first."""
        of_base = await self._ancestors(base)
        own = [commit for sha, commit in (await self._ancestors(head)).items() if sha not in of_base]
        return [self._with_merge(commit) for commit in reversed(own)]

    def _with_merge(self, commit: Commit) -> Commit:
        """Makes a push's head stand in for its merge commit, which was not uploaded if other commits followed it."""
        if commit.sha in self._merged and len(commit.parents) == 1:
            return replace(commit, parents=[*commit.parents, self._merged[commit.sha]])
        return commit

    async def _ancestors(self, commit: Commit) -> dict[str, Commit]:
        """Returns the commit and its uploaded ancestors by id, nearest first."""
        found, queue = {commit.sha: commit}, [commit]
        for each in queue:
            for sha in (*each.parents, *self._earlier[each.sha]):
                if sha not in found and (earlier := await self._objects.commit(sha)):
                    found[sha] = earlier
                    queue.append(earlier)
        return found

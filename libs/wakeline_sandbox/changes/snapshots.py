"""Chooses the two commits of a change, and packs them."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wakeline_sandbox.changes.change import Change, ChangeError
from wakeline_sandbox.changes.scratch_repository import Scratch
from wakeline_sandbox.changes.source_repository import Revision, Source
from wakeline_sandbox.git import GitError

_UNCOMMITTED = "Uncommitted changes"


@contextmanager
def snapshot(
    path: str | os.PathLike[str],
    *,
    base: str | None = None,
    head: str | None = None,
    working_tree: bool = False,
) -> Iterator[Change]:
    """Gives the change from `base` to `head` in the repository that holds `path`, or raises `ChangeError`.

    `base` defaults to the default branch, and is reduced to its merge base with the head, as on GitHub.
    `head` defaults to HEAD. `working_tree` adds staged, unstaged and untracked files that are not ignored,
    except those that hold credentials.
    """
    if working_tree and head is not None:
        raise ChangeError("--head and --working-tree each say what to review. Give one of them.")
    with tempfile.TemporaryDirectory(prefix="wakeline-change-") as folder:
        try:
            change = _take(Source.open(Path(path)), Path(folder), base, head, working_tree)
        except (GitError, OSError) as error:
            raise ChangeError(f"Cannot read {os.fspath(path)!r}: {error}") from None
        yield change


def _take(source: Source, folder: Path, base: str | None, head: str | None, working_tree: bool) -> Change:
    tip = source.resolve("HEAD" if head is None else head)
    start = _starting_point(source, base, tip)
    title = source.subject(tip) or f"Changes on {tip.name}"
    scratch = Scratch(folder, source)
    left_out: tuple[str, ...] = ()
    if working_tree:
        top = source.working_tree()
        if top is None:
            raise ChangeError("There is no working tree here. Leave out --working-tree.")
        sha, left_out = scratch.commit_working_tree(top, base=start.sha, head=tip.sha, message=_UNCOMMITTED)
        if sha != tip.sha:
            tip, title = Revision(sha, "working-tree"), f"{_UNCOMMITTED} on {tip.name}"
    pack = scratch.pack(start.sha, tip.sha)
    changed_files = scratch.count_changed_files(start.sha, tip.sha)
    if left_out and not changed_files:
        raise ChangeError(
            f"Nothing to review: only credentials changed, and are left out: {', '.join(map(repr, left_out))}."
        )
    if not changed_files:
        hint = f"--base {head or 'HEAD'}~1 for the last commit"
        if not working_tree and head is None:
            hint += ", or --working-tree for uncommitted changes"
        raise ChangeError(f"Nothing to review: {tip.name} adds no change to {start.name}. Try {hint}.")
    return Change(
        repository=source.name(),
        title=title,
        base_ref=start.name,
        head_ref=tip.name if tip.name != start.name else tip.sha[:12],
        base_sha=start.sha,
        head_sha=tip.sha,
        changed_files=changed_files,
        pack=pack,
        left_out=left_out,
    )


def _starting_point(source: Source, base: str | None, tip: Revision) -> Revision:
    named = source.default_branch() if base is None else source.resolve(base)
    shared = source.merge_base(named, tip)
    if shared is None and base is None:
        raise ChangeError(
            f"{tip.name} shares no history with {named.name}, as in a shallow clone. Name a base with --base."
        )
    return Revision(shared or named.sha, named.name)

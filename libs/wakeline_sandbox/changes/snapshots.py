"""Resolves the base and head commits of a local change, and writes them to a git pack file."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from wakeline_sandbox.changes.scratch_repository import ScratchRepository
from wakeline_sandbox.changes.source_repository import ChangeError, Revision, Source
from wakeline_sandbox.git import GitError

_UNCOMMITTED = "Uncommitted changes"


@dataclass(frozen=True)
class Change:
    """A base commit and a head commit, packaged for upload to the sandbox as a pull request."""

    repository: str
    """The repository's name, valid on GitHub and without an owner."""
    title: str
    base_ref: str
    head_ref: str
    base_sha: str
    head_sha: str
    changed_files: int
    pack: Path
    """A git pack of both commits and their files, without history. Deleted when the `snapshot` context exits."""
    left_out: tuple[str, ...] = ()
    """Paths whose uncommitted content was excluded from the head commit because it looks like credentials."""


@contextmanager
def snapshot(
    path: str | os.PathLike[str], *, base: str | None = None, head: str | None = None, working_tree: bool = False
) -> Iterator[Change]:
    """Yields the change from `base` to `head` in the repository that contains `path`, or raises `ChangeError`.

    `base` defaults to the default branch, and is replaced by its merge base with the head, as on GitHub. `head`
    defaults to HEAD. `working_tree` adds staged, unstaged and untracked files, except ignored files and credential
    files.
    """
    if working_tree and head is not None:
        raise ChangeError("--head and --working-tree each say what to review. Give one of them.")
    with tempfile.TemporaryDirectory(prefix="wakeline-change-") as folder:
        try:
            change = _build_change(Source.open(Path(path)), Path(folder), base, head, working_tree)
        except (GitError, OSError) as error:
            raise ChangeError(f"Cannot read {os.fspath(path)!r}: {error}") from None
        yield change


def _build_change(source: Source, folder: Path, base: str | None, head: str | None, working_tree: bool) -> Change:
    tip = source.resolve("HEAD" if head is None else head)
    start = _resolve_base(source, base, tip)
    title = source.subject(tip) or f"Changes on {tip.name}"
    scratch = ScratchRepository(folder, source)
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


def _resolve_base(source: Source, base: str | None, tip: Revision) -> Revision:
    named = source.default_branch() if base is None else source.resolve(base)
    shared = source.merge_base(named, tip)
    if shared is None and base is None:
        raise ChangeError(
            f"{tip.name} shares no history with {named.name}, as in a shallow clone. Name a base with --base."
        )
    return Revision(shared or named.sha, named.name)

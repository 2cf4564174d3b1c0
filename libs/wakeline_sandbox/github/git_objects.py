"""Stores, reads and diffs the git objects of a simulated repository. Commits are uploaded without their history."""

import asyncio
import re
import shutil
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Literal

from wakeline_sandbox.git import Git, GitCommandFailed
from wakeline_sandbox.github.records import Revision

EntryKind = Literal["file", "dir", "symlink", "submodule"]

_KINDS: dict[str, EntryKind] = {"040000": "dir", "120000": "symlink", "160000": "submodule"}
# Prevents two concurrent uploads from both creating the same repository.
_RECEIVING = threading.Lock()
MAX_LISTED_FILES = 3000
MAX_PATCH_LINES = 20_000
MAX_PATCH_BYTES = 500_000

_STATUSES = {"A": "added", "D": "removed", "M": "modified", "R": "renamed", "T": "changed"}
# With `re.MULTILINE`, bytes have lines that end at "\n" alone, as a patch does.
_SECTION = re.compile(rb"^diff --git ", re.MULTILINE)
_HUNKS = re.compile(rb"^@@ .*", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Entry:
    path: str
    kind: EntryKind
    sha: str
    size: int
    mode: str


@dataclass(frozen=True)
class Commit:
    sha: str
    tree: str
    parents: list[str]
    message: str


@dataclass(frozen=True)
class FileDiff:
    path: str
    previous_path: str | None
    status: str
    sha: str
    additions: int
    deletions: int
    patch: str | None
    """The diff hunks, or None for a binary file, a very large diff, or a change that modifies no line."""


@dataclass(frozen=True)
class Objects:
    directory: Path

    async def receive(self, pack: IO[bytes]) -> None:
        await asyncio.to_thread(_receive, self.directory, pack)

    def remove(self) -> None:
        with _RECEIVING:
            if self.directory.exists():
                shutil.rmtree(self.directory)
        for cached in (_commit, _diff, _entries):
            cached.cache_clear()

    async def commit(self, sha: str) -> Commit | None:
        if not re.fullmatch(r"[0-9a-f]{40}", sha):
            return None
        try:
            return await asyncio.to_thread(_commit, self.directory, sha)
        except LookupError:
            return None

    async def diff(self, revision: Revision) -> list[FileDiff]:
        return await asyncio.to_thread(_diff, self.directory, revision)

    async def entries(self, commit: Commit) -> dict[str, Entry]:
        """Returns every file and folder of a commit, keyed by path. The root folder's path is the empty string."""
        return await asyncio.to_thread(_entries, self.directory, commit.tree)

    async def tree(self, sha: str) -> dict[str, Entry] | None:
        """Returns the entries of the tree with this id, as `entries` does, or None if there is no such tree."""
        try:
            return (
                await asyncio.to_thread(_entries, self.directory, sha) if re.fullmatch(r"[0-9a-f]{40}", sha) else None
            )
        except GitCommandFailed:
            return None

    async def read(self, entry: Entry) -> bytes:
        return await asyncio.to_thread(Git.private(self.directory).run, "cat-file", "blob", entry.sha)

    async def archive(self, commit: Commit, folder: str) -> bytes:
        """Returns the commit as a gzipped tar archive, with all files under `folder`."""
        options = "--format=tar.gz", f"--prefix={folder}/"
        return await asyncio.to_thread(Git.private(self.directory).run, "archive", *options, commit.tree)

    async def merge(self, base_sha: str, head_sha: str, message: str) -> str:
        """Creates a commit with both parents, and returns its id. It has the head's files: nothing is merged."""
        identity = "-c", "user.name=Sandbox", "-c", "user.email=sandbox@example.invalid"
        commit = "commit-tree", f"{head_sha}^{{tree}}", "-p", base_sha, "-p", head_sha, "-m", message
        return await asyncio.to_thread(Git.private(self.directory).text, *identity, *commit)

    async def unified_diff(self, revision: Revision) -> bytes:
        trees = f"{revision.base_sha}^{{tree}}", f"{revision.head_sha}^{{tree}}"
        return await asyncio.to_thread(Git.private(self.directory).run, "diff-tree", "-p", "--find-renames", *trees)

    async def submodule_url(self, commit: Commit, path: str) -> str | None:
        blob = f"--blob={commit.tree}:.gitmodules"
        listing = await asyncio.to_thread(Git.private(self.directory).text_or_none, "config", blob, "-z", "--list")
        settings = dict(setting.partition("\n")[::2] for setting in (listing or "").split("\0"))
        names = (key.removesuffix(".path") for key, value in settings.items() if value == path)
        return next((settings[f"{name}.url"] for name in names if f"{name}.url" in settings), None)


def _receive(directory: Path, pack: IO[bytes]) -> None:
    with _RECEIVING:
        git = Git.private(directory)
        # A later pack mostly repeats the first. Unpacking it stores only what is new.
        if any(directory.glob("objects/pack/*.idx")):
            git.run("unpack-objects", "-q", stdin=pack)
        else:
            git.run("index-pack", "--stdin", stdin=pack)


@lru_cache(maxsize=256)
def _commit(directory: Path, sha: str) -> Commit:
    """Reads a commit. Raises `LookupError` if it is missing, so that `lru_cache` does not cache the miss."""
    answer = Git.private(directory).run("cat-file", "--batch", stdin=f"{sha}\n".encode())
    headers, _, message = answer.decode(errors="replace").partition("\n\n")
    if not headers.startswith(f"{sha} commit "):
        raise LookupError(sha)
    tree, *parents = re.findall(r"^(?:tree|parent) (\w+)$", headers, re.MULTILINE)
    return Commit(sha, tree, parents, message.strip())


@lru_cache(maxsize=8)
def _diff(directory: Path, revision: Revision) -> list[FileDiff]:
    return diff_commits(Git.private(directory), revision.base_sha, revision.head_sha)


@lru_cache(maxsize=8)
def _entries(directory: Path, tree: str) -> dict[str, Entry]:
    entries = {"": Entry("", "dir", tree, 0, "040000")}
    listing = Git.private(directory).run("ls-tree", "-r", "-t", "--long", "-z", tree)
    for row in listing.decode(errors="replace").split("\0")[:-1]:
        details, _, path = row.partition("\t")
        mode, _, sha, size = details.split()
        entries[path] = Entry(path, _KINDS.get(mode, "file"), sha, int(size) if size.isdigit() else 0, mode)
    return entries


def diff_commits(git: Git, base: str, head: str) -> list[FileDiff]:
    options = "-r", "-z", "--raw", "--patch", "--find-renames"
    output = git.run("diff-tree", *options, f"{base}^{{tree}}", f"{head}^{{tree}}")
    listing, _, patches = output.partition(b"\0\0")
    # Patches are in the same order as the listing. Pairing by order avoids parsing quoted paths in their headers.
    sections = iter(_SECTION.split(patches)[1:])
    fields = iter(listing.decode(errors="replace").split("\0") if listing else ())
    return [_file_diff(summary, fields, sections) for summary in fields]


def _file_diff(summary: str, fields: Iterator[str], sections: Iterator[bytes]) -> FileDiff:
    _, _, old_sha, new_sha, status = summary.split()
    kind = status[0]
    previous_path = next(fields) if kind == "R" else None
    # git shows a change of type, such as from file to link, as a removal and then an addition.
    found = [_HUNKS.search(next(sections)) for _ in range(2 if kind == "T" else 1)]
    hunks = b"".join(match[0] for match in found if match)
    shown = 0 < len(hunks) <= MAX_PATCH_BYTES and hunks.count(b"\n") <= MAX_PATCH_LINES
    return FileDiff(
        path=next(fields),
        previous_path=previous_path,
        status=_STATUSES[kind],
        sha=old_sha if kind == "D" else new_sha,
        additions=hunks.count(b"\n+"),
        deletions=hunks.count(b"\n-"),
        patch=hunks.removesuffix(b"\n").decode(errors="replace") if shown else None,
    )

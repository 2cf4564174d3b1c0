"""Computes the per-file diffs between two commits, in the form that GitHub's API lists them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from wakeline_sandbox.git import Git

MAX_LISTED_FILES = 3000
MAX_PATCH_LINES = 20_000
MAX_PATCH_BYTES = 500_000

_STATUSES = {"A": "added", "D": "removed", "M": "modified", "R": "renamed", "T": "changed"}
# With `re.MULTILINE`, bytes have lines that end at "\n" alone, as a patch does.
_SECTION = re.compile(rb"^diff --git ", re.MULTILINE)
_HUNKS = re.compile(rb"^@@ .*", re.MULTILINE | re.DOTALL)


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

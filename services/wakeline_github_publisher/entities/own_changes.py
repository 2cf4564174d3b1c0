"""Compares two versions of a pull request's own diff, which a rebase or a merged base branch leaves the same."""

import itertools
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, Finding
from wakeline.publisher.v1.pull_request_pb2 import ChangedFile
from wakeline_github_publisher.entities.git_tree import Entry
from wakeline_github_publisher.entities.pull_request import HUNK_HEADER


class Offset(NamedTuple):
    """How many lines a hunk has moved down, on each side of the diff."""

    base: int
    head: int


class Versions(NamedTuple):
    """A changed file in the trees of the merge base and of the head. None where the tree does not list it."""

    base: Entry | None
    head: Entry | None

    @property
    def modes(self) -> list[str | None]:
        return [entry.mode if entry else None for entry in self]


class _Hunk(NamedTuple):
    header: str
    base: range
    head: range
    # The hunk without its line numbers. Its context and the name of its function count, since they give it meaning.
    text: str


@dataclass(frozen=True)
class OwnFile:
    """One file of a diff from the merge base."""

    change: ChangedFile
    # The id of the file's content, which stands in for a patch that GitHub does not show.
    blob_sha: str

    @cached_property
    def hunks(self) -> list[_Hunk]:
        return list(_hunks(self.change.patch))

    @property
    def base_path(self) -> str:
        return self.change.previous_path or self.change.path

    @property
    def has_exact_patch(self) -> bool:
        """Whether the patch holds every changed byte. It may be missing or cut, or have lost what is not UTF-8."""
        change, patch = self.change, self.change.patch
        is_whole = (patch.count("\n+"), patch.count("\n-")) == (change.additions, change.deletions)
        return is_whole and not change.patch_missing and "\ufffd" not in patch

    def is_listed(self, versions: Versions) -> bool:
        """Returns whether the trees, which GitHub may truncate, have each version of the file that exists."""
        status = self.change.status
        return bool((versions.base or status == "added") and (versions.head or status == "removed"))

    def fits_one_place(self, base: bytes) -> bool:
        """Returns whether each hunk applies to only one place in the base file, and so cannot have been moved."""
        text = b"\n" + base + b"\n"
        for hunk in self.hunks:
            lines = [line[1:] for line in hunk.text.split("\n")[1:] if line.startswith((" ", "-"))]
            replaced = "\n".join(["", *lines, ""]).encode()
            if not 0 <= text.find(replaced) == text.rfind(replaced):
                return False
        return True

    def is_same_change(self, other: "OwnFile") -> bool:
        return self._content() == other._content()

    def _content(self) -> object:
        change = self.change
        lines = self.blob_sha if change.patch_missing else [hunk.text for hunk in self.hunks]
        return change.status, change.previous_path, lines


OwnDiff = Mapping[str, OwnFile]


def same_patches(before: OwnDiff, after: OwnDiff) -> list[str]:
    """Returns the paths whose patches differ only in line numbers. A patch can hide a difference, such as a mode."""
    return [path for path, file in after.items() if path in before and file.is_same_change(before[path])]


def offset_of(finding: Finding, before: OwnDiff, after: OwnDiff) -> Offset | None:
    """Returns how far a finding has moved between two unchanged diffs, or None for a line outside them."""
    if finding.path in before:
        for old, new in zip(before[finding.path].hunks, after[finding.path].hunks, strict=True):
            if finding.line in (old.base if finding.side == SIDE_BASE else old.head):
                return Offset(new.base.start - old.base.start, new.head.start - old.head.start)
    return None


def changed_since(before: OwnDiff, after: OwnDiff, unchanged: Container[str]) -> list[ChangedFile]:
    """Returns the part of the later diff that the earlier one lacks, and then the files that have left the diff."""
    changed = [
        _new_hunks(before[path], file) if path in before else file.change
        for path, file in after.items()
        if path not in unchanged
    ]
    present = {name for file in after.values() for name in (file.change.path, file.change.previous_path)}
    return changed + [
        ChangedFile(path=path, previous_path=file.change.previous_path, status="unchanged", patch_missing=True)
        for path, file in before.items()
        if path not in present
    ]


def _new_hunks(before: OwnFile, after: OwnFile) -> ChangedFile:
    """Returns a file with only its new and altered hunks, or whole if it has none."""
    seen = Counter(hunk.text for hunk in before.hunks)
    counts = Counter(hunk.text for hunk in after.hunks)
    patch = "\n".join(hunk.header + hunk.text for hunk in after.hunks if counts[hunk.text] > seen[hunk.text])
    if not patch:
        return after.change
    file = ChangedFile()
    file.CopyFrom(after.change)
    file.patch, file.additions, file.deletions = patch, patch.count("\n+"), patch.count("\n-")
    return file


def _hunks(patch: str) -> Iterator[_Hunk]:
    for header, following in itertools.pairwise([*HUNK_HEADER.finditer(patch), None]):
        if header:
            text = patch[header.end() : following.start() if following else None].removesuffix("\n")
            yield _Hunk(header[0], _span(*header.group(1, 2)), _span(*header.group(3, 4)), text)


def _span(start: str, length: str | None) -> range:
    return range(int(start), int(start) + int(length or 1))

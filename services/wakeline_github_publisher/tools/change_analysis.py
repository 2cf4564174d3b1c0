"""Works out what a reviewer is shown of each changed file, reading the files themselves where a patch is not enough."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from wakeline.publisher.v1 import review_context_pb2 as pb
from wakeline.publisher.v1.pull_request_pb2 import ChangedFile
from wakeline_github_publisher.entities import git_tree
from wakeline_github_publisher.entities.git_tree import Entry, Tree
from wakeline_github_publisher.entities.pull_request import Comparison
from wakeline_github_publisher.entities.source_text import UNKNOWN_ENCODING, SourceText, decode_source
from wakeline_github_publisher.errors import FileNotFound, FileTooLarge, RepositoryNotReady
from wakeline_github_publisher.github.errors import GitHubRefused, GitHubUnavailable
from wakeline_github_publisher.review_context import (
    classification,
    git_attributes,
    notebooks,
    patches,
    rule_files,
    shown_files,
)
from wakeline_github_publisher.review_context.git_attributes import Attributes
from wakeline_github_publisher.review_context.shown_files import ShownFile
from wakeline_github_publisher.snapshots.head import Head
from wakeline_github_publisher.tools.authorizer import AuthorizedCall
from wakeline_github_publisher.tools.commit_reader import CommitReader

# How many files one analysis fetches singly, because the snapshot does not have them.
MAX_FETCHED_FILES = 100

_EMPTY = SourceText("")
_EMPTY_ID = git_tree.blob_id(b"")
_NEW = ("added", "copied")


class Change(NamedTuple):
    """A pull request's change, without the files that the policy ignores."""

    # Sorted by path.
    files: Sequence[ShownFile]
    truncated: bool
    # The rule files that apply to the changed files, by path, and the base branch's commit that has them.
    rules: Mapping[str, Entry]
    rules_commit: str
    # Why the analysis had to do without the snapshot, if it had to.
    no_snapshot: str


class _Unread(Exception):
    """A file is too large to fetch, or too many have been fetched."""


async def analyse(reader: CommitReader, call: AuthorizedCall) -> Change:
    """Returns the run's change. It is worked out once, and once more if the snapshot arrives afterwards."""
    key = ("change", call.authorization.ignored.cache_key)
    change: Change | None = reader.recall(call, *key)
    if change is None or (change.no_snapshot and reader.snapshot_if_ready(call)):
        change = await _analyse(reader, call)
        size = sum(shown.file.ByteSize() + len(shown.patch) + 512 for shown in change.files)
        reader.remember(call, *key, value=change, size=size)
    return change


@dataclass
class Versions:
    """Reads either version of a file: from the snapshot where it has that version, and otherwise from GitHub."""

    reader: CommitReader
    call: AuthorizedCall
    head: Head
    merge_base: str
    _fetched: int = field(default=0, init=False)

    async def text(self, commit: str, path: str, entry: Entry) -> str:
        """Returns the text of a commit's file. It is empty if the file is binary or cannot be read."""
        if entry == self.head.tree.entries.get(path) and (source := await asyncio.to_thread(self.head.read, path)):
            return source.text
        with suppress(_Unread):
            return (await self.fetch(commit, path) or _EMPTY).text
        return ""

    async def fetch(self, commit: str, path: str) -> SourceText | None:
        """Returns a file's text, or None if it is binary."""
        self._fetched += 1
        if self._fetched > MAX_FETCHED_FILES:
            raise _Unread
        try:
            data = await self.reader.file(self.call, commit, path)
        except (FileTooLarge, FileNotFound):
            raise _Unread from None
        return await asyncio.to_thread(_decode, path, data)


async def _analyse(reader: CommitReader, call: AuthorizedCall) -> Change:
    comparison, diff = await reader.comparison(call), await reader.changed_files(call)
    snapshot, no_snapshot = None, ""
    try:
        snapshot = await reader.snapshot(call)
    except RepositoryNotReady:
        no_snapshot = "the repository was still being downloaded"
    except FileTooLarge:
        no_snapshot = "the repository is too large to download"
    except (GitHubUnavailable, GitHubRefused):
        no_snapshot = "the repository could not be downloaded"
    head = await reader.head(call, snapshot)
    base = await asyncio.to_thread(_infer_base, head, diff.files, comparison)
    base = base or await reader.tree(call, comparison.merge_base)
    # An author chooses the merge base, and could choose one from before a rule. So rules come from the branch's tip.
    tip_commit = call.pull.base_sha
    tip = base if tip_commit == comparison.merge_base else await reader.tree(call, tip_commit)

    files = sorted(
        (file for file in diff.files if not call.authorization.ignored.file(file)), key=lambda file: file.path
    )
    paths = [path for file in files for path in (file.path, file.previous_path) if path]
    attribute_paths = [folder + git_attributes.FILE_NAME for folder in rule_files.folders_above(paths)]
    attribute_files = await reader.entries(call, tip_commit, tip, attribute_paths)
    old = await reader.entries(call, comparison.merge_base, base, paths)
    new = await reader.entries(call, call.task.head_sha, head.tree, (file.path for file in files))
    versions = Versions(reader, call, head, comparison.merge_base)
    texts = {
        path.removesuffix(git_attributes.FILE_NAME): await versions.text(tip_commit, path, entry)
        for path, entry in attribute_files.items()
        if entry.is_plain_file
    }
    omissions = await asyncio.to_thread(_classify, files, texts, head)

    shown = []
    for file, omission in zip(files, omissions, strict=True):
        before, after = old.get(file.previous_path or file.path), new.get(file.path)
        each = ShownFile(file, omission=omission) if omission else await _show(versions, file, before, after)
        shown.append(each._replace(notes=(*shown_files.mode_notes(before, after, file.status), *each.notes)))
    candidates = rule_files.candidate_paths(each.file.path for each in shown if not each.is_exempt)
    rules = await reader.entries(call, tip_commit, tip, candidates)
    return Change(shown, diff.truncated, rules, tip_commit, no_snapshot)


def _infer_base(head: Head, files: Sequence[ChangedFile], comparison: Comparison) -> Tree | None:
    """Returns the base's files by undoing the patches, which saves a request. The tree's id proves the result right."""
    changed = {file.path for file in files if file.status != "removed"}
    entries = {path: entry for path, entry in head.tree.entries.items() if path not in changed}
    for file in files:
        if file.status not in _NEW:
            entry = head.tree.entries.get(file.path, Entry(git_tree.FILE, _EMPTY_ID))
            if file.patch:
                text = patches.reverse(file.patch, (head.read(file.path) or _EMPTY).text)
                entry = entry._replace(object_id=git_tree.blob_id(text.encode()))
            entries[file.previous_path or file.path] = entry
    return Tree(entries) if git_tree.tree_id(entries) == comparison.base_tree_id else None


def _classify(files: Sequence[ChangedFile], texts: Mapping[str, str], head: Head) -> list[classification.Omission]:
    attributes = Attributes(texts)

    def classify(file: ChangedFile) -> classification.Omission:
        omission = classification.by_path(file, attributes)
        if omission or file.status in _NEW:
            return omission
        is_generated = classification.is_marked_generated(file, attributes, *_first_lines(file, head))
        return pb.OMISSION_GENERATED if is_generated else pb.OMISSION_UNSPECIFIED

    return [classify(file) for file in files]


def _first_lines(file: ChangedFile, head: Head) -> tuple[list[str], list[str]]:
    """Returns as much of the start of a file's base and head versions as is known without a request."""
    count = classification.MARKER_LINES
    if source := head.read(file.path) if file.patch else None:
        old, new = (text.split("\n", count)[:count] for text in (patches.reverse(file.patch, source.text), source.text))
    else:
        lines = patches.parse(file.patch)
        old = [line.text for line in lines if 0 < line.base <= count]
        new = [line.text for line in lines if 0 < line.head <= count]
    return old, new


async def _show(versions: Versions, file: ChangedFile, before: Entry | None, after: Entry | None) -> ShownFile:
    head, has_counted_lines = versions.head, bool(file.additions + file.deletions)
    if file.patch_missing and _has_no_changed_line(file, before, after):
        return ShownFile(file)
    is_garbled = "\ufffd" in file.patch or bool(head.snapshot and head.snapshot.encoding(file.path))
    is_link = any(entry and not entry.is_plain_file for entry in (before, after))
    # A truncated tree may lack a file's mode. GitHub would follow a link, which could lead to an ignored file.
    is_unlisted = (not before and file.status not in _NEW) or (not after and file.status != "removed")
    is_link |= is_unlisted and bool(versions.call.authorization.ignored.globs)
    # GitHub counts no lines in a file that git calls binary, such as UTF-16 text, nor in some very large diffs.
    if is_link or not (notebooks.is_notebook(file.path) or is_garbled or not has_counted_lines):
        return shown_files.from_patch(file)
    binary, may_be_code = ShownFile(file, omission=pb.OMISSION_BINARY), classification.may_be_code(file.path)
    if head.snapshot and head.holds(file.path) and file.path in head.snapshot.binary_paths and not may_be_code:
        return binary
    try:
        return await _show_versions(versions, file) or binary
    except _Unread:
        is_probably_binary = file.status == "removed" and not (has_counted_lines or may_be_code)
        return binary if is_probably_binary else shown_files.from_patch(file)


async def _show_versions(versions: Versions, file: ChangedFile) -> ShownFile | None:
    """Returns None if the file is binary."""
    new: SourceText | None = _EMPTY
    old: SourceText | None = _EMPTY
    if file.status != "removed":
        new = await asyncio.to_thread(versions.head.read, file.path)
        new = new or await versions.fetch(versions.call.task.head_sha, file.path)
    if new is None:
        return None
    if file.status not in _NEW and file.patch and not new.encoding and "\ufffd" not in file.patch:
        old = SourceText(await asyncio.to_thread(patches.reverse, file.patch, new.text))
    elif file.status not in _NEW:
        old = await versions.fetch(versions.merge_base, file.previous_path or file.path)
    if old is None and file.status == "removed":
        return None
    return await asyncio.to_thread(shown_files.from_versions, file, old or _EMPTY, new)


def _has_no_changed_line(file: ChangedFile, before: Entry | None, after: Entry | None) -> bool:
    """Returns whether a file was only renamed or given another mode, or is empty."""
    old = _EMPTY_ID if file.status in _NEW else before and before.object_id
    new = _EMPTY_ID if file.status == "removed" else after and after.object_id
    return bool(old) and old == new


def _decode(path: str, data: bytes) -> SourceText | None:
    source = decode_source(data)
    if source is None and (classification.may_be_code(path) or data.startswith(b"#!")):
        return SourceText(data.decode(errors="replace").replace("\0", "\u2400"), UNKNOWN_ENCODING)
    return source

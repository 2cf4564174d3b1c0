"""A snapshot: the text files of one commit, end to end in one temporary file, with an index in memory.

Nothing is extracted, so no path or link in an archive can reach the file system. The file has no name, so no other
process or replica sees it, and the system deletes it when the snapshot is dropped or the process dies.
"""

import itertools
import os
import tarfile
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from wakeline_chassis.source_files.line_search import LineSearch
from wakeline_chassis.source_files.tarball import Member
from wakeline_github_publisher.entities import git_tree
from wakeline_github_publisher.entities.git_tree import Entry
from wakeline_github_publisher.entities.source_text import SourceText, decode_source
from wakeline_github_publisher.errors import FileTooLarge
from wakeline_github_publisher.github.pull_requests import MAX_FILE_BYTES

MAX_FILES = 300_000
MAX_TEXT_BYTES = 512 * 2**20

# Hashing the tree holds the path of every folder, so a file counts its path's length once for each level.
_MAX_PATH_CHARACTERS = 2**28
# Neighbouring files are searched together up to this size, since most hold no match and each call has a fixed cost.
_BATCH_BYTES = 2**17


class _Stored(NamedTuple):
    offset: int
    size: int
    encoding: str


class Snapshot:
    """Reads a whole archive when it is created. After that it never changes, and any thread may use it."""

    def __init__(self, files: Iterable[Member]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._stored: dict[str, _Stored] = {}
        self.size = 0
        self.entries: dict[str, Entry] = {}
        self.binary_paths: set[str] = set()
        # The text files that did not fit.
        self.oversized_paths: list[str] = []
        path_characters = 0
        for member, content in files:
            if len(self.entries) == MAX_FILES:
                raise FileTooLarge(f"The commit passes the limit of {MAX_FILES:,} files.")
            path = os.fsencode(member.name).decode(errors="replace")
            path_characters += len(path) * (path.count("/") + 1)
            if path_characters > _MAX_PATH_CHARACTERS:
                raise FileTooLarge("The commit's paths are too long and too deep.")
            self.entries[path] = self._add(path, member, content) if content else _link(member)
        self._file.flush()
        self.tree_id = git_tree.tree_id(self.entries)
        self.text_paths = sorted(self._stored)

    def read(self, path: str) -> SourceText | None:
        """Returns a plain text file. A symbolic link is never followed."""
        stored = self._stored.get(path)
        return SourceText(self._read([path]).decode(), stored.encoding) if stored else None

    def encoding(self, path: str) -> str:
        return self._stored[path].encoding if path in self._stored else ""

    def candidates(self, paths: Iterable[str], search: LineSearch) -> Iterator[tuple[str, bytes]]:
        """Yields those of these text files that may have a match, in order, each with its content as UTF-8."""
        for batch in self._batches(paths):
            if search.is_out_of_time():
                return
            if len(batch) == 1 or search.occurs_in(self._read(batch)):
                yield from ((path, self._read([path])) for path in batch)

    def _add(self, path: str, member: tarfile.TarInfo, content: IO[bytes]) -> Entry:
        start = content.read(min(member.size, MAX_FILE_BYTES))
        source = decode_source(start)
        if source is None:
            # A script with a NUL in it still runs.
            self.binary_paths.update([] if start.startswith(b"#!") else [path])
        elif member.size > min(MAX_FILE_BYTES, MAX_TEXT_BYTES - self.size):
            self.oversized_paths.append(path)
        else:
            text = source.text.encode() if source.encoding else start
            self._stored[path] = _Stored(self.size, len(text), source.encoding)
            # The line feed keeps one file's last line apart from the next file's first.
            self.size += self._file.write(text + b"\n")
        chunks = itertools.chain([start], iter(lambda: content.read(2**16), b""))
        mode = git_tree.EXECUTABLE if member.mode & 0o100 else git_tree.FILE
        return Entry(mode, git_tree.object_id("blob", member.size, chunks))

    def _batches(self, paths: Iterable[str]) -> Iterator[list[str]]:
        batch: list[str] = []
        start = end = 0
        for path in paths:
            offset, size, _ = self._stored[path]
            if batch and (offset != end or offset + size - start > _BATCH_BYTES):
                yield batch
                batch = []
            start, end = start if batch else offset, offset + size + 1
            batch.append(path)
        if batch:
            yield batch

    def _read(self, batch: list[str]) -> bytes:
        first, last = self._stored[batch[0]], self._stored[batch[-1]]
        return os.pread(self._file.fileno(), last.offset + last.size - first.offset, first.offset)


def _link(member: tarfile.TarInfo) -> Entry:
    return Entry(git_tree.LINK, git_tree.blob_id(os.fsencode(member.linkname)))

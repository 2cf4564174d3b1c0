"""Splits a change into groups of related files, each of which fits in one request."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from wakeline.publisher.v1.review_context_pb2 import ReviewFile
from wakeline_runtime.agents.reviewer import first_request
from wakeline_runtime.agents.reviewer.plan import FilePart, Group

# A model skims a longer list of files, however short they are.
MAX_GROUP_FILES = 100

DIFF_TOO_LARGE = "the diff is too large to send to a model"
LINE_TOO_LONG = "one line of the diff is longer than a request to the model may be"

_TEST_MARKS = re.compile(r"^test_|[_.](test|spec)$|(?<=[a-z])Tests?$")
_SUPPORTING_FOLDERS = frozenset({"test", "tests", "__tests__", "spec", "doc", "docs", "examples"})
# Room for the heading of a file's part, besides its path.
_HEADING_BYTES = 300


class Grouping(NamedTuple):
    groups: list[Group]
    # The files that need a review and fit in no group, keyed by the reason.
    omitted: dict[str, list[str]]


class _Sized(NamedTuple):
    part: FilePart
    size: int


def split(files: Sequence[ReviewFile], max_bytes: int) -> Grouping:
    """Returns at least one group. Those with source code come first, in case a limit leaves the last ones out."""
    omitted, parts = defaultdict[str, list[str]](list), dict[str, list[_Sized]]()
    for file in files:
        if file.omission:
            if not file.exempt:
                omitted[DIFF_TOO_LARGE].append(file.path)
        elif sized := _parts(file, max_bytes):
            parts[file.path] = sized
        else:
            omitted[LINE_TOO_LONG].append(file.path)

    groups: list[list[FilePart]] = [[]]
    room = max_bytes
    for paths in _related_sets([file for file in files if file.path in parts]):
        related = [each for path in paths for each in parts[path]]
        total = sum(each.size for each in related)
        fits_in_one = total <= max_bytes and len(related) <= MAX_GROUP_FILES
        for index, (part, size) in enumerate(related):
            needed, count = (total, len(related)) if fits_in_one and not index else (size, 1)
            if groups[-1] and (needed > room or len(groups[-1]) + count > MAX_GROUP_FILES):
                groups.append([])
                room = max_bytes
            groups[-1].append(part)
            room -= size
    return Grouping([Group(parts=group) for group in groups], dict(omitted))


def _parts(file: ReviewFile, max_bytes: int) -> list[_Sized]:
    """Returns a file's diff whole if it fits, and otherwise in parts. Returns nothing if a single line is too long."""
    whole = FilePart(path=file.path)
    if (size := first_request.size(first_request.diff(file, whole))) <= max_bytes:
        return [_Sized(whole, size)]
    heading = _HEADING_BYTES + first_request.size(file.path)
    parts, start, used = [], 0, heading
    sizes = list(_sizes_of_changed_lines(file))
    for index, size in enumerate(sizes):
        if heading + size > max_bytes:
            return []
        if used + size > max_bytes:
            parts.append(_Sized(FilePart(path=file.path, start=start, end=index), used))
            start, used = index, heading
        used += size
    return [*parts, _Sized(FilePart(path=file.path, start=start), used)]


def _sizes_of_changed_lines(file: ReviewFile) -> Iterator[int]:
    """Yields the size of each added or removed line, together with the unchanged lines before it."""
    size = 0
    for hunk in file.hunks:
        size += first_request.size(f"... in {hunk.heading}")
        for line in hunk.lines:
            size += first_request.size(first_request.line_text(line))
            if first_request.is_changed(line):
                yield size
                size = 0


def _related_sets(files: Sequence[ReviewFile]) -> list[list[str]]:
    """Joins files that use each other's definitions, and tests with the file that they are named after."""
    neighbours = {file.path: set[str]() for file in files}
    sources = defaultdict[str, list[str]](list)
    for path in neighbours:
        sources[PurePosixPath(path).stem].append(path)
    for file in files:
        subject, is_test = _TEST_MARKS.subn("", PurePosixPath(file.path).stem)
        tested = sources.get(subject, []) if is_test else []
        for other in [*file.related_paths, *(tested if len(tested) == 1 else [])]:
            if other in neighbours:
                neighbours[file.path].add(other)
                neighbours[other].add(file.path)

    sets, seen = [], set[str]()
    for path in sorted(neighbours, key=lambda path: (_is_supporting(path), path)):
        if path not in seen:
            seen.add(path)
            found = [path]
            for member in found:
                found += (new := sorted(neighbours[member] - seen))
                seen.update(new)
            sets.append(sorted(found, key=lambda path: (_is_supporting(path), path)))
    return sets


def _is_supporting(path: str) -> bool:
    file = PurePosixPath(path)
    return bool(_TEST_MARKS.search(file.stem)) or not _SUPPORTING_FOLDERS.isdisjoint(file.parent.parts)

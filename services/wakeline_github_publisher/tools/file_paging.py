"""Validates the paths that an agent asks for, and splits files and lists into pages."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from google.protobuf.message import Message

from wakeline._ids_and_utf8 import cut
from wakeline.publisher.v1.pull_request_pb2 import ChangedFile
from wakeline.publisher.v1.service_pb2 import ReadFileResponse
from wakeline_chassis.errors import InvalidArgument
from wakeline_github_publisher.entities.source_text import SourceText

M = TypeVar("M", bound=Message)

PAGE_BYTES = 64 * 1024
ITEMS_PER_PAGE = 100


def check_path(path: str) -> None:
    if "\\" in path or "\0" in path or {"", ".", ".."} & set(path.split("/")):
        raise InvalidArgument({"path": "must be relative to the repository's root, with `/` and no `.` or `..`"})


def page_of(items: Sequence[M], start: int) -> Sequence[M]:
    page = items[start : start + ITEMS_PER_PAGE]
    return page[: _how_many_fit([item.ByteSize() for item in page])]


def drop_huge_patches(files: Iterable[ChangedFile]) -> None:
    """Removes any patch that is larger than a page. A model's client cuts or refuses such a result, token and all."""
    for file in files:
        if file.ByteSize() > PAGE_BYTES:
            file.patch, file.patch_missing = "", True


def page_of_lines(source: SourceText | None, start_line: int, end_line: int) -> ReadFileResponse:
    """Returns a page of a file, or of a binary one if `source` is None. An `end_line` of 0 sets no end."""
    if source is None:
        return ReadFileResponse(binary=True)
    data = source.text.encode()
    total = data.count(b"\n") + bool(data and not data.endswith(b"\n"))
    if start_line > max(total, 1):
        raise InvalidArgument({"start_line": f"is past the file's {total:,} lines"})
    if 0 < end_line < start_line:
        raise InvalidArgument({"end_line": "must not be before start_line"})

    rest = data.split(b"\n", start_line - 1)[-1]
    if 0 < end_line < total:
        rest = rest[: len(rest) - len(rest.split(b"\n", end_line - start_line + 1)[-1])]
    end = len(rest) if len(rest) <= PAGE_BYTES else rest.rfind(b"\n", 0, PAGE_BYTES) + 1
    too_long = bool(rest) and not end
    content = rest[: PAGE_BYTES + 4 if too_long else end].decode(errors="replace")
    following = start_line + (1 if too_long else content.count("\n") + (not content.endswith("\n")))
    return ReadFileResponse(
        content=cut(content, PAGE_BYTES - 1) if too_long else content,
        start_line=start_line,
        total_lines=total,
        next_start_line=following if following <= total else 0,
        line_truncated=too_long,
        encoding=source.encoding,
    )


def _how_many_fit(sizes: Sequence[int]) -> int:
    used = 0
    for count, size in enumerate(sizes):
        used += size
        if count and used > PAGE_BYTES:
            return count
    return len(sizes)

"""Validates the paths that an agent asks for, and splits files and lists into pages."""

from collections.abc import Sequence
from typing import TypeVar

from google.protobuf.message import Message

from wakeline._ids_and_utf8 import cut
from wakeline.publisher.v1.service_pb2 import ReadFileResponse
from wakeline_chassis.errors import InvalidArgument

M = TypeVar("M", bound=Message)

PAGE_BYTES = 64 * 1024
ITEMS_PER_PAGE = 100


def check_path(path: str) -> None:
    if "\\" in path or "\0" in path or {"", ".", ".."} & set(path.split("/")):
        raise InvalidArgument({"path": "must be relative to the repository's root, with `/` and no `.` or `..`"})


def page_of(items: Sequence[M], start: int) -> Sequence[M]:
    page = items[start : start + ITEMS_PER_PAGE]
    return page[: _how_many_fit([item.ByteSize() for item in page])]


def page_of_lines(data: bytes, start_line: int) -> ReadFileResponse:
    # Git also treats a file as binary if it has a NUL in its first 8,000 bytes.
    if b"\0" in data[:8000]:
        return ReadFileResponse(binary=True)
    total = data.count(b"\n") + bool(data and not data.endswith(b"\n"))
    if start_line > max(total, 1):
        raise InvalidArgument({"start_line": f"is past the file's {total:,} lines"})

    rest = data.split(b"\n", start_line - 1)[-1]
    end = len(rest) if len(rest) <= PAGE_BYTES else rest.rfind(b"\n", 0, PAGE_BYTES) + 1
    too_long = bool(rest) and not end
    content = rest[: PAGE_BYTES + 4 if too_long else end].decode(errors="replace")
    following = start_line + max(content.count("\n") * (not too_long), 1)
    return ReadFileResponse(
        content=cut(content, PAGE_BYTES - 1) if too_long else content,
        start_line=start_line,
        total_lines=total,
        next_start_line=following if end < len(rest) and following <= total else 0,
        line_truncated=too_long,
    )


def _how_many_fit(sizes: Sequence[int]) -> int:
    used = 0
    for count, size in enumerate(sizes):
        used += size
        if count and used > PAGE_BYTES:
            return count
    return len(sizes)

"""Writes the results of the repository's tools as plain text, which costs a model fewer tokens than JSON."""

from collections.abc import Iterable, Iterator
from typing import Any

from wakeline.publisher.v1 import service_pb2 as pb
from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE
from wakeline_chassis.source_files.display import numbered_line, printable
from wakeline_github_publisher.entities.source_text import split_lines


def render(request: Any, response: Any) -> str | None:
    """Returns a result as text, or None if its tool has no such form."""
    match response:
        case pb.ReadFileResponse():
            return "\n".join(_file(request, response))
        case pb.SearchRepositoryResponse():
            return _page(list(_matches(response.matches)) or ["No matches."], response)
        case pb.ListFolderResponse():
            return _page(list(map(printable, response.paths)) or ["No files."], response)
    return None


def _file(request: pb.ReadFileRequest, page: pb.ReadFileResponse) -> Iterator[str]:
    path, lines = printable(page.path), split_lines(page.content)
    if not lines:
        yield f"{path} is {'binary' if page.binary else 'empty'}."
        return
    last = page.start_line + len(lines) - 1
    side = ", before the change" * (request.side == SIDE_BASE)
    yield f"{path}, lines {page.start_line}-{last} of {page.total_lines}{side}"
    yield from (numbered_line(number, line.encode()) for number, line in enumerate(lines, page.start_line))
    if page.next_start_line and last != request.end_line:
        yield f"[It goes on at start_line={page.next_start_line}.]"


def _matches(matches: Iterable[pb.SearchMatch]) -> Iterator[str]:
    """Yields each path once, and each line once, however the context of nearby matches overlaps."""
    files: dict[str, dict[int, str]] = {}
    for match in matches:
        lines = files.setdefault(match.path, {})
        around = [*match.lines_before, match.text, *match.lines_after]
        for number, text in enumerate(around, match.line - len(match.lines_before)):
            lines.setdefault(number, f"{number}-{text}")
        lines[match.line] = f"{match.line}:{match.text}"
    for path, lines in files.items():
        yield printable(path)
        yield from lines.values()


def _page(rows: list[str], response: pb.SearchRepositoryResponse | pb.ListFolderResponse) -> str:
    more = [f"There is more. Narrow the call, or pass offset={response.next_offset}."] * bool(response.next_offset)
    return "\n".join([*rows, *(f"[{note}]" for note in (*more, *response.gaps))])

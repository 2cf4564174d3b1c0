"""The `search_files` tool: searches the workspace's text files with an RE2 regular expression."""

import codecs
import contextlib
import stat
from collections.abc import Iterator
from typing import Any

from wakeline_runtime.tools.interface import ToolResult
from wakeline_runtime.tools.workspace import globs
from wakeline_runtime.tools.workspace.arguments import SearchFiles
from wakeline_runtime.tools.workspace.result_formatting import Page, ToolError, display_line, printable, trace
from wakeline_runtime.tools.workspace.safe_paths import Location, Tree
from wakeline_runtime.tools.workspace.viewing import is_binary
from wakeline_runtime.tools.workspace.walking import Walk

_MAX_MATCHES = 100
_MAX_FILE_BYTES = 16 * 2**20
_MAX_LINE_CHARACTERS = 300
# An RE2 match cannot be interrupted, and takes time proportional to program size times text size. Limit both.
_MAX_PROGRAM_SIZE = 5000
_BLOCK_BYTES = 2**15
# A line that is longer than a block is searched in pieces that share this much.
_OVERLAP_BYTES = 2**10


def search_files(tree: Tree, call: SearchFiles) -> ToolResult:
    search = _Search(tree, call)
    walk = Walk(tree, include_ignored=call.include_ignored, glob=globs.from_argument(call.glob) if call.glob else None)
    with tree.locate(call.path) as start, contextlib.closing(walk.through(start)) as everything:
        for location, status in everything:
            if stat.S_ISREG(status.st_mode):
                search.search_file(location, status.st_size)
            if search.page.has_more:
                break
    walk.is_partial |= tree.is_out_of_time
    notes = walk.notes
    if skipped := search.skipped:
        notes.append(f"Not searched, as unreadable or over 16 MiB: {printable(skipped[0])} ({len(skipped)} in all).")
    return ToolResult(
        search.page.text("No matches.", notes), trace=trace("search", call.pattern, read=search.matched_paths)
    )


def _compile(call: SearchFiles) -> Any:
    pattern = call.pattern if call.literal else f"(?m){call.pattern}"
    try:
        compiled = globs.compile_re2(pattern, literal=call.literal, ignore_case=call.ignore_case)
    except ValueError as error:
        hint = "RE2 has no lookaround or backreferences. For plain text, set `literal`."
        raise ToolError(f"pattern is not valid: {printable(str(error).replace('(?m)', ''))}. {hint}") from None
    if compiled.programsize > _MAX_PROGRAM_SIZE:
        raise ToolError("pattern is too complex. Use smaller counts of repetition.")
    return compiled


class _Search:
    def __init__(self, tree: Tree, call: SearchFiles) -> None:
        self._tree = tree
        self._pattern = _compile(call)
        self._context = call.context_lines
        self.page = Page(call.offset, _MAX_MATCHES)
        self.matched_paths: dict[str, None] = {}
        self.skipped: list[str] = []

    def search_file(self, location: Location, size: int) -> None:
        try:
            with location.open() as file:
                if is_binary(content := file.read(_BLOCK_BYTES)):
                    return
                if size > _MAX_FILE_BYTES:
                    self.skipped.append(location.path)
                    return
                content += file.read(size)
        except (OSError, ToolError):
            self.skipped.append(location.path)
            return
        content = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
        for number, start, column in self._matches(content):
            if self.page.skips():
                continue
            if not self.page.add(self._format_match(printable(location.path), content, number, start, column)):
                return
            self.matched_paths[location.path] = None

    def _matches(self, content: bytes) -> Iterator[tuple[int, int, int]]:
        """Yields (line number, line offset, match column) for each matching line. Skips blocks that have no match."""
        number, start = 1, 0
        while start < len(content) and not self._tree.is_out_of_time:
            end = content.rfind(b"\n", start, start + _BLOCK_BYTES)
            block = content[start : end if end >= 0 else _line_end(content, start)]
            if len(block) > _BLOCK_BYTES or self._pattern.search(block):
                offset = start
                for index, line in enumerate(block.split(b"\n")):
                    if (column := self._column(line)) is not None:
                        yield number + index, offset, column
                    offset += len(line) + 1
            number += block.count(b"\n") + 1
            start += len(block) + 1

    def _column(self, line: bytes) -> int | None:
        for start in range(0, len(line) or 1, _BLOCK_BYTES - _OVERLAP_BYTES):
            if self._tree.is_out_of_time:
                break
            if found := self._pattern.search(line, start, start + _BLOCK_BYTES):
                return int(found.start())
        return None

    def _format_match(self, path: str, content: bytes, number: int, start: int, column: int) -> str:
        end = _line_end(content, start)
        skipped = max(0, column - _MAX_LINE_CHARACTERS // 3) if end - start > _MAX_LINE_CHARACTERS else 0
        text = display_line(content[start + skipped : end], _MAX_LINE_CHARACTERS)
        lines = [f"{path}:{number}:{'[…]' * bool(skipped)}{text}"]
        for distance in range(1, self._context + 1):
            if start:
                start, before = content.rfind(b"\n", 0, start - 1) + 1, start - 1
                lines.insert(
                    0, f"{path}-{number - distance}-{display_line(content[start:before], _MAX_LINE_CHARACTERS)}"
                )
            if end + 1 < len(content):
                after, end = end + 1, _line_end(content, end + 1)
                lines.append(f"{path}-{number + distance}-{display_line(content[after:end], _MAX_LINE_CHARACTERS)}")
        return "\n".join(lines + ["--"] * bool(self._context))


def _line_end(content: bytes, start: int) -> int:
    end = content.find(b"\n", start)
    return end if end >= 0 else len(content)

"""The `search_files` tool: searches the workspace's text files with an RE2 regular expression."""

import contextlib
import stat

from wakeline_chassis.source_files.display import SNIFFED_BYTES, is_binary, printable
from wakeline_chassis.source_files.line_search import LineSearch, Match
from wakeline_chassis.source_files.patterns import InvalidPattern
from wakeline_runtime.tools.interface import ToolResult
from wakeline_runtime.tools.workspace.arguments import SearchFiles
from wakeline_runtime.tools.workspace.result_formatting import Page, ToolError, trace
from wakeline_runtime.tools.workspace.safe_paths import Location, Tree
from wakeline_runtime.tools.workspace.walking import Walk

_MAX_MATCHES = 100
_MAX_FILE_BYTES = 16 * 2**20


def search_files(tree: Tree, call: SearchFiles) -> ToolResult:
    search = _Search(tree, call)
    walk = Walk(tree, include_ignored=call.include_ignored, glob=call.glob)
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


class _Search:
    def __init__(self, tree: Tree, call: SearchFiles) -> None:
        try:
            self._search = LineSearch(
                call.pattern, lambda: tree.is_out_of_time, literal=call.literal, ignore_case=call.ignore_case
            )
        except InvalidPattern as error:
            raise ToolError(f"pattern {error}. For plain text, set `literal`.") from None
        self._context = call.context_lines
        self.page = Page(call.offset, _MAX_MATCHES)
        self.matched_paths: dict[str, None] = {}
        self.skipped: list[str] = []

    def search_file(self, location: Location, size: int) -> None:
        try:
            with location.open() as file:
                if is_binary(content := file.read(SNIFFED_BYTES)):
                    return
                if size > _MAX_FILE_BYTES:
                    self.skipped.append(location.path)
                    return
                content += file.read(size)
        except (OSError, ToolError):
            self.skipped.append(location.path)
            return
        for match in self._search.matches(content, self._context):
            if self.page.skips():
                continue
            if not self.page.add(self._format(printable(location.path), match)):
                return
            self.matched_paths[location.path] = None

    def _format(self, path: str, match: Match) -> str:
        before = enumerate(match.before, match.line - len(match.before))
        lines = [
            *(f"{path}-{number}-{text}" for number, text in before),
            f"{path}:{match.line}:{match.text}",
            *(f"{path}-{number}-{text}" for number, text in enumerate(match.after, match.line + 1)),
        ]
        return "\n".join(lines + ["--"] * bool(self._context))

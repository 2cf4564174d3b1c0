"""The `view_file` and `list_files` tools, which show a workspace file's lines and list a folder's contents."""

import codecs
import contextlib
import os
import stat
from collections.abc import Iterator
from typing import IO

from wakeline_chassis.source_files.display import SNIFFED_BYTES, is_binary, numbered_line, printable
from wakeline_runtime.tools.interface import ToolResult
from wakeline_runtime.tools.workspace.arguments import ListFiles, ViewFile
from wakeline_runtime.tools.workspace.result_formatting import Page, ToolError, trace
from wakeline_runtime.tools.workspace.safe_paths import MAX_DEPTH, Tree
from wakeline_runtime.tools.workspace.walking import Found, Walk

_MAX_LINES = 2000
_MAX_LISTED = 500
_READ_BYTES = 2**16


def view_file(tree: Tree, call: ViewFile) -> ToolResult:
    page = Page(0, min(call.line_count, _MAX_LINES))
    number = 0
    with tree.locate(call.path) as location, location.open() as file:
        start = file.read(SNIFFED_BYTES)
        size = os.fstat(file.fileno()).st_size
        if is_binary(start):
            raise ToolError(f"That is a binary file of {size:,} bytes, or text that is not UTF-8.")
        file.seek(len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0)
        for number, line in enumerate(_lines(tree, file), 1):
            if number >= call.start_line and not page.add(numbered_line(number, line)):
                break
    if number and not page.results:
        raise ToolError(f"start_line is past the end. The last line is {number}.")
    more = [f"[The file has {size:,} bytes, and goes on at start_line={number}.]"] * page.has_more
    return ToolResult(
        "\n".join(page.results + more) or "The file is empty.", trace=trace("read", printable(location.path))
    )


def _lines(tree: Tree, file: IO[bytes]) -> Iterator[bytes]:
    """Yields at most the first 64 KiB of each line, so that a very long line uses little memory."""
    is_start = True
    while piece := file.readline(_READ_BYTES):
        if tree.is_out_of_time:
            raise ToolError("The file is too large to read that far.")
        if is_start:
            yield piece
        is_start = piece.endswith(b"\n")


def list_files(tree: Tree, call: ListFiles) -> ToolResult:
    depth = min(call.depth or (MAX_DEPTH if call.glob else 2), MAX_DEPTH)
    walk = Walk(tree, include_ignored=call.include_ignored, depth=depth, glob=call.glob)
    page = Page(call.offset, _MAX_LISTED)
    with tree.locate(call.path) as start, contextlib.closing(walk.through(start)) as everything:
        for found in everything:
            if not page.skips() and not page.add(_describe(found)):
                break
    return ToolResult(page.text("No files found.", walk.notes), trace=trace("list", printable(start.path)))


def _describe(found: Found) -> str:
    path, mode = printable(found.location.path), found.status.st_mode
    if stat.S_ISDIR(mode):
        return f"{path}/"
    if stat.S_ISREG(mode):
        return f"{path} ({found.status.st_size:,} bytes)"
    if stat.S_ISLNK(mode):
        return f"{path} -> {printable(os.readlink(found.location.name, dir_fd=found.location.folder))}"
    return f"{path} (not a regular file)"

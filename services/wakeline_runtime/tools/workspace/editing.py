"""The `edit_file` and `write_file` tools. They operate on bytes, so unedited content is preserved exactly."""

import codecs
from contextlib import suppress

from wakeline_chassis.source_files.display import is_binary, numbered_line, printable
from wakeline_runtime.tools.interface import ToolResult
from wakeline_runtime.tools.workspace.arguments import MAX_EDITED_BYTES, EditFile, WriteFile
from wakeline_runtime.tools.workspace.result_formatting import ToolError, trace
from wakeline_runtime.tools.workspace.safe_paths import Tree

_TOO_LARGE = f"These tools change files of up to {MAX_EDITED_BYTES >> 20} MiB."
_MAX_REPLACEMENTS = 100_000
_CONTEXT_LINES = 3
_MAX_SHOWN_LINES = 40
_MAX_LINE_CHARACTERS = 300


def edit_file(tree: Tree, call: EditFile) -> ToolResult:
    old, new = _to_lf(call.old_text.encode()), _to_lf(call.new_text.encode())
    if old == new:
        raise ToolError("old_text and new_text are the same, so nothing would change.")
    with tree.locate(call.path) as location:
        with location.open() as file:
            content = file.read(MAX_EDITED_BYTES + 1)
        if len(content) > MAX_EDITED_BYTES:
            raise ToolError(_TOO_LARGE)
        if is_binary(content):
            raise ToolError("That is a binary file, or text that is not UTF-8.")
        # A model never sees a CR, so its text is matched against the file without them.
        plain = _to_lf(content)
        starts = _occurrences(plain, old, replace_all=call.replace_all)
        if len(content) + len(starts) * (len(new) - len(old)) > MAX_EDITED_BYTES:
            raise ToolError(_TOO_LARGE)
        edited = _splice(content, plain, starts, len(old), new)
        location.replace(edited)
    path = printable(location.path)
    first = plain.count(b"\n", 0, starts[0])
    done = f"Edited {path}." if len(starts) == 1 else f"Replaced {len(starts):,} occurrences in {path}. The first:"
    text = "\n".join([done, *_excerpt(edited, first, first + new.count(b"\n"))])
    return ToolResult(text, trace=trace("edit", path, changed=[location.path]))


def write_file(tree: Tree, call: WriteFile) -> ToolResult:
    content = call.content.encode()
    if len(content) > MAX_EDITED_BYTES:
        raise ToolError(_TOO_LARGE)
    if call.path.endswith("/"):
        raise ToolError("path must name a file. Its folders are created as needed.")
    verb = "Created"
    with tree.locate(call.path, create_folders=True) as location:
        with suppress(FileNotFoundError), location.open() as file:
            content = _match_format(file.read(MAX_EDITED_BYTES), content)
            verb = "Replaced"
        location.replace(content)
    path = printable(location.path)
    return ToolResult(f"{verb} {path} ({len(content):,} bytes).", trace=trace("write", path, changed=[location.path]))


def _to_lf(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n")


def _mostly_crlf(content: bytes) -> bool:
    return content.count(b"\r\n") * 2 > content.count(b"\n")


def _match_format(old: bytes, new: bytes) -> bytes:
    """Gives new content the old content's byte order mark and line endings."""
    if old.startswith(codecs.BOM_UTF8):
        new = codecs.BOM_UTF8 + new.removeprefix(codecs.BOM_UTF8)
    return _to_lf(new).replace(b"\n", b"\r\n") if _mostly_crlf(old) else new


def _occurrences(plain: bytes, old: bytes, *, replace_all: bool) -> list[int]:
    if (first := plain.find(old)) < 0:
        if b"".join(old.split()) in plain.translate(None, b" \t\r\n"):
            raise ToolError("old_text matches only with other whitespace. View the file, and copy its tabs and spaces.")
        raise ToolError("old_text is not in the file. View the file again, and copy the text without line numbers.")
    if not replace_all and (second := plain.find(old, first + 1)) >= 0:
        lines = " and ".join(str(plain.count(b"\n", 0, start) + 1) for start in (first, second))
        raise ToolError(
            f"old_text occurs more than once, first at lines {lines}. Add lines around it, or set replace_all."
        )
    if plain.count(old) > _MAX_REPLACEMENTS:
        raise ToolError(f"old_text occurs more than {_MAX_REPLACEMENTS:,} times.")
    starts = [first]
    while (start := plain.find(old, starts[-1] + len(old))) >= 0:
        starts.append(start)
    return starts


def _splice(content: bytes, plain: bytes, starts: list[int], length: int, new: bytes) -> bytes:
    """Replaces matches in `content`, keeping other line endings. Offsets refer to `plain`, its LF-only form."""
    if _mostly_crlf(content):
        new = new.replace(b"\n", b"\r\n")
    pieces = []
    position = plain_position = 0
    for start in starts:
        begin = _advance(content, position, start - plain_position)
        pieces += [content[position:begin], new]
        position, plain_position = _advance(content, begin, length), start + length
    return b"".join([*pieces, content[position:]])


def _advance(content: bytes, position: int, count: int) -> int:
    """Returns the offset that is `count` bytes after `position`, counting each CRLF as one byte."""
    while count:
        end = position + count
        count = content.count(b"\r\n", position, end + 1)
        position = end
    return position


def _excerpt(content: bytes, first: int, last: int) -> list[str]:
    start = max(0, first - _CONTEXT_LINES)
    end = min(last + _CONTEXT_LINES + 1, start + _MAX_SHOWN_LINES)
    lines = content.removeprefix(codecs.BOM_UTF8).removesuffix(b"\n").split(b"\n", end)[start:end]
    return [numbered_line(number, line, _MAX_LINE_CHARACTERS) for number, line in enumerate(lines, start + 1)]

"""Finds the lines of a text that match a model's regular expression, in bounded time."""

import codecs
from collections.abc import Callable, Iterator
from typing import NamedTuple

from wakeline_chassis.source_files.display import display_line, printable
from wakeline_chassis.source_files.patterns import InvalidPattern, compile_re2

_MAX_LINE_CHARACTERS = 400
# An RE2 match cannot be interrupted, and takes time proportional to program size times text size. Limit both.
_MAX_PROGRAM_SIZE = 5000
_MAX_MEMORY_BYTES = 8 * 2**20
_BLOCK_BYTES = 2**15
# A line that is longer than a block is searched in pieces that share this much.
_OVERLAP_BYTES = 2**10


class Match(NamedTuple):
    """A matching line and its neighbours, truncated for display."""

    line: int
    text: str
    before: list[str]
    after: list[str]


class LineSearch:
    """A search for one pattern. It finds nothing more once `is_out_of_time` returns true."""

    def __init__(
        self,
        pattern: str,
        is_out_of_time: Callable[[], bool],
        *,
        literal: bool = False,
        ignore_case: bool = False,
        max_program_size: int = _MAX_PROGRAM_SIZE,
    ) -> None:
        source = pattern if literal else f"(?m){pattern}"
        try:
            self._pattern = compile_re2(
                source, literal=literal, ignore_case=ignore_case, one_line=True, max_bytes=_MAX_MEMORY_BYTES
            )
        except InvalidPattern as error:
            cause = printable(str(error).replace("(?m)", ""))
            raise InvalidPattern(f"is not valid: {cause}. RE2 has no lookaround or backreferences") from None
        if self._pattern.programsize > max_program_size:
            raise InvalidPattern("is too complex. Use smaller counts of repetition")
        self.is_out_of_time = is_out_of_time

    def occurs_in(self, content: bytes) -> bool:
        return next(self._offsets(_normalized(content)), None) is not None

    def matches(self, content: bytes, context_lines: int = 0) -> Iterator[Match]:
        content = _normalized(content)
        number, counted = 1, 0
        for offset in self._offsets(content):
            number += content.count(b"\n", counted, offset)
            counted = offset
            yield _match(content, number, offset, context_lines)

    def _offsets(self, content: bytes) -> Iterator[int]:
        """Yields the offset of the first match in each line that has one."""
        start = 0
        while start < len(content) and not self.is_out_of_time():
            end = content.rfind(b"\n", start, start + _BLOCK_BYTES)
            end = end if end >= 0 else _line_end(content, start)
            if (found := self._first_offset(content, start, end)) is not None:
                yield found
                end = _line_end(content, found)
            start = end + 1

    def _first_offset(self, content: bytes, start: int, end: int) -> int | None:
        while not (found := self._pattern.search(content, start, min(start + _BLOCK_BYTES, end))):
            if start + _BLOCK_BYTES >= end or self.is_out_of_time():
                return None
            start += _BLOCK_BYTES - _OVERLAP_BYTES
        return int(found.start())


def _normalized(content: bytes) -> bytes:
    content = content.removeprefix(codecs.BOM_UTF8)
    # Looking for one byte is many times faster than looking for two.
    return content.replace(b"\r\n", b"\n") if b"\r" in content else content


def _match(content: bytes, number: int, offset: int, context_lines: int) -> Match:
    start, end = content.rfind(b"\n", 0, offset) + 1, _line_end(content, offset)
    skipped = max(0, offset - start - _MAX_LINE_CHARACTERS // 4) if end - start > _MAX_LINE_CHARACTERS else 0
    text = "[…]" * bool(skipped) + display_line(content[start + skipped : end], _MAX_LINE_CHARACTERS)
    match = Match(number, text, [], [])
    for _ in range(context_lines):
        if start:
            start, before = content.rfind(b"\n", 0, start - 1) + 1, start - 1
            match.before.insert(0, display_line(content[start:before], _MAX_LINE_CHARACTERS))
        if end + 1 < len(content):
            after, end = end + 1, _line_end(content, end + 1)
            match.after.append(display_line(content[after:end], _MAX_LINE_CHARACTERS))
    return match


def _line_end(content: bytes, start: int) -> int:
    end = content.find(b"\n", start)
    return end if end >= 0 else len(content)

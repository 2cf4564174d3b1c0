"""Reads the JSON values of a file, each with its line, whether it is JSON Lines or one array."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

from wakeline_cli.errors import CliError, ExitCode

_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_WIDE = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_NOT_JSON = {"`": "Markdown fence", "/": "comment", "#": "comment", "]": "comma before the end of a list"}


class BadLine(CliError):
    def __init__(self, line: int, fault: str) -> None:
        super().__init__(f"Line {line:,}: {fault.rstrip('.')}. Nothing was stored.", ExitCode.BAD_INPUT)


def values(content: bytes) -> Iterator[tuple[int, Any]]:
    scanner = _Scanner(_decoded(content))
    while scanner.next_character():
        if not scanner.take("["):
            yield scanner.value()
            continue
        more = not scanner.take("]")
        while more:
            yield scanner.value()
            if not (more := scanner.take(",")) and not scanner.take("]"):
                raise BadLine(scanner.line, "expected a comma or the end of the list")


def _decoded(content: bytes) -> str:
    encoding = next((name for mark, name in _WIDE.items() if content.startswith(mark)), "utf-8")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        raise BadLine(line, f"the file is not valid {encoding.upper()}. Save it as UTF-8") from None
    # JSON allows no bare line end within a string, so this changes no value.
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("an object has the same key twice")
    return fields


class _Scanner:
    _decoder = json.JSONDecoder(object_pairs_hook=_without_repeated_keys)

    def __init__(self, text: str) -> None:
        self._text = text
        self._offset = 0
        self.line = 1

    def next_character(self) -> str:
        space = _SPACE.match(self._text, self._offset)
        self._move_to(space.end() if space else self._offset)
        return self._text[self._offset : self._offset + 1]

    def take(self, character: str) -> bool:
        if is_next := self.next_character() == character:
            self._offset += 1
        return is_next

    def value(self) -> tuple[int, Any]:
        first, line = self.next_character(), self.line
        if first in _NOT_JSON:
            raise BadLine(line, f"JSON allows no {_NOT_JSON[first]}")
        try:
            value, end = self._decoder.raw_decode(self._text, self._offset)
        except json.JSONDecodeError as error:
            where = f"column {error.colno}" if error.lineno == line else f"line {error.lineno}"
            raise BadLine(line, f"what begins here is not JSON ({error.msg.removesuffix(' at')} at {where})") from None
        except RecursionError:
            raise BadLine(line, "the JSON is nested too deeply") from None
        except ValueError as error:
            raise BadLine(line, str(error)) from None
        self._move_to(end)
        return line, value

    def _move_to(self, offset: int) -> None:
        self.line += self._text.count("\n", self._offset, offset)
        self._offset = offset

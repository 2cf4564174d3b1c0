"""Reads a file that is either one JSON document or JSON Lines."""

import json
from collections.abc import Iterator
from typing import Any

from wakeline_cli.errors import CliError, ExitCode

_QUOTED_CHARACTERS = 20


class BadLine(CliError):
    def __init__(self, line: int, fault: str) -> None:
        super().__init__(f"Line {line:,}: {fault.rstrip('.')}. Nothing was stored.", ExitCode.BAD_INPUT)
        self.line, self.fault = line, fault


def values(text: str) -> Iterator[tuple[int, Any]]:
    """Yields each top-level JSON value with the number of the line on which it begins."""
    # Files that were joined with `cat` have a byte order mark on a later line.
    lines = [(number, line.lstrip("\ufeff")) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        return
    first, first_line = lines[0]
    try:
        _parse(first_line, first)
    except BadLine:
        # The first line is no value by itself, so the file can only be a document of several lines.
        yield first, _parse(text[text.index(first_line) :], first)
    else:
        yield from ((number, _parse(line, number)) for number, line in lines)


def _parse(text: str, first_line: int) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeated_keys)
    except json.JSONDecodeError as error:
        found = text[error.pos : error.pos + _QUOTED_CHARACTERS].partition("\n")[0]
        fault = f"this is not JSON. {error.msg.removesuffix(' at')} at column {error.colno}, which has {found!r}"
        if error.msg == "Extra data":
            fault += ". A file holds one JSON document, or one to a line, as `jq -c` writes them"
        raise BadLine(first_line + error.lineno - 1, fault) from None
    except RecursionError:
        raise BadLine(first_line, "the JSON is nested too deeply") from None
    except ValueError as error:
        raise BadLine(first_line, str(error)) from None


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("an object has the same key twice")
    return fields

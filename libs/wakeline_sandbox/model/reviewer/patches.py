"""Reads a patch."""

import re

_HUNK_HEADER = re.compile(r"@@ -\S+ \+(\d+)")


def added_lines(patch: str) -> dict[int, str]:
    """Returns the text of each added line by its number. As in git, only a line feed ends a line."""
    added: dict[int, str] = {}
    number = 0
    for row in patch.split("\n"):
        if header := _HUNK_HEADER.match(row):
            number = int(header[1])
        elif row.startswith("+"):
            added[number] = row[1:]
            number += 1
        elif row.startswith(" "):
            number += 1
    return added


def bare(line: str) -> str:
    """A line without its byte order mark and carriage return."""
    return line.removeprefix("\ufeff").removesuffix("\r")

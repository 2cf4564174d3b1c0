"""Extracts the added lines from a unified diff."""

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


def strip_line(line: str) -> str:
    """Removes a leading byte order mark and a trailing carriage return from a line."""
    return line.removeprefix("\ufeff").removesuffix("\r")

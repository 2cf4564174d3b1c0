"""Shows a file's lines and paths to a model, and tells text from binary data."""

import os

MAX_LINE_CHARACTERS = 2000
# Git checks this many bytes to decide whether a file is binary.
SNIFFED_BYTES = 8000


def is_binary(content: bytes) -> bool:
    return b"\0" in content[:SNIFFED_BYTES]


def printable(path: str) -> str:
    """Escapes unprintable characters in a path, so that a newline in a file name cannot fake another result."""
    text = os.fsencode(path).decode(errors="replace")
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def display_line(line: bytes, max_characters: int) -> str:
    text = line[: 4 * max_characters + 4].decode(errors="replace").removesuffix("\n").removesuffix("\r")
    return text if len(text) <= max_characters else f"{text[:max_characters]}[… the line goes on]"


def numbered_line(number: int, line: bytes, max_characters: int = MAX_LINE_CHARACTERS) -> str:
    return f"{number}\t{display_line(line, max_characters)}"

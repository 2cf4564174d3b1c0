"""Replaces the control characters that a terminal or a spreadsheet would interpret instead of showing."""

import re

# Control characters, surrogates, Unicode line separators, and bidirectional marks, which reorder displayed text.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Replaces control characters with U+FFFD, except for tabs and line feeds."""
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)

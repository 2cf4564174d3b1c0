"""Shortens prose for a model or a person, who must be able to tell that some of it is missing."""

import re

from wakeline._ids_and_utf8 import cut

_MARKER = " […]"
# A longer run of characters is no word, and is cut anywhere.
_LAST_WORD = re.compile(r"\s\S{0,40}\Z")


def shorten(text: str, max_bytes: int) -> str:
    """Returns the text if it fits, and otherwise its first words followed by a marker."""
    if cut(text, max_bytes) == text:
        return text
    start = cut(text, max(max_bytes - len(_MARKER.encode()), 0))
    return _LAST_WORD.sub("", start).rstrip() + _MARKER

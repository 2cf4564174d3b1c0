"""The text of a repository's file, with the encoding that it was stored in."""

from typing import NamedTuple


class SourceText(NamedTuple):
    text: str
    # Empty for UTF-8. GitHub commits a suggestion as UTF-8, which would corrupt a file in any other encoding.
    encoding: str = ""

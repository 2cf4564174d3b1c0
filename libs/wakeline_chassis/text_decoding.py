"""Decodes a user's text file, detecting UTF-8, UTF-16 or Windows-1252."""

import logging
import re

from bs4.dammit import UnicodeDammit

# A byte order mark wins. Without one, these are tried in order. Latin-1 accepts any bytes, which stops the library from
# falling back to statistical detection: that reads short Western texts as Hebrew or Chinese.
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
# Windows-1252 also decodes most other data. Real Western text has no control bytes, no long run of accented letters,
# and none of the sequences by which damaged UTF-8 is known.
_NOT_WINDOWS_1252 = re.compile(
    rb"""
      [\x01-\x08\x0e-\x19]
    | [\xc0-\xff][\x80-\xff]{7}
    | \xef\xbb\xbf                                 # UTF-8: the byte order mark
    | \xc3[\x80-\xbf] | [a-z][\xc4\xc5][\x80-\xbf]  # UTF-8: accented letters
    | \xc2[\xa0-\xbf] | \xe2[\x80-\xbf]{2}          # UTF-8: punctuation and symbols
    | \xe2\x80 | \xf0\x9f                          # UTF-8: the start of a dash, a quote or an emoji
    """,
    re.VERBOSE,
)

# The library logs a warning for an empty file.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


class NotText(ValueError):
    """The file is binary or in an unsupported encoding. The message is written to follow the file's name."""

    def __init__(self) -> None:
        super().__init__("is not text in UTF-8, Windows-1252, or UTF-16 with a byte order mark")


def decode_text(data: bytes, *, keep_line_ends: bool = False) -> str:
    """Returns the file's text, by default with LF line ends. Raises `NotText` for binary data or another encoding."""
    decoded = UnicodeDammit(data, user_encodings=_ENCODINGS)
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding
    if "\0" in text or encoding == "latin-1" or (encoding == "windows-1252" and _NOT_WINDOWS_1252.search(data)):
        raise NotText
    return text if keep_line_ends else text.replace("\r\n", "\n").replace("\r", "\n")

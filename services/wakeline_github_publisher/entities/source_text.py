"""The text of a repository's file, and the decoding of its bytes."""

import codecs
import re
from contextlib import suppress
from typing import NamedTuple

import chardetng_py

from wakeline_chassis.source_files.display import is_binary

UNKNOWN_ENCODING = "unknown"

# UTF-32 comes first, because its little-endian mark begins with that of UTF-16.
_BYTE_ORDER_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
# How Python, Ruby, Emacs, Vim, XML, HTML and CSS declare a file's encoding.
_DECLARATION = re.compile(rb"""(?:coding[:=]|<meta[^>]{0,80}charset=|@charset)\s*["']?([-\w]{2,30})""")
# As on the web, each of these names stands for the superset that files are really written in. A declaration can name
# no other encoding than those here, since Python has codecs such as `utf-7` that would change ASCII code.
_CODECS = {
    **dict.fromkeys(("gb2312", "gbk", "gb18030"), "gb18030"),
    **dict.fromkeys(("shift_jis", "cp932"), "cp932"),
    **dict.fromkeys(("euc_kr", "cp949"), "cp949"),
    **dict.fromkeys(("big5", "cp950"), "cp950"),
    **{name: name for name in ("euc_jp", "big5hkscs", "koi8-r", "koi8-u", "cp866", "cp874")},
    **{f"cp{page}": f"cp{page}" for page in range(1250, 1259)},
    **{f"iso8859-{part}": f"iso8859-{part}" for part in range(2, 17)},
    "iso8859-1": "cp1252",
}
_NOT_ASCII = re.compile(rb"[\x80-\xff]")
_SAMPLE_BYTES = 2**14


class SourceText(NamedTuple):
    text: str
    # Empty for UTF-8. GitHub commits a suggestion as UTF-8, which would corrupt a file in any other encoding.
    encoding: str = ""


def decode_source(data: bytes) -> SourceText | None:
    """Returns a file's text, or None if it is binary. Bytes of an unknown encoding read as U+FFFD."""
    for encoding, marks in _BYTE_ORDER_MARKS.items():
        with suppress(UnicodeDecodeError):
            if data.startswith(marks):
                return SourceText(data.decode(encoding), encoding)
    if is_binary(data):
        return None
    with suppress(UnicodeDecodeError):
        return SourceText(data.decode())
    lossy = data.decode(errors="replace")
    # Text in another encoding is rarely valid UTF-8 for long, so a file that mostly is has only been damaged.
    if len(lossy) - len(lossy.encode("ascii", "ignore")) < 3 * lossy.count("\ufffd"):
        for name in (_declared(data), _detected(data)):
            with suppress(LookupError, UnicodeDecodeError):
                encoding = _CODECS[codecs.lookup(name.replace("windows-", "cp")).name]
                return SourceText(data.decode(encoding), encoding)
    return SourceText(lossy, UNKNOWN_ENCODING)


def split_lines(text: str) -> list[str]:
    """Returns a text's lines as git counts them, without their endings."""
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _declared(data: bytes) -> str:
    found = _DECLARATION.search(data, 0, 512)
    return found[1].decode() if found else ""


def _detected(data: bytes) -> str:
    found = _NOT_ASCII.search(data)
    start = data.rfind(b"\n", 0, found.start() if found else 0) + 1
    # The sample ends with a line, because half a character would rule out the right encoding.
    end = data.find(b"\n", start + _SAMPLE_BYTES)
    return str(chardetng_py.detect(data[start : end if end >= 0 else None]))

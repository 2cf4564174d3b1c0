"""Shortens texts to share a byte budget, without splitting a visible character."""

import unicodedata
from collections.abc import Sequence

_JOINER = "\N{ZERO WIDTH JOINER}"
_FLAG_HALVES = "".join(map(chr, range(0x1F1E6, 0x1F200)))
# No real grapheme is longer. Beyond this, as in a long run of combining marks, the cut is between code points.
_MAX_CHARACTER_BYTES = 128


def is_between_code_points(data: bytes, offset: int) -> bool:
    return offset >= len(data) or data[offset] & 0xC0 != 0x80


def boundary(data: bytes, limit: int) -> int:
    """Returns the last offset up to `limit` that splits no code point, accented letter or emoji sequence."""
    if limit >= len(data):
        return len(data)
    while not is_between_code_points(data, limit):
        limit -= 1
    before = data[max(0, limit - _MAX_CHARACTER_BYTES) : limit].decode(errors="ignore")
    after, end = data[limit : limit + 4].decode(errors="ignore")[:1], limit
    if after and after in _FLAG_HALVES and _splits_a_flag(data, limit):
        return limit - len(after.encode())
    while before and after:
        if not _belong_together(before[-1], after):
            return end
        before, after = before[:-1], before[-1]
        end -= len(after.encode())
    return limit


def shorten(text: str, *, characters: int) -> str:
    """Truncates text to at most this many code points, without splitting a character."""
    if (start := text[: characters + 1]).isascii():
        return start[:characters]
    data = start.encode()
    return data[: boundary(data, len(text[:characters].encode()))].decode()


def _belong_together(before: str, after: str) -> bool:
    is_skin_tone_or_tag = "\U0001f3fb" <= after <= "\U0001f3ff" or "\U000e0020" <= after <= "\U000e007f"
    return _JOINER in (before, after) or is_skin_tone_or_tag or unicodedata.category(after).startswith("M")


def _splits_a_flag(data: bytes, offset: int) -> bool:
    """Returns whether `offset` splits a flag emoji, which is a pair of regional indicators, by counting them."""
    before = data[:offset].decode()
    return (len(before) - len(before.rstrip(_FLAG_HALVES))) % 2 == 1


def fair_share(sizes: Sequence[int], budget: int) -> int:
    """Returns the length to truncate texts of these sizes to, so that together they fit. Shorter texts stay whole."""
    for index, size in enumerate(sorted(sizes)):
        share = budget // (len(sizes) - index)
        if size > share:
            return share
        budget -= size
    return max(sizes, default=0)

"""Where UTF-8 text may be cut."""

import unicodedata
from collections.abc import Sequence

_JOINER = "\N{ZERO WIDTH JOINER}"
_FLAG_HALVES = "".join(map(chr, range(0x1F1E6, 0x1F200)))
# No real character is longer. Past this, as in a wall of combining marks, a cut falls between two code points.
_MAX_CHARACTER_BYTES = 128


def is_between_code_points(data: bytes, offset: int) -> bool:
    return offset >= len(data) or data[offset] & 0xC0 != 0x80


def boundary(data: bytes, limit: int) -> int:
    """The last offset up to `limit` that splits no code point, no accented letter and no emoji sequence."""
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
    """To at most so many code points."""
    data = text[: characters + 1].encode()
    return data[: boundary(data, len(text[:characters].encode()))].decode()


def _belong_together(before: str, after: str) -> bool:
    is_skin_tone_or_tag = "\U0001f3fb" <= after <= "\U0001f3ff" or "\U000e0020" <= after <= "\U000e007f"
    return _JOINER in (before, after) or is_skin_tone_or_tag or unicodedata.category(after).startswith("M")


def _splits_a_flag(data: bytes, offset: int) -> bool:
    """A flag is two halves that look alike, so only counting them from the first tells where one ends."""
    before = data[:offset].decode()
    return (len(before) - len(before.rstrip(_FLAG_HALVES))) % 2 == 1


def longest_share(sizes: Sequence[int], room: int) -> int:
    """The length to cut texts of these sizes to, so that together they fit. Short ones stay whole."""
    for index, size in enumerate(sorted(sizes)):
        share = room // (len(sizes) - index)
        if size > share:
            return share
        room -= size
    return max(sizes, default=0)

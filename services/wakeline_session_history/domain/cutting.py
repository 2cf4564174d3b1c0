"""Where UTF-8 text may be cut."""

import unicodedata

_JOINER = "\N{ZERO WIDTH JOINER}"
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
    while before and after:
        if not _belong_together(before, after):
            return end
        before, after = before[:-1], before[-1]
        end -= len(after.encode())
    return limit


def shorten(text: str, *, characters: int) -> str:
    """To at most so many code points."""
    data = text[: characters + 1].encode()
    return data[: boundary(data, len(text[:characters].encode()))].decode()


def _belong_together(before: str, after: str) -> bool:
    if _is_flag_half(after):
        halves = next((count for count, each in enumerate(reversed(before)) if not _is_flag_half(each)), len(before))
        return halves % 2 == 1
    is_skin_tone_or_tag = "\U0001f3fb" <= after <= "\U0001f3ff" or "\U000e0020" <= after <= "\U000e007f"
    return _JOINER in (before[-1], after) or is_skin_tone_or_tag or unicodedata.category(after).startswith("M")


def _is_flag_half(character: str) -> bool:
    return "\U0001f1e6" <= character <= "\U0001f1ff"

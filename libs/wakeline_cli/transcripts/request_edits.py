"""Writes each model request as an edit of the one before, since each repeats the whole conversation up to it."""

import bisect
import re
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True, slots=True)
class RequestEdit:
    digest: str
    """The SHA-256 of the request that was sent."""
    keep_start: int
    keep_end: int
    """How many characters are kept from each end of the previous request."""
    text: str
    """What goes between them."""

    @classmethod
    def between(cls, previous: str, request: str, digest: str) -> Self:
        start = _common_prefix_length(previous, request)
        end = _common_prefix_length(previous[start:][::-1], request[start:][::-1])
        return cls(digest, start, end, request[start : len(request) - end])

    @classmethod
    def parse(cls, fields: Any, previous_length: int) -> Self:
        match fields:
            case {"digest": str(digest), "keep_start": int(start), "keep_end": int(end), "text": str(text)} if (
                re.fullmatch(r"[0-9a-f]{64}", digest) and 0 <= start <= start + end <= previous_length
            ):
                text.encode()  # Refuses a lone surrogate.
                return cls(digest, start, end, text)
        raise ValueError("expected an edit of the previous request")

    @property
    def length(self) -> int:
        return self.keep_start + len(self.text) + self.keep_end

    def applied_to(self, previous: str) -> str:
        return previous[: self.keep_start] + self.text + previous[len(previous) - self.keep_end :]


def _common_prefix_length(one: str, other: str) -> int:
    lengths = range(1, min(len(one), len(other)) + 1)
    return bisect.bisect_left(lengths, True, key=lambda length: not one.startswith(other[:length]))

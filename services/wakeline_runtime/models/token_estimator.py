"""Estimates how many tokens a model request uses from its size in bytes, because no tokenizer fits every provider."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

# The initial estimate. Prose averages about four bytes per token, and code about three.
_BYTES_PER_TOKEN = 3
# An image costs about as much as this much text, whatever its size on the wire.
_MEDIA_AS_TEXT_BYTES = 5000
# Matches only media fields: base64 inside a message has escaped quotes, and is counted in full as text. The pattern
# starts with a literal, which is much faster to search for than an alternation.
_INLINE_MEDIA = re.compile(
    rb'"data(?:(?:(?<=url":"data)|(?<=file_data":"data)):[^";]{0,128};base64,|":")[A-Za-z0-9+/=]{%d,}'
    % _MEDIA_AS_TEXT_BYTES
)
_MAX_FILL = 0.85


class Size(NamedTuple):
    text_bytes: int
    # The bytes of inline media that are sent but do not count toward the context.
    media_bytes: int

    @classmethod
    def of(cls, json: bytes) -> Self:
        media = sum(found.end() - found.start() - _MEDIA_AS_TEXT_BYTES for found in _INLINE_MEDIA.finditer(json))
        return cls(len(json) - media, media)


@dataclass(slots=True)
class TokenEstimator:
    """Estimates token counts from byte sizes, calibrated by the usage that each model response reports."""

    # The number of context tokens available to a request.
    input_tokens: int
    _bytes_per_token: float = _BYTES_PER_TOKEN
    _scale: float = 1

    @property
    def max_request_bytes(self) -> int:
        """The most bytes of text that a request may have, leaving a margin for estimation error."""
        return int(self.input_tokens * self._bytes_per_token * self._scale * _MAX_FILL)

    @property
    def result_bytes(self) -> int:
        """The size limit of one tool result. It is constant, so truncation is repeatable and prompt caching works."""
        return min(self.input_tokens * _BYTES_PER_TOKEN // 3, 2**20)

    def tokens(self, text_bytes: int) -> int:
        return round(text_bytes / self._bytes_per_token)

    def calibrate(self, size: Size, input_tokens: int) -> None:
        self._bytes_per_token = min(max(size.text_bytes / max(input_tokens, 1), 1), 4)

    def record_overflow(self, size: Size) -> None:
        """Lowers the request size limit after the provider rejected a request of this size as too large."""
        self._scale *= min(1, size.text_bytes / self.max_request_bytes) * 2 / 3

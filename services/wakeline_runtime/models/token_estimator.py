"""How much of a model's context a request takes. No tokenizer fits every provider, so this counts bytes."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

# Prose has about four, and code about three.
_BYTES_PER_TOKEN = 3
# An image costs about as much as this much text, whatever its size on the wire.
_MEDIA_AS_TEXT_BYTES = 5000
# Within a text, quotes are escaped. Base64 that a file or a message holds is text, and dear.
# It begins with a literal, which is searched for many times faster than a choice.
_INLINE_MEDIA = re.compile(
    rb'"data(?:(?:(?<=url":"data)|(?<=file_data":"data)):[^";]{0,128};base64,|":")[A-Za-z0-9+/=]{%d,}'
    % _MEDIA_AS_TEXT_BYTES
)
_FULL = 0.85


class Size(NamedTuple):
    text_bytes: int
    # What inline media add on the wire, and not to the context.
    media_bytes: int

    @classmethod
    def of(cls, json: bytes) -> Self:
        media = sum(found.end() - found.start() - _MEDIA_AS_TEXT_BYTES for found in _INLINE_MEDIA.finditer(json))
        return cls(len(json) - media, media)


@dataclass(slots=True)
class TokenEstimator:
    """It learns from each answer how many bytes of this conversation make a token."""

    # How much of the model's context a request may take.
    input_tokens: int
    _bytes_per_token: float = _BYTES_PER_TOKEN
    _trust: float = 1

    @property
    def max_request_bytes(self) -> int:
        """For a request's text, with a margin for the error of the estimate."""
        return int(self.input_tokens * self._bytes_per_token * self._trust * _FULL)

    @property
    def result_bytes(self) -> int:
        """For one tool result. It never changes, so a result is cut the same way in each request, and stays cached."""
        return min(self.input_tokens * _BYTES_PER_TOKEN // 3, 2**20)

    def tokens(self, text_bytes: int) -> int:
        return round(text_bytes / self._bytes_per_token)

    def calibrate(self, size: Size, input_tokens: int) -> None:
        self._bytes_per_token = min(max(size.text_bytes / max(input_tokens, 1), 1), 4)

    def record_overflow(self, size: Size) -> None:
        """The provider refused a request of this size, whatever the configuration says of its context."""
        self._trust *= min(1, size.text_bytes / self.max_request_bytes) * 2 / 3

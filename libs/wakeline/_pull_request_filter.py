"""Parses what a person types or pastes to filter a list by pull request."""

import re
from dataclasses import dataclass
from typing import Self

_NUMBER = r"(?P<number>[0-9]{1,9})"
_SHORT = re.compile(rf"(?P<repository>(?:[\w.-]+/)?[\w.-]*)(?: ?#{_NUMBER})?", re.ASCII)
_URL = re.compile(
    r"(?:https?://[^/]+|[\w-]+(?:\.[\w-]+)+(?::[0-9]+)?)/(?P<repository>[\w.-]+/[\w.-]+?)(?:\.git)?"
    rf"(?:/(?:pulls?|issues)/{_NUMBER}(?:\.diff|\.patch)?)?(?:[/?#].*)?",
    re.ASCII | re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class PullRequestFilter:
    # `owner/name` or `name`, in lower case. Empty for every repository.
    repository: str
    # Zero for every pull request.
    number: int

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Parses a URL, `owner/name#7`, `name#7`, `#7`, or a repository alone. Returns None for any other text."""
        found = _SHORT.fullmatch(text.strip()) or _URL.fullmatch(text.strip())
        if not (found and found[0]) or (found["number"] and not int(found["number"])):
            return None
        return cls(found["repository"].lower(), int(found["number"] or 0))

    def covers(self, repository: str) -> bool:
        return self.repository in ("", repository.lower(), repository.lower().partition("/")[2])

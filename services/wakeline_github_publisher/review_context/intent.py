"""Picks what says why a change was made: its commit messages, and the issues that it closes."""

import re
from collections.abc import Iterable

from wakeline.publisher.v1.pull_request_pb2 import PullRequest
from wakeline_chassis.shortening import shorten

MAX_ISSUES = 2
MAX_ISSUE_BYTES = 2000
MAX_MESSAGES_BYTES = 3000

_MAX_MESSAGE_BYTES = 1000
_TRAILER = re.compile(r"^(?:[\w-]+-by|Change-Id): .*\n?", re.MULTILINE | re.IGNORECASE)
_MERGE = re.compile(r"Merge (?:branch|remote-tracking branch|pull request) ")
_HTML_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
# GitHub's closing keywords, followed by `#7`, `owner/name#7` or the issue's address.
_CLOSES = re.compile(
    r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +"
    r"(?:https?://[^/\s]+/([\w.-]+/[\w.-]+)/issues/|([\w.-]+/[\w.-]+)?#)([1-9]\d{0,8})\b",
    re.IGNORECASE | re.ASCII,
)


def commit_messages(messages: Iterable[str]) -> list[str]:
    """Returns the messages that fit, without merges and trailers. If space is short, only their subjects are kept."""
    kept = [shorten(_TRAILER.sub("", text).strip(), _MAX_MESSAGE_BYTES) for text in messages if not _MERGE.match(text)]
    if sum(len(text.encode()) for text in kept) > MAX_MESSAGES_BYTES:
        kept = [text.partition("\n")[0] for text in kept]
    distinct, left = [text for text in dict.fromkeys(kept) if text], MAX_MESSAGES_BYTES
    fitting = [text for text in distinct if (left := left - len(text.encode())) >= 0]
    return fitting if fitting == distinct else [*fitting, f"[And {len(distinct) - len(fitting)} more.]"]


def closed_issues(pull: PullRequest, messages: Iterable[str]) -> list[int]:
    """Returns the numbers of the issues that a pull request closes. Those of other repositories are never read."""
    texts = (without_comments(pull.body), pull.title, *messages)
    numbers = (
        int(found[3])
        for text in texts
        for found in _CLOSES.finditer(text)
        if (found[1] or found[2] or pull.repository).casefold() == pull.repository.casefold()
    )
    return [number for number in dict.fromkeys(numbers) if number != pull.number][:MAX_ISSUES]


def without_comments(markdown: str) -> str:
    """Removes HTML comments, in which templates give their instructions and examples."""
    return _HTML_COMMENT.sub("", markdown).strip()

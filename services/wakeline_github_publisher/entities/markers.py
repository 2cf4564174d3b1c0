"""The texts by which the publisher recognizes its own comments on GitHub."""

import re

# The reply that closes a finding's thread.
FIXED = "The latest complete review no longer finds this."

_MARKER = re.compile(r"<!-- (wakeline:[\w:]{1,100}) -->\Z")


def with_marker(body: str, marker: str) -> str:
    return f"{body}\n\n<!-- {marker} -->"


def marker_of(body: str | None) -> str:
    """Returns the hidden marker at the very end of a comment. A marker that is only quoted is never last."""
    found = _MARKER.search((body or "").rstrip()[-200:])
    return found[1] if found else ""

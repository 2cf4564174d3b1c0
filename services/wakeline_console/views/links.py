"""Builds and checks URLs, so that an id or a user's text cannot redirect a link."""

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote, urlencode

# Browsers resolve the segments `.` and `..` however they are encoded, so those get this prefix, which quoting escapes.
_DOTS = "="
_LOCAL = re.compile(r"/(?![/\\])[!-~]{0,4096}")
_WEB = re.compile(r"https?://[!-~]+", re.IGNORECASE)


def to(*segments: object, **query: object) -> str:
    quoted = (quote(str(segment), safe="") for segment in segments)
    return with_query("".join(f"/{_DOTS}{each}" if each in (".", "..") else f"/{each}" for each in quoted), query)


def with_query(path: str, query: Mapping[str, object]) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path


def id_in(segment: str) -> str:
    return unquote(segment.removeprefix(_DOTS))


def local(path: str) -> str:
    """Returns the path if it stays inside the console, and otherwise the home page's path."""
    return path if _LOCAL.fullmatch(path) else "/"


def outside(url: str) -> str:
    """Returns the URL if it is an http or https address, and otherwise an empty string."""
    return url if _WEB.fullmatch(url) else ""

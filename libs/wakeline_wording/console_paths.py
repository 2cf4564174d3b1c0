"""Builds the paths of the console's pages, so that no id can change where a link leads."""

from collections.abc import Mapping
from urllib.parse import quote, unquote, urlencode

# Browsers resolve the segments `.` and `..` however they are encoded, so those get this prefix, which quoting escapes.
_DOTS = "="


def to(*segments: object, **query: object) -> str:
    quoted = (quote(str(segment), safe="") for segment in segments)
    return with_query("".join(f"/{_DOTS}{each}" if each in (".", "..") else f"/{each}" for each in quoted), query)


def with_query(path: str, query: Mapping[str, object]) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{path}?{given}" if given else path


def id_in(segment: str) -> str:
    return unquote(segment.removeprefix(_DOTS))

"""Builds and checks URLs, so that an id or a user's text cannot redirect a link."""

import re

from wakeline_wording.console_paths import id_in as id_in
from wakeline_wording.console_paths import to as to
from wakeline_wording.console_paths import with_query as with_query

_LOCAL = re.compile(r"/(?![/\\])[!-~]{0,4096}")
_WEB = re.compile(r"https?://[!-~]+", re.IGNORECASE)


def local(path: str) -> str:
    """Returns the path if it stays inside the console, and otherwise the home page's path."""
    return path if _LOCAL.fullmatch(path) else "/"


def outside(url: str) -> str:
    """Returns the URL if it is an http or https address, and otherwise an empty string."""
    return url if _WEB.fullmatch(url) else ""

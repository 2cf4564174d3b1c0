"""Reads a URL from the environment."""

import os
from urllib.parse import urlsplit

from wakeline_cli.errors import CliError, ExitCode


def optional_url(variable: str, *schemes: str) -> str | None:
    url = os.environ.get(variable)
    if not url:
        return None
    try:
        if urlsplit(url).scheme in schemes and url.isprintable():
            return url
    except ValueError:
        pass
    # The value is not repeated, because it may hold a password.
    beginnings = " or ".join(f"{name}://" for name in schemes)
    raise CliError(f"{variable} must be a URL that begins with {beginnings}.", ExitCode.BAD_INPUT)

"""Reads and validates URLs from environment variables, and strips their credentials for display."""

import os
from urllib.parse import urlsplit

from wakeline_cli.errors import BadInput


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
    raise BadInput(f"{variable} must be a URL that begins with {beginnings}.")


def required_url(variable: str, form: str, *schemes: str) -> str:
    """Reads a required URL from a variable. The error omits the value, which may hold a password."""
    url = os.environ.get(variable, "").strip()
    try:
        parts = urlsplit(url)
        if parts.scheme in schemes and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    raise BadInput(f"Set {variable} to a URL of the form {form}. Percent-encode any password.")


def without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

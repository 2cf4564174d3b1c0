"""Parses a pull request's URL or `owner/name#number`, and derives the URL of its GitHub API."""

import re
from dataclasses import dataclass
from typing import Self

from wakeline_cli.errors import BadInput

GITHUB_API = "https://api.github.com"

_REPOSITORY = r"(?P<repository>[\w-][\w.-]*/(?!\.\.?[/#])[\w.-]+)"
_NUMBER = r"(?P<number>[1-9][0-9]{0,8})"
_SHORT = re.compile(rf"{_REPOSITORY}#{_NUMBER}", re.ASCII)
_URL = re.compile(
    rf"(?P<scheme>https?)://(?P<host>(?:[a-z0-9][a-z0-9.-]*|\[[0-9a-f:]+\])(?::[0-9]{{1,5}})?)"
    rf"/{_REPOSITORY}/(?:pull|issues)/{_NUMBER}(?:[/?#].*|\.diff|\.patch)?",
    re.ASCII | re.IGNORECASE,
)


@dataclass(frozen=True)
class PullAddress:
    repository: str
    number: int
    page: str | None = None
    api_url: str | None = None
    """`page` and `api_url` are None for an address given as `owner/name#number`."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if short := _SHORT.fullmatch(text.strip()):
            return cls(short["repository"], int(short["number"]))
        url = _URL.fullmatch(text.strip())
        if url is None:
            # The text is not repeated, because a URL may hold a password.
            raise BadInput("Expected a pull request, such as https://github.com/OWNER/NAME/pull/7.")
        scheme, host = url["scheme"].lower(), url["host"].lower()
        page = f"{scheme}://{host}/{url['repository']}/pull/{url['number']}"
        return cls(url["repository"], int(url["number"]), page, _api_url(scheme, host))

    def __str__(self) -> str:
        return f"{self.repository}#{self.number}"

    def is_served_by(self, api_url: str) -> bool:
        return self.api_url in (None, api_url.rstrip("/").lower())


def is_loopback(api_url: str) -> bool:
    return re.match(r"https?://(localhost|127(\.[0-9]+){3}|\[::1\])(:[0-9]+)?(/|$)", api_url) is not None


def _api_url(scheme: str, host: str) -> str:
    if host in ("github.com", "www.github.com"):
        return GITHUB_API
    # Enterprise Cloud with data residency has its API on a host of its own, as github.com does.
    return f"https://api.{host}" if host.endswith(".ghe.com") else f"{scheme}://{host}/api/v3"

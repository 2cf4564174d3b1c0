"""Requests under one repository, as the App's installation."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from wakeline_github_publisher.github.app import Installation
from wakeline_github_publisher.github.errors import GitHubRefused, ListTooLong, NotSent
from wakeline_github_publisher.github.transport import Answer

_PAGE_SIZE = 100
_MAX_PAGES = 100


@dataclass(frozen=True, slots=True)
class Repository:
    installation: Installation
    app_login: str
    repository_id: int
    full_name: str

    async def request(self, method: str, path: str, **options: Any) -> Answer:
        url = f"{self.installation.settings.api_url}/repos/{quote(self.full_name)}{path}"
        token = await self.installation.token(self.repository_id)
        try:
            return await self.installation.transport.request(method, url, token, **options)
        except GitHubRefused as refusal:
            if refusal.status_code != 401:
                raise
            # A token can be refused in its first seconds, or be revoked. The next attempt takes a new one.
            self.installation.forget_token(self.repository_id)
            raise NotSent("GitHub refused the installation's token.") from None

    async def items(
        self, path: str, query: Mapping[str, str | int] | None = None, *, within: str | None = None
    ) -> AsyncGenerator[Any, None]:
        """Pages by number. The Link header says whether there is more, but its URL is never called."""
        for page in range(1, _MAX_PAGES + 1):
            answer = await self.request("GET", path, query={**(query or {}), "per_page": _PAGE_SIZE, "page": page})
            for item in answer.json()[within] if within else answer.json():
                yield item
            if 'rel="next"' not in answer.headers.get("link", ""):
                return
        raise ListTooLong

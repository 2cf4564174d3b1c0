"""Sends requests to the API paths of one GitHub repository, and pages through its lists."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass, field, replace
from typing import IO, Any, Self
from urllib.parse import quote

from wakeline_github_publisher.entities.connection import PERMISSIONS, READ_PERMISSIONS
from wakeline_github_publisher.github.errors import ListTooLong
from wakeline_github_publisher.github.installation_client import Installation
from wakeline_github_publisher.github.recent_answers import RecentAnswers
from wakeline_github_publisher.github.transport import Response

PAGE_SIZE = 100
MAX_PAGES = 100


@dataclass(frozen=True, slots=True)
class Repository:
    """A client for one repository. Its token is scoped to that repository, so a wrong path cannot reach another."""

    installation: Installation
    app_login: str
    repository_id: int
    full_name: str
    recent: RecentAnswers = field(default_factory=RecentAnswers)
    permissions: Mapping[str, str] = field(default_factory=PERMISSIONS.copy)

    def read_only(self) -> Self:
        return replace(self, permissions=READ_PERMISSIONS)

    async def request(self, method: str, path: str, **options: Any) -> Response:
        return await self.installation.request(method, self._url(path), self.scope(), **options)

    async def download(self, path: str, into: IO[bytes], *, max_bytes: int, seconds: float) -> None:
        token = await self.installation.token(**self.scope())
        async with self.installation.throttled():
            await self.installation.transport.download(
                self._url(path), token, into, max_bytes=max_bytes, seconds=seconds
            )

    async def items(
        self, path: str, query: Mapping[str, str | int] | None = None, *, within: str | None = None
    ) -> AsyncGenerator[Any, None]:
        for page in range(1, MAX_PAGES + 1):
            response = await self.request("GET", path, query={**(query or {}), "per_page": PAGE_SIZE, "page": page})
            for item in response.json()[within] if within else response.json():
                yield item
            if not response.next_page:
                return
        raise ListTooLong

    async def own_items(self, path: str) -> list[Any]:
        """Lists the comments or reviews that the App itself wrote. Others are skipped, as anyone can copy a marker."""
        return [item async for item in self.items(path) if (item["user"] or {}).get("login") == self.app_login]

    def scope(self, permissions: Mapping[str, str] | None = None) -> dict[str, Any]:
        return {"repository_ids": [self.repository_id], "permissions": permissions or self.permissions}

    def _url(self, path: str) -> str:
        return f"{self.installation.settings.api_url}/repos/{quote(self.full_name)}{path}"

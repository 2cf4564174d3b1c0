"""Requests under one repository, as the App's installation."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass
from typing import IO, Any
from urllib.parse import quote

from wakeline_github_publisher.entities.connection import PERMISSIONS
from wakeline_github_publisher.github.errors import ListTooLong
from wakeline_github_publisher.github.installation import Installation
from wakeline_github_publisher.github.transport import Answer

PAGE_SIZE = 100
MAX_PAGES = 100


@dataclass(frozen=True, slots=True)
class Repository:
    """Its token is narrowed to it, so that no mistake in a path can reach another."""

    installation: Installation
    app_login: str
    repository_id: int
    full_name: str

    async def request(self, method: str, path: str, **options: Any) -> Answer:
        return await self.installation.request(method, self._url(path), self.narrowing(), **options)

    async def download(self, path: str, into: IO[bytes], *, max_bytes: int, seconds: float) -> None:
        token = await self.installation.token(**self.narrowing())
        async with self.installation.throttled():
            await self.installation.transport.download(
                self._url(path), token, into, max_bytes=max_bytes, seconds=seconds
            )

    async def items(
        self, path: str, query: Mapping[str, str | int] | None = None, *, within: str | None = None
    ) -> AsyncGenerator[Any, None]:
        for page in range(1, MAX_PAGES + 1):
            answer = await self.request("GET", path, query={**(query or {}), "per_page": PAGE_SIZE, "page": page})
            for item in answer.json()[within] if within else answer.json():
                yield item
            if not answer.next_page:
                return
        raise ListTooLong

    async def own_items(self, path: str) -> list[Any]:
        """Anyone can copy a marker, so only what the App itself wrote counts."""
        return [item async for item in self.items(path) if (item["user"] or {}).get("login") == self.app_login]

    def narrowing(self, permissions: Mapping[str, str] = PERMISSIONS) -> dict[str, Any]:
        return {"repository_ids": [self.repository_id], "permissions": permissions}

    def _url(self, path: str) -> str:
        return f"{self.installation.settings.api_url}/repos/{quote(self.full_name)}{path}"

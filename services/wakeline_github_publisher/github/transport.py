"""Sends one HTTP request to GitHub and classifies failures. It never retries: only callers know if that is safe."""

import asyncio
import io
import json
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import IO, Any

import httpx

from wakeline_github_publisher.errors import FileTooLarge
from wakeline_github_publisher.github.errors import GitHubRefused, GitHubUnavailable, NotSent, RateLimited

JSON = "application/vnd.github+json"

_MAX_RESPONSE_BYTES = 64 * 2**20
_MAX_REDIRECTS = 3
_DEFAULT_RATE_LIMIT_SECONDS = 60
_LONGEST_PAUSE_SECONDS = 24 * 3600


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    headers: httpx.Headers
    body: bytes

    @property
    def next_page(self) -> str | None:
        """Returns the next page's URL from the `Link` header. Callers read its cursor, and never request the URL."""
        found = re.search(r'<([^>]*)>;\s*rel="next"', self.headers.get("link", ""))
        return found[1] if found else None

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except ValueError:
            raise GitHubUnavailable("GitHub's answer is not JSON.") from None


@dataclass(frozen=True, slots=True)
class Transport:
    http: httpx.AsyncClient
    timeout: float

    async def request(
        self,
        method: str,
        url: str,
        token: str,
        *,
        query: Mapping[str, str | int] | None = None,
        body: object = None,
        accept: str = JSON,
        max_bytes: int = _MAX_RESPONSE_BYTES,
    ) -> Response:
        headers = _headers(token, accept)
        request = self.http.build_request(method, url, params=query, json=body, headers=headers, timeout=None)
        received = io.BytesIO()
        async with _deadline(self.timeout):
            final = await self._send_following_redirects(request, received, max_bytes)
        response = Response(final.status_code, final.headers, received.getvalue())
        _raise_for_failure(response)
        return response

    async def download(self, url: str, token: str, into: IO[bytes], *, max_bytes: int, seconds: float) -> None:
        """Streams a download into a file. A redirect to another host is followed, and httpx drops the token for it."""
        headers = _headers(token, JSON)
        async with (
            _deadline(seconds),
            self.http.stream("GET", url, headers=headers, timeout=self.timeout, follow_redirects=True) as response,
        ):
            if not response.is_success:
                _raise_for_failure(Response(response.status_code, response.headers, await response.aread()))
            await _copy(response, into, max_bytes)

    async def _send_following_redirects(
        self, request: httpx.Request, into: IO[bytes], max_bytes: int
    ) -> httpx.Response:
        """Sends a request, and follows redirects such as a renamed repository's, but never to another host."""
        for _ in range(_MAX_REDIRECTS + 1):
            response = await self.http.send(request, stream=True)
            try:
                if not response.is_redirect:
                    await _copy(response, into, max_bytes)
            finally:
                await response.aclose()
            moved = response.next_request
            if moved is None or _destination(moved) != _destination(request):
                break
            request = moved
        return response


@asynccontextmanager
async def _deadline(seconds: float) -> AsyncIterator[None]:
    """Limits the time of a whole request, which publishing once depends on. httpx's timeouts restart with each byte."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except httpx.ConnectError:
        raise NotSent("GitHub cannot be reached.") from None
    except (httpx.HTTPError, TimeoutError):
        raise GitHubUnavailable("GitHub did not answer.") from None


async def _copy(response: httpx.Response, into: IO[bytes], max_bytes: int) -> None:
    async for chunk in response.aiter_bytes():
        into.write(chunk)
        if into.tell() > max_bytes:
            raise FileTooLarge(f"GitHub's answer passes the limit of {max_bytes:,} bytes.")


def _headers(token: str, accept: str) -> dict[str, str]:
    return {
        "accept": accept,
        "authorization": f"Bearer {token}",
        "user-agent": "wakeline",
        "x-github-api-version": "2022-11-28",
    }


def _destination(request: httpx.Request) -> tuple[str, str, bytes]:
    return request.method, request.url.scheme, request.url.netloc


def _raise_for_failure(response: Response) -> None:
    if response.status < 300:
        return
    if (wait := _rate_limit_seconds(response)) is not None:
        raise RateLimited(retry_after=wait, status_code=response.status)
    if response.status >= 500 or response.status == 408:
        raise GitHubUnavailable(f"GitHub answered {response.status}.")
    raise GitHubRefused(f"GitHub answered {response.status}.", status_code=response.status)


def _rate_limit_seconds(response: Response) -> float | None:
    if response.status not in (403, 422, 429):
        return None
    if (after := response.headers.get("retry-after", "")).isdecimal():
        return min(float(after), _LONGEST_PAUSE_SECONDS)
    reset = response.headers.get("x-ratelimit-reset", "")
    if response.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return min(max(float(reset) - time.time(), 1), _LONGEST_PAUSE_SECONDS)
    if response.status == 429 or b"rate limit" in response.body.lower() or b'"abuse"' in response.body:
        return _DEFAULT_RATE_LIMIT_SECONDS
    return None

"""One request to GitHub. It is never retried here: only the caller knows whether that is safe."""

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

_MAX_ANSWER_BYTES = 64 * 2**20
_MAX_REDIRECTS = 3
_DEFAULT_RATE_LIMIT_SECONDS = 60
_LONGEST_PAUSE_SECONDS = 24 * 3600


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    headers: httpx.Headers
    body: bytes

    @property
    def next_page(self) -> str | None:
        """The URL of the next page. It is read for its cursor, and never called."""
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
        max_bytes: int = _MAX_ANSWER_BYTES,
    ) -> Answer:
        headers = _headers(token, accept)
        request = self.http.build_request(method, url, params=query, json=body, headers=headers, timeout=None)
        received = io.BytesIO()
        async with _within(self.timeout):
            response = await self._follow(request, received, max_bytes)
        answer = Answer(response.status_code, response.headers, received.getvalue())
        _raise_for_failure(answer)
        return answer

    async def download(self, url: str, token: str, into: IO[bytes], *, max_bytes: int, seconds: float) -> None:
        """Follows a redirect to another host too, to which httpx does not send the token."""
        headers = _headers(token, JSON)
        async with (
            _within(seconds),
            self.http.stream("GET", url, headers=headers, timeout=self.timeout, follow_redirects=True) as response,
        ):
            if not response.is_success:
                _raise_for_failure(Answer(response.status_code, response.headers, await response.aread()))
            await _copy(response, into, max_bytes)

    async def _follow(self, request: httpx.Request, into: IO[bytes], max_bytes: int) -> httpx.Response:
        """A renamed repository redirects. The token never follows it to another host."""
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
async def _within(seconds: float) -> AsyncIterator[None]:
    """httpx's own timeouts restart with each byte. Publishing once needs a bound on the whole request."""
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


def _raise_for_failure(answer: Answer) -> None:
    if answer.status < 300:
        return
    if (wait := _rate_limit_seconds(answer)) is not None:
        raise RateLimited(retry_after=wait, status_code=answer.status)
    if answer.status >= 500 or answer.status == 408:
        raise GitHubUnavailable(f"GitHub answered {answer.status}.")
    raise GitHubRefused(f"GitHub answered {answer.status}.", status_code=answer.status)


def _rate_limit_seconds(answer: Answer) -> float | None:
    if answer.status not in (403, 422, 429):
        return None
    if (after := answer.headers.get("retry-after", "")).isdecimal():
        return min(float(after), _LONGEST_PAUSE_SECONDS)
    reset = answer.headers.get("x-ratelimit-reset", "")
    if answer.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return min(max(float(reset) - time.time(), 1), _LONGEST_PAUSE_SECONDS)
    if answer.status == 429 or b"rate limit" in answer.body.lower() or b'"abuse"' in answer.body:
        return _DEFAULT_RATE_LIMIT_SECONDS
    return None

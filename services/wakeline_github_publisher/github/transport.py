"""One request to GitHub. It is never retried here: only the caller knows whether that is safe."""

import asyncio
import json
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import httpx

from wakeline_github_publisher.domain.errors import FileTooLarge
from wakeline_github_publisher.github.errors import GitHubRefused, GitHubUnavailable, NotSent, RateLimited

JSON = "application/vnd.github+json"

_MAX_ANSWER_BYTES = 64 * 2**20
_MAX_REDIRECTS = 3
_DEFAULT_RATE_LIMIT_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    headers: httpx.Headers
    body: bytes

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
        headers = {
            "accept": accept,
            "authorization": f"Bearer {token}",
            "user-agent": "wakeline",
            "x-github-api-version": "2022-11-28",
        }
        request = self.http.build_request(method, url, params=query, json=body, headers=headers, timeout=None)
        try:
            # httpx's own timeouts restart with each byte. Publishing once needs a bound on the whole request.
            async with asyncio.timeout(self.timeout):
                answer = await self._follow(request, max_bytes)
        except httpx.ConnectError:
            raise NotSent("GitHub cannot be reached.") from None
        except (httpx.HTTPError, TimeoutError):
            raise GitHubUnavailable("GitHub did not answer.") from None
        _raise_for_failure(answer)
        return answer

    async def _follow(self, request: httpx.Request, max_bytes: int) -> Answer:
        """A renamed repository redirects. The token never follows it to another host."""
        for _ in range(_MAX_REDIRECTS + 1):
            response = await self.http.send(request, stream=True)
            try:
                body = bytearray()
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > max_bytes:
                        raise FileTooLarge(f"GitHub's answer passes the limit of {max_bytes:,} bytes.")
            finally:
                await response.aclose()
            moved = response.next_request
            if moved is None or _destination(moved) != _destination(request):
                break
            request = moved
        return Answer(response.status_code, response.headers, bytes(body))


def _destination(request: httpx.Request) -> tuple[str, str, bytes]:
    return request.method, request.url.scheme, request.url.netloc


def _raise_for_failure(answer: Answer) -> None:
    if answer.status < 300:
        return
    if (wait := _rate_limit_seconds(answer)) is not None:
        raise RateLimited("GitHub is limiting this installation's requests.", retry_after=wait)
    if answer.status >= 500 or answer.status == 408:
        raise GitHubUnavailable(f"GitHub answered {answer.status}.")
    raise GitHubRefused(f"GitHub answered {answer.status}.", status_code=answer.status)


def _rate_limit_seconds(answer: Answer) -> float | None:
    if answer.status not in (403, 422, 429):
        return None
    if (after := answer.headers.get("retry-after", "")).isdecimal():
        return float(after)
    reset = answer.headers.get("x-ratelimit-reset", "")
    if answer.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(float(reset) - time.time(), 1)
    if answer.status == 429 or b"rate limit" in answer.body.lower() or b'"abuse"' in answer.body:
        return _DEFAULT_RATE_LIMIT_SECONDS
    return None

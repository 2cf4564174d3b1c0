"""Reads a pull request from GitHub's REST API with the user's or a job's token. It changes nothing there."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.github.pull_request_address import GITHUB_API, PullAddress, is_loopback

MAX_ARCHIVE_BYTES = 1 << 30

_TIMEOUT = httpx.Timeout(60, connect=10)
_COMMIT = re.compile(r"[0-9a-f]{40}")
_JSON = "application/vnd.github+json"
# GitHub lists 3,000 files at most.
_PAGE_SIZE, _MAX_PAGES = 100, 30
_SUBMODULE_PATCH = re.compile(r"@@ [^\n]*(?:\n[+-]Subproject commit [0-9a-f]{40}){1,2}\n?")


@dataclass(frozen=True)
class Api:
    url: str
    is_trusted: bool
    """Whether this API may receive the token. A host taken from a link is untrusted, as anyone can send a link."""

    @classmethod
    def of(cls, pull: PullAddress, named: str | None) -> "Api":
        variable = os.environ.get("GITHUB_API_URL")
        if named is None and variable and not pull.is_served_by(variable):
            # The token belongs to that other GitHub, and so would a repository of this name.
            message = "GITHUB_API_URL names another GitHub than the pull request's. Unset it, or give --api-url."
            raise BadInput(message)
        url = (named or variable or pull.api_url or GITHUB_API).rstrip("/")
        if not re.fullmatch(r"https?://[A-Za-z0-9.:\[\]-]+(/[\w./-]*)?", url, re.ASCII):
            raise BadInput("--api-url takes a URL such as https://HOST/api/v3.")
        return cls(url, is_trusted=bool(named or variable) or url == GITHUB_API)


@dataclass(frozen=True)
class PullDetails:
    title: str
    base_ref: str
    head_ref: str
    merge_base: str
    head: str
    files: list["ChangedFile"]
    description: str
    remarks: list["Remark"]


@dataclass(frozen=True)
class Remark:
    """A comment or a review. Its text begins by saying where an inline comment is, or what a review decided."""

    author: str
    text: str


@dataclass(frozen=True)
class ChangedFile:
    base_path: str | None
    """The path before the change, or None for an added file."""
    head_path: str | None
    """The path after the change, or None for a removed file."""
    is_submodule: bool


class Reader:
    def __init__(self, api: Api, pull: PullAddress) -> None:
        self._api = api
        self._pull = pull
        self._token = os.environ.get("GITHUB_TOKEN", "").strip() if api.is_trusted else ""
        if not re.fullmatch(r"[!-~]*", self._token):
            raise BadInput("GITHUB_TOKEN holds a character that no token has.")

    def details(self) -> PullDetails:
        with self.expecting_githubs_json():
            pull = self.json(f"pulls/{self._pull.number}")
            base, head = _commit(pull["base"]), _commit(pull["head"])
            merge_base = _commit(self.json(f"compare/{base}...{head}?per_page=1")["merge_base_commit"])
            names = _text(pull["title"]), _text(pull["base"]["ref"]), _text(pull["head"]["ref"])
            files, description = list(self._changed_files()), _text(pull.get("body") or "")
            return PullDetails(*names, merge_base, head, files, description, self._remarks())

    @contextmanager
    def expecting_githubs_json(self) -> Iterator[None]:
        try:
            yield
        except (KeyError, TypeError, ValueError, AttributeError):
            raise CliError(f"{self._api.url} does not answer as GitHub's API does.") from None

    def json(self, path: str) -> Any:
        with self._get(path) as response:
            response.read()
            return response.json()

    def items(self, path: str, within: str | None = None) -> Iterator[Any]:
        """Yields the first 3,000 items of a list. `within` is the list's key, if the answer is an object."""
        for page in range(1, _MAX_PAGES + 1):
            answer = self.json(f"{path}{'&' if '?' in path else '?'}per_page={_PAGE_SIZE}&page={page}")
            yield from (listed := answer[within] if within else answer)
            if len(listed) < _PAGE_SIZE:
                return

    def may_post(self, path: str) -> bool:
        """Returns whether the token may create an object at a path, by sending one that is empty and so invalid.

        No API lists a job's permissions. GitHub answers 403 if the permission is missing, and otherwise 422.
        """
        with self._send("POST", path, _JSON, json={}) as response:
            if response.status_code == 422:
                return True
            if (refusal := self._refusal(response)).exit_code != ExitCode.DENIED or response.status_code != 403:
                raise refusal
            return False

    def download(self, commit: str, path: Path) -> None:
        self._save(f"tarball/{commit}", path, _JSON)

    def download_file(self, commit: str, name: str, path: Path) -> None:
        self._save(f"contents/{quote(name)}?ref={commit}", path, "application/vnd.github.raw+json")

    def _changed_files(self) -> Iterator[ChangedFile]:
        for file in self.items(f"pulls/{self._pull.number}/files"):
            name, status = _text(file["filename"]), file["status"]
            yield ChangedFile(
                None if status in ("added", "copied") else _text(file.get("previous_filename") or name),
                None if status == "removed" else name,
                bool(_SUBMODULE_PATCH.fullmatch(file.get("patch") or "")),
            )

    def _remarks(self) -> list[Remark]:
        number = self._pull.number
        paths = (f"issues/{number}/comments", f"pulls/{number}/comments", f"pulls/{number}/reviews")
        # A pending review has no time. It is the token's owner's draft.
        dated = [
            (time, _remark(item))
            for path in paths
            for item in self.items(path)
            if item["body"] and (time := item.get("created_at") or item.get("submitted_at"))
        ]
        return [remark for _, remark in sorted(dated, key=lambda each: each[0])]

    def _save(self, source: str, path: Path, media_type: str) -> None:
        with self._get(source, media_type) as response, path.open("wb") as file:
            for chunk in response.iter_bytes():
                file.write(chunk)
                if file.tell() > MAX_ARCHIVE_BYTES:
                    raise CliError(f"The repository's archive is over {MAX_ARCHIVE_BYTES >> 30} GiB. Review a clone.")

    @contextmanager
    def _get(self, path: str, media_type: str = _JSON) -> Iterator[httpx.Response]:
        with self._send("GET", path, media_type) as response:
            if not response.is_success:
                raise self._refusal(response)
            yield response

    @contextmanager
    def _send(self, method: str, path: str, media_type: str, **body: Any) -> Iterator[httpx.Response]:
        headers = {"Accept": media_type, "X-GitHub-Api-Version": "2022-11-28"}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        url = f"{self._api.url}/repos/{self._pull.repository}/{path}"
        try:
            # httpx drops Authorization when a redirect leaves the origin, as that to an archive does.
            with httpx.stream(
                method,
                url,
                headers=headers,
                follow_redirects=True,
                timeout=_TIMEOUT,
                trust_env=not is_loopback(url),
                **body,
            ) as response:
                yield response
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            reason = str(error).rstrip(".") or type(error).__name__
            raise CliError(f"Cannot read from {self._api.url}: {reason}.", ExitCode.UNAVAILABLE) from None

    def _refusal(self, response: httpx.Response) -> CliError:
        status, headers = response.status_code, response.headers
        if self._token:
            hint = "GITHUB_TOKEN must be valid, and allowed to read the repository's contents and pull requests."
        elif self._api.is_trusted:
            hint = "Set GITHUB_TOKEN."
        else:
            hint = f"GITHUB_TOKEN was not sent. If you trust that host with it, add: --api-url {self._api.url}"
        if status == 429 or (
            status == 403 and ("retry-after" in headers or headers.get("x-ratelimit-remaining") == "0")
        ):
            advice = "Try again later." if self._token else hint
            return CliError(f"GitHub's rate limit is used up. {advice}", ExitCode.UNAVAILABLE)
        if status == 404:
            return CliError(f"GitHub has no pull request {self._pull}, or hides it. {hint}", ExitCode.NOT_FOUND)
        if status in (401, 403):
            return CliError(f"GitHub refused to show {self._pull} ({status}). {hint}", ExitCode.DENIED)
        exit_code = ExitCode.UNAVAILABLE if status >= 500 else ExitCode.FAILED
        return CliError(f"GitHub answered {status} for {self._pull}.", exit_code)


def _remark(item: Any) -> Remark:
    if "path" in item:
        line = item.get("line")
        heading = f"On {item['path']}, {f'line {line}' if line else 'on no current line'}:\n\n"
    else:
        heading = f"In a review ({item['state'].lower().replace('_', ' ')}):\n\n" if "state" in item else ""
    # The user is null if the account was deleted.
    return Remark(_text((item["user"] or {"login": "ghost"})["login"]), _text(heading + item["body"]))


def _commit(holder: Any) -> str:
    if not _COMMIT.fullmatch(holder["sha"]):
        raise ValueError
    return str(holder["sha"])


def _text(value: object) -> str:
    return str(value).encode(errors="replace").decode()

"""Drives a running sandbox. It imports nothing of the server."""

from types import TracebackType
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from wakeline_sandbox.changes import Change
from wakeline_sandbox.messages import (
    Account,
    App,
    Check,
    Comment,
    Effect,
    Exchange,
    Fault,
    InlineComment,
    Proposal,
    Published,
    PullRequest,
    Remark,
    Review,
)

__all__ = [
    "Account",
    "App",
    "Check",
    "Comment",
    "Effect",
    "Exchange",
    "Fault",
    "InlineComment",
    "Published",
    "PullRequest",
    "Review",
    "SandboxClient",
    "SandboxError",
]

_TIMEOUT = httpx.Timeout(300, connect=5)
_T = TypeVar("_T")


class SandboxError(Exception):
    """The sandbox refused a call, or could not be reached. The message is one line."""


class SandboxClient:
    def __init__(self, admin_url: str) -> None:
        """`admin_url` is `http://admin:TOKEN@HOST:PORT`."""
        url = httpx.URL(admin_url)
        self._address = url.netloc.decode()
        self._http = httpx.Client(
            base_url=f"{url.scheme}://{self._address}/_sandbox",
            auth=(url.username, url.password),
            timeout=_TIMEOUT,
            trust_env=False,
            # An idle connection may be closed under a request, and these requests are not safe to repeat.
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def app(self) -> App:
        return _parse(App, self._send("GET", "/app"))

    def install(self) -> int:
        """Installs the App on a further account, and returns the installation's id."""
        return _parse(int, self._send("POST", "/installations"))

    def open_pull_request(
        self,
        change: Change,
        *,
        installation_id: int | None = None,
        author: Account | None = None,
        draft: bool = False,
        deliver: bool = True,
    ) -> PullRequest:
        """Opens a pull request with a new number. Without `deliver`, its webhook waits for `redeliver`."""
        installation = self.app().installation_id if installation_id is None else installation_id
        path = f"/installations/{installation}/repositories/{quote(change.repository, safe='')}"
        repository_id = _parse(int, self._send("PUT", path))
        self._upload(repository_id, change)
        proposal = _proposal(change, deliver=deliver, author=author, draft=draft)
        return _parse(PullRequest, self._post(f"/repositories/{repository_id}/pulls", proposal))

    def push(self, pull: PullRequest, change: Change, *, deliver: bool = True) -> PullRequest:
        """Moves a pull request to the change's commits, and sends `synchronize`."""
        self._upload(pull.repository_id, change)
        return _parse(PullRequest, self._post(f"{_path(pull)}/pushes", _proposal(change, deliver=deliver)))

    def redeliver(self, delivery_id: str) -> int:
        """Sends a webhook again under the same id. Returns the receiver's status, or 0 if unreachable."""
        return _parse(int, self._send("POST", f"/deliveries/{quote(delivery_id, safe='')}/attempts"))

    def comment(self, pull: PullRequest, body: str, login: str = "developer") -> Comment:
        """Comments as a person."""
        return _parse(Comment, self._post(f"{_path(pull)}/comments", Remark(login, body)))

    def published(self, pull: PullRequest) -> Published:
        return _parse(Published, self._send("GET", f"{_path(pull)}/published"))

    def requests(
        self, since: int = 0, *, pull: PullRequest | None = None, installation_id: int | None = None
    ) -> list[Exchange]:
        """Returns the requests to GitHub whose sequence is above `since`, oldest first.

        Those of a `pull` are the ones since it opened that name it, or that name its repository or
        installation and no other pull request.
        """
        path = "/requests"
        if pull is not None:
            path = f"{_path(pull)}/requests"
        elif installation_id is not None:
            path = f"/installations/{installation_id}/requests"
        return _parse(list[Exchange], self._send("GET", path, params={"since": since}))

    def model_requests(self) -> list[dict[str, Any]]:
        """Returns the latest bodies that the model was sent, oldest first."""
        bodies: list[dict[str, Any]] = self._send("GET", "/model-requests").json()
        return bodies

    def inject(self, fault: Fault) -> None:
        """Adds a fault. A request is struck by the oldest one that matches it."""
        self._post("/faults", fault)

    def clear_faults(self) -> None:
        """Removes every fault, and releases what is held."""
        self._send("DELETE", "/faults")

    def wait_until_held(self, count: int = 1, *, timeout: float = 60) -> None:
        """Returns once `count` requests are being held, or raises `SandboxError` after `timeout` seconds."""
        self._send("GET", "/holds", params={"count": count, "timeout": timeout}, timeout=timeout + 10)

    def release(self) -> None:
        """Lets the requests that are being held go on."""
        self._send("DELETE", "/holds")

    def _upload(self, repository_id: int, change: Change) -> None:
        if not change.pack.exists():
            raise SandboxError("The change's snapshot is closed. Use it inside its `with` block.")
        with change.pack.open("rb") as pack:
            self._send("POST", f"/repositories/{repository_id}/objects", content=pack)

    def _post(self, path: str, message: object) -> httpx.Response:
        return self._send("POST", path, json=to_jsonable_python(message))

    def _send(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = self._http.request(method, path, **options)
        except httpx.TransportError as error:
            raise SandboxError(f"The sandbox at {self._address} did not answer: {error}") from error
        if not response.is_success:
            reason = response.text.partition("\n")[0][:300]
            raise SandboxError(f"The sandbox answered {response.status_code}: {reason}")
        return response


def _parse(kind: type[_T], response: httpx.Response) -> _T:
    return TypeAdapter(kind).validate_json(response.content)


def _path(pull: PullRequest) -> str:
    return f"/repositories/{pull.repository_id}/pulls/{pull.number}"


def _proposal(change: Change, *, deliver: bool, author: Account | None = None, draft: bool = False) -> Proposal:
    return Proposal(
        title=change.title,
        base_ref=change.base_ref,
        head_ref=change.head_ref,
        base_sha=change.base_sha,
        head_sha=change.head_sha,
        deliver=deliver,
        author=author,
        draft=draft,
    )

"""The HTTP client for a running sandbox's control API. Importing this module does not load the server.

Each user action records a webhook. With `deliver=False` the webhook is not sent until `redeliver` is called.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Protocol, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic_core import to_jsonable_python

from wakeline_sandbox.changes import Change
from wakeline_sandbox.control_types import (
    Account,
    App,
    Comment,
    Effect,
    Emoji,
    Exchange,
    Fault,
    Issue,
    Limits,
    MergeGroup,
    ModelExchange,
    NewComment,
    NewIssue,
    NewRevision,
    Published,
    PullRequest,
    ReactionChange,
    Role,
    TokenRejection,
    UserAction,
    WebhookResult,
    decode,
)

_TIMEOUT = httpx.Timeout(300, connect=5)
_T = TypeVar("_T")
_DEVELOPER = "developer"
_I = TypeVar("_I", bound=Issue)

__all__ = [
    "Account",
    "App",
    "Effect",
    "Exchange",
    "Fault",
    "Limits",
    "Published",
    "PullRequest",
    "SandboxClient",
    "SandboxError",
]


class PullNumber(Protocol):
    """Anything that names a pull request or an issue, such as a `PullRequest` or a review's task."""

    @property
    def repository_id(self) -> int: ...

    @property
    def number(self) -> int: ...


class SandboxError(Exception):
    """The sandbox rejected a request or was unreachable. The message is one line."""


class SandboxClient:
    """Acts as GitHub users, reads the simulation's stored state, and injects faults."""

    def __init__(self, admin_url: str) -> None:
        """Takes a URL of the form `http://admin:TOKEN@HOST:PORT`."""
        url = httpx.URL(admin_url)
        self._address = url.netloc.decode()
        self._http = httpx.Client(
            base_url=f"{url.scheme}://{self._address}/_sandbox",
            auth=(url.username, url.password),
            timeout=_TIMEOUT,
            trust_env=False,
            # The server may close an idle connection just as it is reused, and these requests are not idempotent.
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def app(self) -> App:
        return self._fetch(App, "GET", "/app")

    def install(self, permissions: Mapping[str, str] | None = None) -> int:
        """Installs the App on a new account and returns the installation id. `permissions` defaults to the App's."""
        return self._fetch(int, "POST", "/installations", dict(permissions or {}))

    def subscribe(self, installation_id: int, events: Sequence[str]) -> None:
        """Replaces the events that an installation subscribes to. It withholds only those of threads and queues."""
        self._send("PUT", f"/installations/{installation_id}/events", list(events))

    def suspend(self, installation_id: int) -> WebhookResult:
        return self._post_action(f"/installations/{installation_id}/acts", UserAction("suspend"))

    def unsuspend(self, installation_id: int) -> WebhookResult:
        return self._post_action(f"/installations/{installation_id}/acts", UserAction("unsuspend"))

    def uninstall(self, installation_id: int) -> WebhookResult:
        return self._post_action(f"/installations/{installation_id}/acts", UserAction("deleted"))

    def account(self, login: str) -> Account:
        """Returns the GitHub account with this login, creating it if needed. A login ending in `[bot]` is a bot."""
        return self._fetch(Account, "PUT", f"/accounts/{_segment(login)}")

    def set_permission(self, installation_id: int, login: str, role: Role) -> None:
        """Sets a user's role in every repository of an installation. `Store.role` has the defaults."""
        self._send("PUT", f"/installations/{installation_id}/roles/{_segment(login)}", [role])

    def personal_token(self, login: str = _DEVELOPER) -> str:
        """Returns a read-only personal access token for the user."""
        return self._fetch(str, "POST", f"/accounts/{_segment(login)}/tokens")

    def job_token(self, repository_id: int, **permissions: str) -> str:
        """Returns the `GITHUB_TOKEN` of a workflow's job. It reaches one repository, as `github-actions[bot]`."""
        return self._fetch(str, "POST", f"/repositories/{repository_id}/job-tokens", permissions)

    def create_repository(self, name: str, *, installation_id: int | None = None) -> int:
        """Creates the repository unless it exists, and returns its id."""
        installation = self.app().installation_id if installation_id is None else installation_id
        return self._fetch(int, "PUT", f"/installations/{installation}/repositories/{_segment(name)}")

    def rename_repository(self, issue: _I, name: str, *, deliver: bool = True) -> _I:
        """Renames the issue's repository, and returns the issue or pull request with the new name and URL."""
        sent = self._post_action(f"/repositories/{issue.repository_id}/name", UserAction("renamed", deliver, name=name))
        renamed = f"{issue.repository.partition('/')[0]}/{name}"
        html_url = issue.html_url.replace(f"/{issue.repository}/", f"/{renamed}/")
        return replace(issue, repository=renamed, html_url=html_url, **vars(sent))

    def remove_repository(self, repository_id: int) -> WebhookResult:
        """Removes the repository from its App installation."""
        return self._post_action(f"/repositories/{repository_id}/selection", UserAction("removed"))

    def restore_repository(self, repository_id: int) -> WebhookResult:
        return self._post_action(f"/repositories/{repository_id}/selection", UserAction("added"))

    def open_pull_request(
        self,
        change: Change,
        *,
        installation_id: int | None = None,
        author: Account | None = None,
        draft: bool = False,
        body: str | None = None,
        labels: Sequence[str] = (),
        deliver: bool = True,
    ) -> PullRequest:
        """Opens a pull request with a new number."""
        repository_id = self.create_repository(change.repository, installation_id=installation_id)
        pushed = self._upload(
            repository_id, change, deliver=deliver, author=author, draft=draft, body=body, labels=tuple(labels)
        )
        return self._fetch(PullRequest, "POST", f"/repositories/{repository_id}/pulls", pushed)

    def open_issue(
        self,
        repository: str,
        title: str,
        body: str = "",
        *,
        installation_id: int | None = None,
        login: str = _DEVELOPER,
        labels: Sequence[str] = (),
        deliver: bool = True,
    ) -> Issue:
        """Opens an issue. `repository` is the repository's name without the owner."""
        path = f"/repositories/{self.create_repository(repository, installation_id=installation_id)}/issues"
        return self._fetch(Issue, "POST", path, NewIssue(title, body, login, tuple(labels), deliver))

    def push(
        self, pull: PullRequest, change: Change, *, by: Account | None = None, force: bool = False, deliver: bool = True
    ) -> PullRequest:
        """Pushes the change's commits to a pull request: as a fast-forward, unless `force` is set."""
        pushed = self._upload(pull.repository_id, change, deliver=deliver, author=by, forced=force)
        return self._fetch(PullRequest, "POST", f"{_issue_path(pull)}/pushes", pushed)

    def move_base(self, pull: PullRequest, change: Change) -> None:
        """Advances the base branch to the change's head commit. The merge base is unchanged and no webhook is sent."""
        self._send("POST", f"{_issue_path(pull)}/base", self._upload(pull.repository_id, change, deliver=False))

    def retarget(self, pull: PullRequest, change: Change, *, deliver: bool = True) -> PullRequest:
        """Changes the pull request's base branch to the change's. The change must have the same head commit."""
        target = self._upload(pull.repository_id, change, deliver=deliver)
        return self._fetch(PullRequest, "POST", f"{_issue_path(pull)}/retargets", target)

    def enqueue(self, pull: PullRequest, *, deliver: bool = True) -> MergeGroup:
        """Adds the pull request to the end of its base branch's merge queue, whatever its checks say."""
        return self._fetch(MergeGroup, "POST", f"{_issue_path(pull)}/enqueue", UserAction("enqueued", deliver))

    def dequeue(self, pull: PullRequest, *, merged: bool = False, deliver: bool = True) -> MergeGroup:
        """Destroys the pull request's merge group. Unless it was merged, the groups behind it are destroyed too."""
        act = UserAction("dequeued", deliver, name="merged" if merged else "dequeued")
        return self._fetch(MergeGroup, "POST", f"{_issue_path(pull)}/dequeue", act)

    def edit_title(self, issue: _I, title: str) -> _I:
        return self._act(issue, UserAction("edited", name=title))

    def add_label(self, issue: _I, name: str, *, deliver: bool = True) -> _I:
        return self._act(issue, UserAction("labeled", deliver, name=name))

    def remove_label(self, issue: _I, name: str, *, deliver: bool = True) -> _I:
        return self._act(issue, UserAction("unlabeled", deliver, name=name))

    def close_issue(self, issue: _I) -> _I:
        """Closes an issue or a pull request."""
        return self._act(issue, UserAction("closed"))

    def reopen(self, issue: _I) -> _I:
        return self._act(issue, UserAction("reopened"))

    def ready_for_review(self, pull: PullRequest, *, deliver: bool = True) -> PullRequest:
        return self._act(pull, UserAction("ready_for_review", deliver))

    def convert_to_draft(self, pull: PullRequest) -> PullRequest:
        return self._act(pull, UserAction("converted_to_draft"))

    def rerequest_check(self, pull: PullRequest, check_id: int) -> WebhookResult:
        path = f"/repositories/{pull.repository_id}/checks/{check_id}/rerequests"
        return self._post_action(path, UserAction("rerequested"))

    def rerequest_suite(self, pull: PullRequest) -> WebhookResult:
        """Clicks "Re-run all checks" on the pull request's head commit."""
        return self._post_action(f"{_issue_path(pull)}/suite-rerequests", UserAction("rerequested"))

    def comment(self, issue: Issue, body: str, login: str = _DEVELOPER, *, deliver: bool = False) -> Comment:
        return self._fetch(Comment, "POST", f"{_issue_path(issue)}/comments", NewComment(login, body, deliver))

    def reply(
        self, pull: PullRequest, comment_id: int, body: str, login: str = _DEVELOPER, *, deliver: bool = False
    ) -> Comment:
        """Replies in the thread of an inline comment."""
        path = f"{_issue_path(pull)}/comments/{comment_id}/replies"
        return self._fetch(Comment, "POST", path, NewComment(login, body, deliver))

    def delete_comment(self, issue: Issue, comment_id: int) -> WebhookResult:
        """Deletes an issue comment or an inline review comment, whoever wrote it. Its webhook is not sent."""
        path = f"{_issue_path(issue)}/comments/{comment_id}/deletion"
        return self._post_action(path, UserAction("deleted", deliver=False))

    def react(
        self, pull: PullNumber, comment_id: int, content: Emoji, login: str = _DEVELOPER, *, remove: bool = False
    ) -> None:
        """Adds a user's reaction to an inline comment, or removes it. GitHub has no webhook for either."""
        self._send(
            "POST", f"{_issue_path(pull)}/comments/{comment_id}/reactions", ReactionChange(login, content, remove)
        )

    def resolve_thread(
        self, pull: PullNumber, comment_id: int, login: str = _DEVELOPER, *, reopen: bool = False, deliver: bool = True
    ) -> WebhookResult:
        """Resolves or reopens the thread that an inline comment starts."""
        act = UserAction("unresolved" if reopen else "resolved", deliver, login)
        return self._post_action(f"{_issue_path(pull)}/comments/{comment_id}/resolution", act)

    def _post_action(self, path: str, act: UserAction) -> WebhookResult:
        return self._fetch(WebhookResult, "POST", path, act)

    def _act(self, issue: _I, act: UserAction) -> _I:
        return self._fetch(type(issue), "POST", f"{_issue_path(issue)}/acts", act)

    def _upload(self, repository_id: int, change: Change, **details: Any) -> NewRevision:
        if not change.pack.exists():
            raise SandboxError("The change's snapshot is closed. Use it inside its `with` block.")
        with change.pack.open("rb") as pack:
            self._send("POST", f"/repositories/{repository_id}/objects", content=pack)
        return NewRevision(change.title, change.base_ref, change.head_ref, change.base_sha, change.head_sha, **details)

    def redeliver(self, delivery_id: str, *, form: bool = False) -> int:
        """Resends a webhook with the same delivery id. Returns the receiver's HTTP status, or 0 if unreachable."""
        return self._fetch(int, "POST", f"/deliveries/{_segment(delivery_id)}/attempts", params={"form": int(form)})

    def fail_delivery(self, delivery_id: str) -> None:
        """Simulates a lost webhook: records a failed delivery attempt without contacting the receiver."""
        self._send("POST", f"/deliveries/{_segment(delivery_id)}/failures")

    def erase(self, installation_ids: list[int], repository_ids: list[int]) -> int:
        """Erases the given repositories and all repositories of the given installations. Returns the number erased."""
        return self._fetch(int, "POST", "/erasures", [installation_ids, repository_ids])

    def published(self, issue: Issue) -> Published:
        return self._fetch(Published, "GET", f"{_issue_path(issue)}/published")

    def requests(
        self, since: int = 0, *, pull: Issue | None = None, installation_id: int | None = None
    ) -> list[Exchange]:
        """Returns the logged GitHub API requests with a sequence number above `since`, oldest first.

        With `pull`, returns only requests made since that pull request opened which address it, or which address its
        repository or installation and no other pull request.
        """
        path = "/requests"
        if pull is not None:
            path = f"{_issue_path(pull)}/requests"
        elif installation_id is not None:
            path = f"/installations/{installation_id}/requests"
        return self._fetch(list[Exchange], "GET", path, params={"since": since})

    def model_requests(self) -> list[dict[str, Any]]:
        """Returns the most recent request bodies sent to the stand-in model, oldest first."""
        bodies: list[dict[str, Any]] = self._send("GET", "/model-requests").json()
        return bodies

    def model_exchanges(self, since: int = 0) -> list[ModelExchange]:
        """Returns the logged model requests with a sequence number above `since`, oldest first."""
        return self._fetch(list[ModelExchange], "GET", "/model-exchanges", params={"since": since})

    def leave_pending_review(self, pull: PullRequest, body: str = "") -> int:
        """Creates a pending (unsubmitted) review by the App, and returns its id."""
        return self._fetch(int, "POST", f"{_issue_path(pull)}/pending-review", body)

    def refuse_anchor(self, pull: PullRequest, path: str, line: int) -> None:
        """Makes GitHub reject any review with an inline comment ending on this line, even though it is in the diff."""
        self._send("POST", f"{_issue_path(pull)}/refused-anchors", [path, line])

    def start_lag(self, pull: PullRequest) -> None:
        """Makes the API report the pull request as it was before its latest change, until `end_lag` or the next one."""
        self._send("POST", f"{_issue_path(pull)}/lag")

    def end_lag(self, issue: Issue) -> None:
        """Ends simulated replication lag: that of `start_lag`, and of the objects that `Fault.hide_for` hid."""
        self._send("DELETE", f"{_issue_path(issue)}/lag")

    def limit(self, installation_id: int, limits: Limits | None) -> None:
        """Enables rate limits for an installation and resets its usage. Passing None disables them."""
        self._send("PUT" if limits else "DELETE", f"/installations/{installation_id}/limits", limits)

    def refuse_fresh_token(self, installation_id: int, *, times: int = 1, status: Literal[401, 403] = 401) -> None:
        """Makes the installation's next access token fail on its first `times` uses."""
        self._send("POST", f"/installations/{installation_id}/slow-token", TokenRejection(times, status))

    def inject(self, fault: Fault) -> None:
        """Injects a fault. When several faults match a request, the oldest one applies."""
        self._send("POST", "/faults", fault)

    def clear_faults(self, *, installation_id: int | None = None) -> None:
        """Removes all faults and releases held requests. With `installation_id`, removes only that one's faults."""
        self._send("DELETE", "/faults", params={"installation": installation_id or 0})

    def wait_until_held(self, count: int = 1, *, timeout: float = 60) -> None:
        """Waits until faults are holding `count` requests. Raises `SandboxError` after `timeout` seconds."""
        self._send("GET", "/holds", params={"count": count, "timeout": timeout}, timeout=timeout + 10)

    def release(self) -> None:
        """Releases all requests that faults are holding."""
        self._send("DELETE", "/holds")

    def _fetch(self, kind: type[_T], method: str, path: str, message: object = None, **options: Any) -> _T:
        return decode(kind, self._send(method, path, message, **options).content)

    def _send(self, method: str, path: str, message: object = None, **options: Any) -> httpx.Response:
        try:
            response = self._http.request(method, path, json=to_jsonable_python(message), **options)
        except httpx.TransportError as error:
            raise SandboxError(f"The sandbox at {self._address} did not answer: {error}") from error
        if not response.is_success:
            reason = response.text.partition("\n")[0][:300]
            raise SandboxError(f"The sandbox answered {response.status_code}: {reason}")
        return response


def _issue_path(issue: PullNumber) -> str:
    return f"/repositories/{issue.repository_id}/issues/{issue.number}"


def _segment(text: str) -> str:
    return quote(text, safe="")

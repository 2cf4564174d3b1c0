"""The half of the control client that acts as people on GitHub.

Each act records its webhook. Without `deliver`, that webhook was never attempted, and waits for `redeliver`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar
from urllib.parse import quote

from wakeline_sandbox.changes import Change
from wakeline_sandbox.channel import Channel, SandboxError
from wakeline_sandbox.control_api import (
    Account,
    Act,
    App,
    Comment,
    Issue,
    Proposal,
    PullRequest,
    Remark,
    Report,
    Role,
    Sent,
)

_DEVELOPER = "developer"
_I = TypeVar("_I", bound=Issue)


class Actors:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def app(self) -> App:
        return self._channel.ask(App, "GET", "/app")

    def install(self, permissions: Mapping[str, str] | None = None) -> int:
        """Installs the App on a further account, with these permissions or the App's. Returns the installation's id."""
        return self._channel.ask(int, "POST", "/installations", dict(permissions or {}))

    def suspend(self, installation_id: int, *, deliver: bool = True) -> Sent:
        return self._channel.ask(Sent, "POST", f"/installations/{installation_id}/acts", Act("suspend", deliver))

    def unsuspend(self, installation_id: int, *, deliver: bool = True) -> Sent:
        return self._channel.ask(Sent, "POST", f"/installations/{installation_id}/acts", Act("unsuspend", deliver))

    def uninstall(self, installation_id: int, *, deliver: bool = True) -> Sent:
        return self._channel.ask(Sent, "POST", f"/installations/{installation_id}/acts", Act("deleted", deliver))

    def account(self, login: str) -> Account:
        """Creates it if need be. A login that ends in `[bot]` is a bot's."""
        return self._channel.ask(Account, "PUT", f"/accounts/{_segment(login)}")

    def set_permission(self, installation_id: int, login: str, role: Role) -> None:
        """For all of the installation's repositories. Until then the developer may write, and others may read."""
        self._channel.tell("PUT", f"/installations/{installation_id}/roles/{_segment(login)}", [role])

    def personal_token(self, login: str = _DEVELOPER) -> str:
        """A token that reads what this person may read, and writes nothing."""
        return self._channel.ask(str, "POST", f"/accounts/{_segment(login)}/tokens")

    def create_repository(self, name: str, *, installation_id: int | None = None) -> int:
        """Returns its id, also if it was already there."""
        installation = self.app().installation_id if installation_id is None else installation_id
        return self._channel.ask(int, "PUT", f"/installations/{installation}/repositories/{_segment(name)}")

    def rename_repository(self, issue: _I, name: str, *, deliver: bool = True) -> _I:
        """Returns the issue or pull request as it is under the new name."""
        act = Act("renamed", deliver, name=name)
        sent = self._channel.ask(Sent, "POST", f"/repositories/{issue.repository_id}/name", act)
        renamed = f"{issue.repository.partition('/')[0]}/{name}"
        html_url = issue.html_url.replace(f"/{issue.repository}/", f"/{renamed}/")
        return replace(issue, repository=renamed, html_url=html_url, **vars(sent))

    def remove_repository(self, repository_id: int, *, deliver: bool = True) -> Sent:
        """Takes it out of its installation."""
        return self._channel.ask(Sent, "POST", f"/repositories/{repository_id}/selection", Act("removed", deliver))

    def restore_repository(self, repository_id: int, *, deliver: bool = True) -> Sent:
        return self._channel.ask(Sent, "POST", f"/repositories/{repository_id}/selection", Act("added", deliver))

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
        proposal = self._upload(
            repository_id, change, deliver=deliver, author=author, draft=draft, body=body, labels=tuple(labels)
        )
        return self._channel.ask(PullRequest, "POST", f"/repositories/{repository_id}/pulls", proposal)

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
        """`repository` is a name without its owner."""
        path = f"/repositories/{self.create_repository(repository, installation_id=installation_id)}/issues"
        return self._channel.ask(Issue, "POST", path, Report(title, body, login, tuple(labels), deliver))

    def push(
        self, pull: PullRequest, change: Change, *, by: Account | None = None, force: bool = False, deliver: bool = True
    ) -> PullRequest:
        """Moves a pull request to the change's commits. Without `force`, the new head counts as a descendant."""
        proposal = self._upload(pull.repository_id, change, deliver=deliver, author=by, forced=force)
        return self._channel.ask(PullRequest, "POST", f"{path_of(pull)}/pushes", proposal)

    def move_base(self, pull: PullRequest, change: Change) -> None:
        """Moves the base branch on to the change's head. The merge base stays, and no webhook tells of it."""
        self._channel.tell("POST", f"{path_of(pull)}/base", self._upload(pull.repository_id, change, deliver=False))

    def add_label(self, issue: _I, name: str, *, deliver: bool = True) -> _I:
        return self._act(issue, Act("labeled", deliver, name=name))

    def remove_label(self, issue: _I, name: str, *, deliver: bool = True) -> _I:
        return self._act(issue, Act("unlabeled", deliver, name=name))

    def close_issue(self, issue: _I, login: str = _DEVELOPER, *, deliver: bool = True) -> _I:
        """Closes an issue or a pull request."""
        return self._act(issue, Act("closed", deliver, login))

    def reopen(self, issue: _I, login: str = _DEVELOPER, *, deliver: bool = True) -> _I:
        return self._act(issue, Act("reopened", deliver, login))

    def ready_for_review(self, pull: PullRequest, login: str = _DEVELOPER, *, deliver: bool = True) -> PullRequest:
        return self._act(pull, Act("ready_for_review", deliver, login))

    def convert_to_draft(self, pull: PullRequest, login: str = _DEVELOPER, *, deliver: bool = True) -> PullRequest:
        return self._act(pull, Act("converted_to_draft", deliver, login))

    def rerequest_check(
        self, pull: PullRequest, check_id: int, login: str = _DEVELOPER, *, deliver: bool = True
    ) -> Sent:
        path = f"/repositories/{pull.repository_id}/checks/{check_id}/rerequests"
        return self._channel.ask(Sent, "POST", path, Act("rerequested", deliver, login))

    def comment(self, issue: Issue, body: str, login: str = _DEVELOPER, *, deliver: bool = False) -> Comment:
        return self._channel.ask(Comment, "POST", f"{path_of(issue)}/comments", Remark(login, body, deliver))

    def reply(
        self, pull: PullRequest, comment_id: int, body: str, login: str = _DEVELOPER, *, deliver: bool = False
    ) -> Comment:
        """Replies in the thread of an inline comment."""
        path = f"{path_of(pull)}/comments/{comment_id}/replies"
        return self._channel.ask(Comment, "POST", path, Remark(login, body, deliver))

    def delete_comment(self, issue: Issue, comment_id: int, login: str = _DEVELOPER, *, deliver: bool = False) -> Sent:
        """Deletes a comment of either kind, whoever wrote it."""
        path = f"{path_of(issue)}/comments/{comment_id}/deletion"
        return self._channel.ask(Sent, "POST", path, Act("deleted", deliver, login))

    def _act(self, issue: _I, act: Act) -> _I:
        return self._channel.ask(type(issue), "POST", f"{path_of(issue)}/acts", act)

    def _upload(self, repository_id: int, change: Change, **details: Any) -> Proposal:
        if not change.pack.exists():
            raise SandboxError("The change's snapshot is closed. Use it inside its `with` block.")
        with change.pack.open("rb") as pack:
            self._channel.tell("POST", f"/repositories/{repository_id}/objects", content=pack)
        return Proposal(change.title, change.base_ref, change.head_ref, change.base_sha, change.head_sha, **details)


def path_of(issue: Issue) -> str:
    return f"/repositories/{issue.repository_id}/issues/{issue.number}"


def _segment(text: str) -> str:
    return quote(text, safe="")

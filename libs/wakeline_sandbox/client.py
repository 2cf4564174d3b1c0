"""Drives a running sandbox. It imports nothing of the server."""

from types import TracebackType
from typing import Any, Literal, Self
from urllib.parse import quote

from wakeline_sandbox.actors import Actors, path_of
from wakeline_sandbox.channel import Channel, SandboxError
from wakeline_sandbox.control_api import (
    Account,
    App,
    Bill,
    Check,
    Comment,
    Effect,
    Exchange,
    Fault,
    InlineComment,
    Issue,
    Limits,
    ModelExchange,
    Published,
    PullRequest,
    Reaction,
    Review,
    Sent,
    SlowToken,
)

__all__ = [
    "Account",
    "App",
    "Bill",
    "Check",
    "Comment",
    "Effect",
    "Exchange",
    "Fault",
    "InlineComment",
    "Issue",
    "Limits",
    "ModelExchange",
    "Published",
    "PullRequest",
    "Reaction",
    "Review",
    "SandboxClient",
    "SandboxError",
    "Sent",
]


class SandboxClient(Actors):
    """Acts as people do, looks behind the API, and makes GitHub misbehave."""

    def __init__(self, admin_url: str) -> None:
        """`admin_url` is `http://admin:TOKEN@HOST:PORT`."""
        super().__init__(Channel(admin_url))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def redeliver(self, delivery_id: str, *, form: bool = False) -> int:
        """Sends a webhook under the same id, as JSON or a form. Returns the receiver's status, or 0 if unreachable."""
        path = f"/deliveries/{quote(delivery_id, safe='')}/attempts"
        return self._channel.ask(int, "POST", path, params={"form": int(form)})

    def fail_delivery(self, delivery_id: str) -> None:
        """Loses a webhook on the way: GitHub lists an attempt that failed, and the receiver sees nothing."""
        self._channel.tell("POST", f"/deliveries/{quote(delivery_id, safe='')}/failures")

    def erase(self, installation_ids: list[int], repository_ids: list[int]) -> int:
        """Erases these repositories and all those of these installations. Returns how many there were."""
        return self._channel.ask(int, "POST", "/erasures", [installation_ids, repository_ids])

    def published(self, issue: Issue) -> Published:
        return self._channel.ask(Published, "GET", f"{path_of(issue)}/published")

    def requests(
        self, since: int = 0, *, pull: Issue | None = None, installation_id: int | None = None
    ) -> list[Exchange]:
        """Returns the requests to GitHub whose sequence is above `since`, oldest first.

        Those of a `pull` are the ones since it opened that name it, or that name its repository or
        installation and no other pull request.
        """
        path = "/requests"
        if pull is not None:
            path = f"{path_of(pull)}/requests"
        elif installation_id is not None:
            path = f"/installations/{installation_id}/requests"
        return self._channel.ask(list[Exchange], "GET", path, params={"since": since})

    def model_requests(self) -> list[dict[str, Any]]:
        """Returns the latest bodies that the model was sent, oldest first."""
        bodies: list[dict[str, Any]] = self._channel.tell("GET", "/model-requests").json()
        return bodies

    def model_exchanges(self, since: int = 0) -> list[ModelExchange]:
        """Returns the requests to the model whose sequence is above `since`, oldest first."""
        return self._channel.ask(list[ModelExchange], "GET", "/model-exchanges", params={"since": since})

    def leave_pending_review(self, pull: PullRequest, body: str = "") -> int:
        """Leaves a review of the App's unsubmitted, and returns its id."""
        return self._channel.ask(int, "POST", f"{path_of(pull)}/pending-review", body)

    def refuse_anchor(self, pull: PullRequest, path: str, line: int) -> None:
        """Fails every review that has a comment which ends on this line, although the diff shows it."""
        self._channel.tell("POST", f"{path_of(pull)}/refused-anchors", [path, line])

    def end_lag(self, issue: Issue) -> None:
        """Lets the lists show the comments and reviews that a fault's `hide_for` still hides."""
        self._channel.tell("DELETE", f"{path_of(issue)}/lag")

    def limit(self, installation_id: int, limits: Limits | None) -> None:
        """Switches rate limits on, with nothing spent, or off."""
        self._channel.tell("PUT" if limits else "DELETE", f"/installations/{installation_id}/limits", limits)

    def refuse_fresh_token(self, installation_id: int, *, times: int = 1, status: Literal[401, 403] = 401) -> None:
        """Refuses the first uses of the next token that the installation is given."""
        self._channel.tell("POST", f"/installations/{installation_id}/slow-token", SlowToken(times, status))

    def inject(self, fault: Fault) -> None:
        """Adds a fault. A request is struck by the oldest one that matches it."""
        self._channel.tell("POST", "/faults", fault)

    def clear_faults(self, *, installation_id: int | None = None) -> None:
        """Removes every fault and releases what is held, or only removes the faults of one installation."""
        self._channel.tell("DELETE", "/faults", params={"installation": installation_id or 0})

    def wait_until_held(self, count: int = 1, *, timeout: float = 60) -> None:
        """Returns once `count` requests are being held, or raises `SandboxError` after `timeout` seconds."""
        self._channel.tell("GET", "/holds", params={"count": count, "timeout": timeout}, timeout=timeout + 10)

    def release(self) -> None:
        """Lets the requests that are being held go on."""
        self._channel.tell("DELETE", "/holds")

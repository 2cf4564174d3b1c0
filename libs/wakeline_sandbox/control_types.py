"""Request and response types of the sandbox's control API, shared by `SandboxClient` and the server."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter

Role = Literal["none", "read", "triage", "write", "maintain", "admin"]
Emoji = Literal["+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes"]
_T = TypeVar("_T")


@dataclass(frozen=True)
class Account:
    login: str
    id: int


@dataclass(frozen=True)
class App:
    """The URL, ids and credentials needed to connect to the sandbox's GitHub App."""

    api_url: str
    app_id: int
    slug: str
    installation_id: int
    private_key: str = field(repr=False)
    webhook_secret: str = field(repr=False)
    author: Account
    """The default author of pull requests."""


@dataclass(frozen=True)
class NewRevision:
    """A request to open a pull request, or push to one, with base and head commits that are already uploaded."""

    title: str
    base_ref: str
    head_ref: str
    base_sha: str
    head_sha: str
    deliver: bool
    author: Account | None = None
    draft: bool = False
    body: str | None = None
    labels: tuple[str, ...] = ()
    forced: bool = False


@dataclass(frozen=True)
class NewIssue:
    """A request to open an issue as a user."""

    title: str
    body: str
    login: str
    labels: tuple[str, ...]
    deliver: bool


@dataclass(frozen=True)
class UserAction:
    """A request to act as a GitHub user. `action` is the webhook's action name, such as `closed` or `labeled`."""

    action: str
    deliver: bool = True
    login: str = "developer"
    name: str = ""
    """The label to add or remove, the new title, the repository's new name, or why a merge group is destroyed."""


@dataclass(frozen=True)
class WebhookResult:
    """The id of a recorded webhook, and the result of delivering it."""

    delivery_id: str
    delivery_status: int
    """The receiver's HTTP status, or 0 if the receiver was unreachable or the webhook was not sent."""


@dataclass(frozen=True)
class Issue(WebhookResult):
    """A GitHub issue, together with the webhook for the most recent action on it."""

    installation_id: int
    repository: str
    """The repository's full name, as `owner/name`."""
    repository_id: int
    number: int
    html_url: str
    head_sha: str
    """The head commit of a pull request. Empty for a plain issue."""


@dataclass(frozen=True)
class PullRequest(Issue):
    pass


@dataclass(frozen=True)
class MergeGroup(WebhookResult):
    """A merge queue's commit for one pull request and those ahead of it, with the webhook about it."""

    head_sha: str


@dataclass(frozen=True)
class NewComment:
    """A request to post a comment as a user."""

    login: str
    body: str
    deliver: bool = False


@dataclass(frozen=True)
class Comment:
    id: int
    author: str
    body: str
    html_url: str
    in_reply_to_id: int | None = None
    """The id of the first inline comment in the thread, if this comment is a reply."""
    delivery_id: str = field(default="", compare=False)
    """The id of the comment's webhook. Set only in the result of posting the comment."""
    delivery_status: int = field(default=0, compare=False)


@dataclass(frozen=True)
class ReactionChange:
    """A request to add a user's reaction to an inline comment, or to remove it."""

    login: str
    content: Emoji
    remove: bool = False


@dataclass(frozen=True)
class Reaction:
    id: int
    subject_id: int
    """The id of the comment or issue that was reacted to."""
    author: str
    content: str


@dataclass(frozen=True)
class InlineComment:
    id: int
    path: str
    line: int
    start_line: int | None
    side: str
    body: str
    html_url: str


@dataclass(frozen=True)
class Review:
    id: int
    author: str
    state: str
    commit_id: str
    body: str
    html_url: str
    comments: list[InlineComment]


@dataclass(frozen=True)
class Check:
    id: int
    name: str
    external_id: str
    status: str
    conclusion: str | None
    title: str | None
    summary: str | None
    html_url: str
    head_sha: str


@dataclass(frozen=True)
class Published:
    """Everything posted on a pull request or issue, oldest first, including items hidden by simulated lag."""

    comments: list[Comment]
    reviews: list[Review]
    """The reviews, excluding the empty review that GitHub creates for each inline reply."""
    checks: list[Check]
    """The head commit's check runs, including those made for another pull request with the same head."""
    earlier_checks: list[Check]
    """The check runs of the pull request's earlier head commits."""
    group_checks: list[Check]
    """The check runs of the merge groups that end with the pull request."""
    replies: list[Comment]
    resolved_threads: list[int]
    """The id of the first inline comment of each resolved thread."""
    reactions: list[Reaction]


@dataclass(frozen=True)
class Limits:
    """An installation's rate limits. The defaults match GitHub's, and apply once `SandboxClient.limit` is called."""

    writes_per_minute: int = 80
    writes_per_hour: int = 500
    points_per_minute: int = 900
    """The secondary rate limit in points. A read request costs 1 point and a write costs 5."""
    requests_per_hour: int = 5000
    """The primary rate limit. A request over it gets 403 with an `x-ratelimit-reset` header."""
    comments_per_review: int = 50
    """A review with more inline comments fails with 502, like a timeout. GitHub documents no exact limit."""
    status: Literal[403, 422, 429] = 403
    """The HTTP status returned when a secondary rate limit is exceeded. A 422 has the error code `abuse`."""
    retry_after: bool = True
    """Whether responses to an exceeded secondary rate limit include the `Retry-After` header."""


@dataclass(frozen=True)
class TokenRejection:
    """Simulates replication delay at GitHub: a newly issued installation token fails on its first uses."""

    times: int = 1
    status: Literal[401, 403] = 401


class Effect(StrEnum):
    REFUSE = "refuse"
    """Respond with the fault's error status without processing the request."""
    STORE_THEN_FAIL = "store_then_fail"
    """Process the request, then respond with the fault's error status."""
    STORE_THEN_DROP = "store_then_drop"
    """Process the request, then close the connection without a response."""
    STORE_THEN_HOLD = "store_then_hold"
    """Process the request, but delay the response until the test releases it."""
    HOLD = "hold"
    """Delay the request until the test releases it, then process it even if the client has disconnected."""
    BREAK_STREAM = "break_stream"
    """Process the request, send half of the response, and close the connection."""
    LAG = "lag"
    """Process the request normally. The only effect is the list lag set by `Fault.hide_for`."""


@dataclass(frozen=True)
class Fault:
    method: str
    """The HTTP method to match, or `*` for any method."""
    path: str
    """A regex searched for in the request path. GitHub paths omit `/api/v3`, and the GraphQL path is `/graphql`."""
    effect: Effect
    times: int | None = 1
    """The number of requests that the fault affects. None means every match until faults are cleared."""
    skip: int = 0
    """The number of matching requests to let through before the fault applies."""
    status: int = 502
    headers: dict[str, str] = field(default_factory=dict)
    message: str = "The sandbox was told to fail this request."
    hide_for: float = 0.0
    """The number of seconds for which list endpoints omit what the request created, simulating replication lag."""
    installation_id: int | None = None
    """If set, the fault applies only to requests from this installation."""


@dataclass(frozen=True)
class Exchange:
    """A logged request to the simulated GitHub, with its response."""

    sequence: int
    time: float
    method: str
    path: str
    """The URL-decoded request path, without the `/api/v3` prefix."""
    installation_id: int | None
    """The installation whose access token the request used or asked for."""
    status: int
    """The HTTP status sent to the client, or 0 if the connection was dropped."""
    fault: Effect | None
    query: dict[str, str]
    request_headers: dict[str, str]
    """The request's headers with lower-case names. Credential headers are removed."""
    request_body: str | None
    """The request body, or None if it was too large or has been evicted from the log."""
    response_content_type: str
    response_body: str | None
    """The response body, or None if it was not JSON, was too large or has been evicted from the log."""


@dataclass(frozen=True)
class Bill:
    """The token counts that the stand-in model reported for one response."""

    prompt: str
    """The start of the last user message that is not a reminder from the runtime. Tests identify the call by it."""
    input: int
    output: int
    cached: int
    cache_write: int
    reasoning: int


@dataclass(frozen=True)
class ModelExchange:
    """A logged request to the stand-in model."""

    sequence: int
    status: int
    """The HTTP status sent to the client, or 0 if the connection was dropped."""
    fault: Effect | None
    bill: Bill | None
    """The tokens billed, or None for an error response. A response lost in transit is still billed."""


def decode(kind: type[_T], content: bytes) -> _T:
    """Parses JSON into the given type. Raises pydantic's `ValidationError` if it does not match."""
    key: Any = kind
    value: _T = _adapter(key).validate_json(content)
    return value


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    """Returns a cached pydantic adapter for the type, because building one costs more than serving a request."""
    return TypeAdapter(kind)

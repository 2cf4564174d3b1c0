"""What the control client and the sandbox say to each other."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

Role = Literal["none", "read", "triage", "write", "maintain", "admin"]


@dataclass(frozen=True)
class Account:
    login: str
    id: int


@dataclass(frozen=True)
class App:
    """All that a connection to the sandbox's GitHub App needs."""

    api_url: str
    app_id: int
    slug: str
    installation_id: int
    private_key: str = field(repr=False)
    webhook_secret: str = field(repr=False)
    author: Account
    """Who opens a pull request unless another account is named."""


@dataclass(frozen=True)
class Proposal:
    """Two commits that were uploaded, to open a pull request with or to move one to."""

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
class Report:
    """An issue that a person is to open."""

    title: str
    body: str
    login: str
    labels: tuple[str, ...]
    deliver: bool


@dataclass(frozen=True)
class Act:
    """Something that a person is to do, named as in its webhook, such as `closed` or `labeled`."""

    action: str
    deliver: bool
    login: str = "developer"
    name: str = ""
    """The label, or the repository's new name."""


@dataclass(frozen=True)
class Sent:
    """A webhook."""

    delivery_id: str
    delivery_status: int
    """What the receiver answered, or 0 if it was unreachable or nothing was sent."""


@dataclass(frozen=True)
class Issue(Sent):
    """With the webhook of what was last done to it."""

    installation_id: int
    repository: str
    """As `owner/name`."""
    repository_id: int
    number: int
    html_url: str
    head_sha: str
    """Empty unless it is a pull request."""


@dataclass(frozen=True)
class PullRequest(Issue):
    pass


@dataclass(frozen=True)
class Remark:
    """A comment that a person is to write."""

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
    """For a reply, the inline comment that began its thread."""
    delivery_id: str = field(default="", compare=False)
    """Its webhook, as in `Sent`. Set only when a person has just written it."""
    delivery_status: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Reaction:
    id: int
    subject_id: int
    """The id of the comment, or of the issue."""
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
    """What is stored for a pull request, oldest first, whatever GitHub's lists still hide."""

    comments: list[Comment]
    reviews: list[Review]
    """Without the empty review that GitHub wraps each reply in."""
    checks: list[Check]
    """Checks belong to a commit, so these include those of any other pull request with the same head."""
    earlier_checks: list[Check]
    """Those of the heads that it had before."""
    replies: list[Comment]
    resolved_threads: list[int]
    """The ids of the inline comments that began them."""
    reactions: list[Reaction]


@dataclass(frozen=True)
class Limits:
    """An installation's rate limits. The defaults are GitHub's, but none applies until they are switched on."""

    writes_per_minute: int = 80
    writes_per_hour: int = 500
    points_per_minute: int = 900
    """A read costs 1 point, and a write 5."""
    requests_per_hour: int = 5000
    """The primary limit, which answers with `x-ratelimit-reset`."""
    comments_per_review: int = 50
    """A larger review times out with 502. GitHub names no number."""
    status: Literal[403, 422, 429] = 403
    """What a secondary limit answers. A 422 has the code `abuse`."""
    retry_after: bool = True
    """Whether a secondary limit sends that header."""


@dataclass(frozen=True)
class SlowToken:
    """An installation's next token is not yet known everywhere, so its first uses are refused."""

    times: int = 1
    status: Literal[401, 403] = 401


class Effect(StrEnum):
    REFUSE = "refuse"
    """Answer with the fault's status, and store nothing."""
    STORE_THEN_FAIL = "store_then_fail"
    """Store, then answer with the fault's status."""
    STORE_THEN_DROP = "store_then_drop"
    """Store, then close the connection with no answer."""
    STORE_THEN_HOLD = "store_then_hold"
    """Store, and answer only once released."""
    HOLD = "hold"
    """Store and answer only once released, even if the caller has gone by then."""
    BREAK_STREAM = "break_stream"
    """Store, send half of the answer, and close the connection."""
    LAG = "lag"
    """Store and answer as usual, so that only `hide_for` applies."""


@dataclass(frozen=True)
class Fault:
    method: str
    """Or `*` for any."""
    path: str
    """A regular expression, searched for in the path. GitHub's are without `/api/v3`, and GraphQL's is `/graphql`."""
    effect: Effect
    times: int | None = 1
    """How many requests it strikes. With `None`, all of them until the faults are cleared."""
    skip: int = 0
    """How many matching requests pass first."""
    status: int = 502
    headers: dict[str, str] = field(default_factory=dict)
    message: str = "The sandbox was told to fail this request."
    hide_for: float = 0.0
    """Seconds for which lists omit what the request stored."""
    installation_id: int | None = None
    """Strikes only what this installation asks."""


@dataclass(frozen=True)
class Exchange:
    """One request to the sandbox's GitHub, and its answer."""

    sequence: int
    time: float
    method: str
    path: str
    """Decoded, and without `/api/v3`."""
    installation_id: int | None
    """Whose token it carried, or asked for."""
    status: int
    """What the caller was sent, or 0 if the connection was dropped."""
    fault: Effect | None
    query: dict[str, str]
    request_headers: dict[str, str]
    """In lower case, and without credentials."""
    request_body: str | None
    """`None` if it was too large or is too old to keep."""
    response_content_type: str
    response_body: str | None
    """`None` if it was not JSON, was too large or is too old to keep."""


@dataclass(frozen=True)
class Bill:
    """What the stand-in model counted for one answer."""

    prompt: str
    """The start of the request's last user text, which tells whose call it was."""
    input: int
    output: int
    cached: int
    cache_write: int
    reasoning: int


@dataclass(frozen=True)
class ModelExchange:
    """One request to the stand-in model."""

    sequence: int
    status: int
    """What the caller was sent, or 0 if the connection was dropped."""
    fault: Effect | None
    bill: Bill | None
    """`None` if the caller was sent an error. An answer that was lost on the way is billed."""

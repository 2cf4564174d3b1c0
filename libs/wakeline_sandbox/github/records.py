"""What the simulated GitHub remembers. No record holds a URL, because the port can change."""

from dataclasses import dataclass, field
from typing import Literal

Side = Literal["LEFT", "RIGHT"]

DEFAULT_PERMISSIONS = {
    "checks": "write",
    "contents": "read",
    "issues": "write",
    "metadata": "read",
    "pull_requests": "write",
}


@dataclass(frozen=True)
class User:
    id: int
    login: str
    type: Literal["User", "Bot", "Organization"] = "User"


@dataclass(frozen=True)
class App:
    id: int
    slug: str
    bot: User
    private_key: str = field(repr=False)
    webhook_secret: str = field(repr=False)
    token_secret: str = field(repr=False)
    created_at: float


@dataclass(frozen=True)
class Installation:
    id: int
    account: User
    permissions: dict[str, str] = field(default_factory=DEFAULT_PERMISSIONS.copy)
    roles: dict[str, str] = field(default_factory=dict)
    """What people may do in the account's repositories, by login in lower case."""
    suspended_at: float | None = None
    uninstalled: bool = False


@dataclass(frozen=True)
class Repository:
    id: int
    installation_id: int
    owner: User
    name: str
    created_at: float
    default_branch: str = "main"
    branches: dict[str, str] = field(default_factory=dict)
    former_names: tuple[str, ...] = ()
    removed: bool = False
    """It was taken out of its installation."""

    @property
    def full_name(self) -> str:
        return f"{self.owner.login}/{self.name}"


@dataclass(frozen=True)
class Revision:
    """A head that a pull request has had, with its merge base."""

    base_sha: str
    head_sha: str
    forced: bool = field(default=False, compare=False)
    """It does not descend from the head before it."""


@dataclass(frozen=True, kw_only=True)
class Issue:
    id: int
    repository_id: int
    number: int
    title: str
    author: User
    created_at: float
    updated_at: float
    body: str | None = None
    labels: tuple[str, ...] = ()
    closed_at: float | None = None


@dataclass(frozen=True, kw_only=True)
class Pull(Issue):
    draft: bool
    base_ref: str
    head_ref: str
    revisions: tuple[Revision, ...]
    base_tip: str | None = None
    """Set once the base branch has moved on from the merge base."""
    refused_anchors: tuple[tuple[str, int], ...] = ()
    """Paths and lines that take no comment, although the diff shows them."""

    @property
    def current(self) -> Revision:
        return self.revisions[-1]


@dataclass(frozen=True)
class Comment:
    id: int
    issue_id: int
    author: User
    body: str
    created_at: float
    listed_at: float
    """Lists omit it until then."""
    edited_at: float | None = None


@dataclass(frozen=True)
class Anchor:
    """Where in a diff an inline comment sits."""

    path: str
    line: int
    side: Side
    start_line: int | None
    start_side: Side | None
    position: int
    diff_hunk: str


@dataclass(frozen=True)
class InlineComment:
    id: int
    anchor: Anchor
    body: str
    in_reply_to_id: int | None = None
    resolved: bool = False
    """Of the thread that it begins."""


@dataclass(frozen=True)
class Review:
    id: int
    pull_id: int
    author: User
    commit_id: str
    state: str
    body: str
    comments: tuple[InlineComment, ...]
    created_at: float
    listed_at: float

    @property
    def is_reply(self) -> bool:
        """GitHub wraps each reply in a review of its own, which has no text."""
        return any(comment.in_reply_to_id for comment in self.comments)


@dataclass(frozen=True)
class Reaction:
    id: int
    issue_id: int
    subject_id: int
    """The issue, or one of its comments of either kind."""
    author: User
    content: str
    created_at: float


@dataclass(frozen=True)
class Check:
    id: int
    repository_id: int
    head_sha: str
    name: str
    started_at: float
    listed_at: float
    external_id: str = ""
    details_url: str | None = None
    status: str = "queued"
    conclusion: str | None = None
    completed_at: float | None = None
    title: str | None = None
    summary: str | None = None
    text: str | None = None
    annotations_count: int = 0


@dataclass(frozen=True)
class Delivery:
    id: str
    event: str
    body: str
    attempted: bool = False


@dataclass(frozen=True)
class Attempt:
    """One sending of a delivery. GitHub's API calls this a delivery, and the delivery's id a guid."""

    id: int
    guid: str
    event: str
    action: str | None
    installation_id: int | None
    repository_id: int | None
    redelivery: bool
    status_code: int
    delivered_at: float
    duration: float

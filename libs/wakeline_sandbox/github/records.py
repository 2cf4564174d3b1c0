"""The record types that the simulated GitHub stores. No record holds a URL, because the port can change."""

from dataclasses import dataclass, field
from typing import Literal

Side = Literal["LEFT", "RIGHT"]

# The App behind every job's `GITHUB_TOKEN`, with its id on github.com.
ACTIONS_SLUG, ACTIONS_APP_ID = "github-actions", 15368

DEFAULT_PERMISSIONS = {
    "checks": "write",
    "contents": "read",
    "issues": "write",
    "merge_queues": "read",
    "metadata": "read",
    "pull_requests": "write",
}
DEFAULT_EVENTS = (
    *("check_run", "check_suite", "issue_comment", "issues", "merge_group"),
    *("pull_request", "pull_request_review_comment", "pull_request_review_thread", "repository"),
)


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
    """Each user's role in the account's repositories, keyed by lower-case login."""
    suspended_at: float | None = None
    uninstalled: bool = False
    events: tuple[str, ...] = DEFAULT_EVENTS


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
    """True if the repository was removed from its App installation."""

    @property
    def full_name(self) -> str:
        return f"{self.owner.login}/{self.name}"


@dataclass(frozen=True)
class Revision:
    """One pushed version of a pull request: its head commit and its merge base."""

    base_sha: str
    head_sha: str
    forced: bool = field(default=False, compare=False)
    """True for a force push, where the head commit does not descend from the previous head."""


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
    """The base branch's latest commit, or None if the branch is still at the merge base."""
    base_moves: tuple[Revision, ...] = ()
    """Each advance of the base branch, from `base_sha` to `head_sha`."""
    refused_anchors: tuple[tuple[str, int], ...] = ()
    """The (path, line) pairs where a test has made inline comments fail, even though they are in the diff."""

    @property
    def current(self) -> Revision:
        return self.revisions[-1]


@dataclass(frozen=True)
class EarlierPull:
    """A pull request as it was before its latest change."""

    pull: Pull
    is_served: bool = False
    """True while the API answers with this version, to simulate replication lag."""


@dataclass(frozen=True)
class MergeGroup:
    """A merge queue's commit for one pull request, on top of the group ahead of it or of the base branch."""

    repository_id: int
    number: int
    base_ref: str
    base_sha: str
    head_sha: str
    message: str
    created_at: float
    destroyed: bool = False


@dataclass(frozen=True)
class Comment:
    id: int
    issue_id: int
    author: User
    body: str
    created_at: float
    listed_at: float
    """The time until which list endpoints omit the comment, to simulate replication lag."""
    edited_at: float | None = None


@dataclass(frozen=True)
class Anchor:
    """The location of an inline comment in a diff."""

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
    """True if the review thread that starts with this comment is resolved."""
    resolved_by: User | None = None
    edited_at: float | None = None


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
        """Whether this is the empty review that GitHub creates to hold a reply to an inline comment."""
        return any(comment.in_reply_to_id for comment in self.comments)


@dataclass(frozen=True)
class Reaction:
    id: int
    issue_id: int
    subject_id: int
    """The id of the issue, issue comment or inline comment that was reacted to."""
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
    by_job: bool = False
    """True if the check belongs to the Actions App, and not to the sandbox's App."""


@dataclass(frozen=True)
class Delivery:
    id: str
    event: str
    body: str
    attempted: bool = False


@dataclass(frozen=True)
class Attempt:
    """One attempt to send a webhook. GitHub's API calls an attempt a delivery, and calls the webhook's id `guid`."""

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

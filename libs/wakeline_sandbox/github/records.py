"""What the simulated GitHub remembers. No record holds a URL, because the port can change."""

from dataclasses import dataclass, field
from typing import Literal

Side = Literal["LEFT", "RIGHT"]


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


@dataclass(frozen=True)
class Repository:
    id: int
    installation_id: int
    owner: User
    name: str
    created_at: float
    default_branch: str = "main"
    branches: dict[str, str] = field(default_factory=dict)

    @property
    def full_name(self) -> str:
        return f"{self.owner.login}/{self.name}"


@dataclass(frozen=True)
class Revision:
    """A head that a pull request has had, with its merge base."""

    base_sha: str
    head_sha: str


@dataclass(frozen=True)
class Pull:
    id: int
    repository_id: int
    number: int
    title: str
    author: User
    draft: bool
    base_ref: str
    head_ref: str
    revisions: tuple[Revision, ...]
    created_at: float
    updated_at: float

    @property
    def current(self) -> Revision:
        return self.revisions[-1]


@dataclass(frozen=True)
class Comment:
    id: int
    pull_id: int
    author: User
    body: str
    created_at: float
    listed_at: float
    """Lists omit it until then."""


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

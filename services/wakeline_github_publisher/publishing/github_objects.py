"""Finds (by hidden marker), creates and edits the GitHub objects of a task: comments, checks and reviews."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, Finding
from wakeline.type.v1 import receipt_pb2
from wakeline.type.v1.receipt_pb2 import ObjectKind, PublishedObject
from wakeline_github_publisher.entities import github_write, markers
from wakeline_github_publisher.entities.github_write import Rank
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.github.repository_client import Repository
from wakeline_github_publisher.publishing import rendering
from wakeline_wording.stored_review import ACTIONS_APP

# Begins the hidden line by which a reviewer knows its own request for changes, on any commit.
REVIEWER_TAG = "<!-- wakeline:reviewer:"


class Found(NamedTuple):
    object: PublishedObject
    rank: Rank


class Publishable(Protocol):
    @property
    def slot(self) -> str: ...

    @property
    def version(self) -> str: ...

    async def find(self) -> Found | None: ...

    async def create(self) -> Found: ...


class Editable(Publishable, Protocol):
    @property
    def rank(self) -> Rank: ...

    async def edit(self, existing: PublishedObject) -> None:
        """Replaces the existing object's content on GitHub. The request is idempotent."""


@dataclass(frozen=True, slots=True)
class Comment:
    """A comment on the pull request's conversation or in a review thread. Its marker also encodes its rank."""

    repository: Repository
    task: Task
    slot: str
    body: str
    rank: Rank
    thread_id: int = 0

    @property
    def version(self) -> str:
        return github_write.version(self.rank, self.body)

    async def find(self) -> Found | None:
        ranks = {self._marker(rank): rank for rank in Rank}
        path = f"/{'pulls' if self.thread_id else 'issues'}/{self.task.number}/comments"
        marked = [(item, ranks.get(markers.marker_of(item["body"]))) for item in await self.repository.own_items(path)]
        found = [Found(published(self._kind, item), rank) for item, rank in marked if rank]
        return max(found, key=lambda each: each.rank, default=None)

    async def create(self) -> Found:
        number = self.task.number
        path = f"/pulls/{number}/comments/{self.thread_id}/replies" if self.thread_id else f"/issues/{number}/comments"
        response = await self.repository.request("POST", path, body=self._content())
        return Found(published(self._kind, response.json()), self.rank)

    async def edit(self, existing: PublishedObject) -> None:
        await self.repository.request("PATCH", comment_path(existing.github_id, self.thread_id), body=self._content())

    @property
    def _kind(self) -> ObjectKind.ValueType:
        return receipt_pb2.OBJECT_KIND_SUMMARY if self.slot == github_write.SUMMARY else receipt_pb2.OBJECT_KIND_COMMENT

    def _content(self) -> dict[str, str]:
        return {"body": markers.with_marker(self.body, self._marker(self.rank))}

    def _marker(self, rank: Rank) -> str:
        return comment_marker(self.task, self.slot, rank)


@dataclass(frozen=True, slots=True)
class Check:
    """A check run, which is in progress until it is given a verdict. Its marker is stored as its `external_id`."""

    repository: Repository
    task: Task
    links: rendering.Links
    verdict: rendering.Verdict | None = None
    rank: Rank = Rank.PROGRESS
    slot: str = github_write.CHECK
    text: str = ""

    @property
    def version(self) -> str:
        return github_write.version(self.rank, self.verdict)

    async def find(self) -> Found | None:
        # By default GitHub lists only the latest check of a name, which may be another pull request's.
        query: dict[str, str | int] = {"check_name": self.task.check_name, "filter": "all"}
        if app_id := self.repository.installation.settings.app_id:
            query["app_id"] = app_id
        checks = self.repository.items(f"/commits/{self.task.head_sha}/check-runs", query, within="check_runs")
        marked = [check async for check in checks if check["external_id"] == self.task.marker("check")]
        # A job does not know its App's id.
        ours = [check for check in marked if app_id or (check["app"] or {}).get("slug") == ACTIONS_APP]
        if not ours:
            return None
        if ours[0]["status"] != "completed" or (ours[0]["output"]["title"] or "").endswith(rendering.UNPOSTED):
            rank = Rank.PROGRESS
        else:
            has_failed = ours[0]["output"]["title"] in (rendering.INCOMPLETE, rendering.REJECTED)
            rank = Rank.FAILURE if has_failed else Rank.VERDICT
        return Found(published(receipt_pb2.OBJECT_KIND_CHECK, ours[0]), rank)

    async def create(self) -> Found:
        check = {"name": self.task.check_name, "head_sha": self.task.head_sha, "external_id": self.task.marker("check")}
        response = await self.repository.request("POST", "/check-runs", body=check | self._state())
        return Found(published(receipt_pb2.OBJECT_KIND_CHECK, response.json()), self.rank)

    async def edit(self, existing: PublishedObject) -> None:
        # No annotations are sent, because GitHub would append them again on a retry.
        await self.repository.request("PATCH", f"/check-runs/{existing.github_id}", body=self._state())

    def _state(self) -> dict[str, Any]:
        details = {"details_url": url} if (url := self.links.run(self.task)) else {}
        if self.verdict is None:
            return {"status": "in_progress", **details}
        output = {"title": self.verdict.title, "summary": self.verdict.summary}
        output |= {"text": self.text} if self.text else {}
        return {"status": "completed", "conclusion": self.verdict.conclusion, "output": output, **details}


def comment_marker(task: Task, slot: str, rank: Rank) -> str:
    is_summary = rank is Rank.VERDICT and slot == github_write.SUMMARY
    return task.marker("summary") if is_summary else task.marker("comment", slot, rank.name)


def comment_path(comment_id: int, thread_id: int) -> str:
    return f"/{'pulls' if thread_id else 'issues'}/comments/{comment_id}"


def published(kind: ObjectKind.ValueType, item: Any) -> PublishedObject:
    return PublishedObject(kind=kind, github_id=item["id"], url=item.get("html_url", ""))


class Thread(NamedTuple):
    marker: str
    github_id: int
    url: str
    path: str
    review_id: int
    has_thumbs_down: bool


class Reviews:
    """Lists, drafts and discards the App's reviews of one pull request. The list is cached for one attempt."""

    def __init__(self, repository: Repository, task: Task, links: rendering.Links) -> None:
        self.repository = repository
        self.task = task
        self.links = links
        self.path = f"/pulls/{task.number}/reviews"
        self._listed: list[Any] | None = None

    @property
    def reviewer_tag(self) -> str:
        return f"{REVIEWER_TAG}{self.task.reviewer_hash} -->"

    async def list_own(self) -> list[Any]:
        if self._listed is None:
            self._listed = await self.repository.own_items(self.path)
        return self._listed

    def clear_cache(self) -> None:
        self._listed = None

    async def pending_ids(self) -> list[int]:
        return [review["id"] for review in await self.list_own() if review["state"] == "PENDING"]

    async def threads(self, review_id: int | None = None) -> list[Thread]:
        """Returns the threads of this reviewer's findings, oldest first, in one review or in the whole pull request."""
        path = f"{self.path}/{review_id}/comments" if review_id else f"/pulls/{self.task.number}/comments"
        return [
            Thread(
                marker,
                item["id"],
                item["html_url"],
                item["path"],
                item["pull_request_review_id"],
                has_thumbs_down=bool(item.get("reactions", {}).get("-1")),
            )
            for item in await self.repository.own_items(path)
            if (marker := markers.marker_of(item["body"])).startswith(self.task.finding_prefix)
        ]

    async def create_draft(self, findings: Sequence[Finding]) -> int:
        """Creates a pending review and returns its id. Nobody else sees it, but GitHub validates its line anchors."""
        review = {
            "commit_id": self.task.head_sha,
            "comments": [_inline_comment(self.task, each, self.links) for each in findings],
        }
        return int((await self.repository.request("POST", self.path, body=review)).json()["id"])

    async def discard(self, review_id: int) -> None:
        await self.repository.request("DELETE", f"{self.path}/{review_id}")


@dataclass(frozen=True, slots=True)
class Review:
    """A GitHub review: either one that carries inline findings, or a formal approval or request for changes."""

    reviews: Reviews
    slot: str
    body: str = ""
    event: str = "COMMENT"
    findings: Sequence[Finding] = ()

    @property
    def version(self) -> str:
        return github_write.version(Rank.VERDICT, self.slot)

    @property
    def marker(self) -> str:
        return self.reviews.task.marker("review", *([] if self.slot == github_write.REVIEW else [self.slot]))

    async def find(self) -> Found | None:
        marked = (
            review for review in await self.reviews.list_own() if markers.marker_of(review["body"]) == self.marker
        )
        return next((self._found(review) for review in marked if review["state"] != "PENDING"), None)

    async def create(self) -> Found:
        task = self.reviews.task
        body = f"{self.body}\n\n{self.reviews.reviewer_tag}" if self.event == "REQUEST_CHANGES" else self.body
        review = {
            "commit_id": task.head_sha,
            "event": self.event,
            "body": markers.with_marker(body, self.marker),
            "comments": [_inline_comment(task, finding, self.reviews.links) for finding in self.findings],
        }
        return self._found((await self.reviews.repository.request("POST", self.reviews.path, body=review)).json())

    def _found(self, review: Any) -> Found:
        kind = (
            receipt_pb2.OBJECT_KIND_REVIEW
            if self.slot == github_write.REVIEW
            else receipt_pb2.OBJECT_KIND_FORMAL_REVIEW
        )
        return Found(published(kind, review), Rank.VERDICT)


def finding_object(finding: Finding, thread: Thread | None, fallback_url: str = "") -> PublishedObject:
    return PublishedObject(
        kind=receipt_pb2.OBJECT_KIND_FINDING,
        github_id=thread.github_id if thread else 0,
        url=thread.url if thread else fallback_url,
        finding_key=finding.key,
    )


def _inline_comment(task: Task, finding: Finding, links: rendering.Links) -> dict[str, object]:
    side = "LEFT" if finding.side == SIDE_BASE else "RIGHT"
    body = rendering.finding_comment(task, finding, links)
    comment = {"path": finding.path, "line": finding.line, "side": side, "body": body}
    if 0 < finding.start_line < finding.line:
        comment |= {"start_line": finding.start_line, "start_side": side}
    return comment

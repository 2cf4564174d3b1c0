"""Reviews, and the threads that their findings start."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, Finding
from wakeline.type.v1 import receipt_pb2
from wakeline.type.v1.receipt_pb2 import PublishedObject
from wakeline_github_publisher.entities import write
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.entities.write import Rank
from wakeline_github_publisher.github.repository import Repository
from wakeline_github_publisher.publishing import rendering
from wakeline_github_publisher.publishing.comments_and_checks import Found, published


class Thread(NamedTuple):
    marker: str
    github_id: int
    url: str
    path: str
    review_id: int


class Reviews:
    """The App's reviews of one pull request, as one attempt sees them."""

    def __init__(self, repository: Repository, task: Task, links: rendering.Links) -> None:
        self.repository = repository
        self.task = task
        self.links = links
        self.path = f"/pulls/{task.number}/reviews"
        self._listed: list[Any] | None = None

    async def own(self) -> list[Any]:
        if self._listed is None:
            self._listed = await self.repository.own_items(self.path)
        return self._listed

    def forget(self) -> None:
        self._listed = None

    async def pending_ids(self) -> list[int]:
        return [review["id"] for review in await self.own() if review["state"] == "PENDING"]

    async def threads(self, review_id: int | None = None) -> list[Thread]:
        """This reviewer's, oldest first: of one review, or of all."""
        path = f"{self.path}/{review_id}/comments" if review_id else f"/pulls/{self.task.number}/comments"
        return [
            Thread(marker, item["id"], item["html_url"], item["path"], item["pull_request_review_id"])
            for item in await self.repository.own_items(path)
            if (marker := rendering.marker_of(item["body"])).startswith(self.task.finding_prefix)
        ]

    async def draft(self, findings: Sequence[Finding]) -> int:
        """A pending review, which nobody else sees. GitHub checks its anchors all the same."""
        review = {
            "commit_id": self.task.head_sha,
            "comments": [_comment(self.task, each, self.links) for each in findings],
        }
        return int((await self.repository.request("POST", self.path, body=review)).json()["id"])

    async def discard(self, review_id: int) -> None:
        await self.repository.request("DELETE", f"{self.path}/{review_id}")


@dataclass(frozen=True, slots=True)
class Review:
    """With findings, or else a formal one."""

    reviews: Reviews
    slot: str
    body: str = ""
    event: str = "COMMENT"
    findings: Sequence[Finding] = ()

    @property
    def version(self) -> str:
        return write.version(Rank.VERDICT, self.slot)

    @property
    def marker(self) -> str:
        return self.reviews.task.marker("review", *([] if self.slot == write.REVIEW else [self.slot]))

    async def find(self) -> Found | None:
        marked = (review for review in await self.reviews.own() if rendering.marker_of(review["body"]) == self.marker)
        return next((self._found(review) for review in marked if review["state"] != "PENDING"), None)

    async def create(self) -> Found:
        task = self.reviews.task
        review = {
            "commit_id": task.head_sha,
            "event": self.event,
            "body": rendering.marked(self.body, self.marker),
            "comments": [_comment(task, finding, self.reviews.links) for finding in self.findings],
        }
        return self._found((await self.reviews.repository.request("POST", self.reviews.path, body=review)).json())

    def _found(self, review: Any) -> Found:
        kind = receipt_pb2.OBJECT_KIND_REVIEW if self.slot == write.REVIEW else receipt_pb2.OBJECT_KIND_FORMAL_REVIEW
        return Found(published(kind, review), Rank.VERDICT)


def finding_object(finding: Finding, thread: Thread | None, fallback_url: str = "") -> PublishedObject:
    return PublishedObject(
        kind=receipt_pb2.OBJECT_KIND_FINDING,
        github_id=thread.github_id if thread else 0,
        url=thread.url if thread else fallback_url,
        finding_key=finding.key,
    )


def _comment(task: Task, finding: Finding, links: rendering.Links) -> dict[str, object]:
    side = "LEFT" if finding.side == SIDE_BASE else "RIGHT"
    body = rendering.finding_comment(task, finding, links)
    comment = {"path": finding.path, "line": finding.line, "side": side, "body": body}
    if 0 < finding.start_line < finding.line:
        comment |= {"start_line": finding.start_line, "start_side": side}
    return comment

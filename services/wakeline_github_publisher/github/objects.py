"""The three things that a task puts on GitHub: how each is found again, and how it is created."""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

from wakeline.publisher.v1.assessment_pb2 import SIDE_BASE, Finding
from wakeline.type.v1 import receipt_pb2
from wakeline.type.v1.receipt_pb2 import ObjectKind, PublishedObject
from wakeline_github_publisher.domain import bodies
from wakeline_github_publisher.domain.task import Task
from wakeline_github_publisher.github.repository import Repository


class Found(NamedTuple):
    object: PublishedObject
    completed: bool


class Publishable(Protocol):
    kind: ClassVar[ObjectKind.ValueType]

    async def find(self) -> Found | None: ...

    async def create(self) -> Found: ...


@dataclass(frozen=True, slots=True)
class Summary:
    kind: ClassVar[ObjectKind.ValueType] = receipt_pb2.OBJECT_KIND_SUMMARY
    repository: Repository
    task: Task
    body: str

    async def find(self) -> Found | None:
        path = f"/issues/{self.task.number}/comments"
        return await _find_marked(self.kind, self.repository, path, self.task.marker("summary"))

    async def create(self) -> Found:
        path = f"/issues/{self.task.number}/comments"
        return _found(self.kind, (await self.repository.request("POST", path, body={"body": self.body})).json())


@dataclass(frozen=True, slots=True)
class Review:
    kind: ClassVar[ObjectKind.ValueType] = receipt_pb2.OBJECT_KIND_REVIEW
    repository: Repository
    task: Task
    findings: Sequence[Finding]

    async def find(self) -> Found | None:
        path = f"/pulls/{self.task.number}/reviews"
        return await _find_marked(self.kind, self.repository, path, self.task.marker("review"))

    async def create(self) -> Found:
        review = {
            "commit_id": self.task.head_sha,
            "event": "COMMENT",
            "body": bodies.review_body(self.task, len(self.findings)),
            "comments": [self._comment(finding) for finding in self.findings],
        }
        path = f"/pulls/{self.task.number}/reviews"
        return _found(self.kind, (await self.repository.request("POST", path, body=review)).json())

    async def inline_findings(self, review: PublishedObject) -> list[PublishedObject]:
        """One that GitHub does not list yet gets the review's own URL."""
        path = f"/pulls/{self.task.number}/reviews/{review.github_id}/comments"
        comments = [comment async for comment in self.repository.items(path)]
        found = []
        for finding in self.findings:
            marker = self.task.marker("finding", finding.key)
            comment: dict[str, Any] = next(
                (comment for comment in comments if bodies.carries(comment["body"], marker)), {}
            )
            found.append(
                PublishedObject(
                    kind=receipt_pb2.OBJECT_KIND_FINDING,
                    github_id=comment.get("id", 0),
                    url=comment.get("html_url", review.url),
                    finding_key=finding.key,
                )
            )
        return found

    def _comment(self, finding: Finding) -> dict[str, object]:
        side = "LEFT" if finding.side == SIDE_BASE else "RIGHT"
        body = bodies.finding_comment(self.task, finding)
        comment = {"path": finding.path, "line": finding.line, "side": side, "body": body}
        if 0 < finding.start_line < finding.line:
            comment |= {"start_line": finding.start_line, "start_side": side}
        return comment


@dataclass(frozen=True, slots=True)
class Check:
    """In progress, unless it has a verdict. Its marker is its `external_id`."""

    kind: ClassVar[ObjectKind.ValueType] = receipt_pb2.OBJECT_KIND_CHECK
    repository: Repository
    task: Task
    verdict: bodies.Verdict | None = None

    async def find(self) -> Found | None:
        app_id = self.repository.installation.settings.app_id
        # By default GitHub lists only the latest check of a name, which may be another pull request's.
        query: dict[str, str | int] = {"check_name": self.task.check_name, "app_id": app_id, "filter": "all"}
        path = f"/commits/{self.task.head_sha}/check-runs"
        async with aclosing(self.repository.items(path, query, within="check_runs")) as checks:
            async for check in checks:
                if check["external_id"] == self.task.marker("check"):
                    return _found(self.kind, check)
        return None

    async def create(self) -> Found:
        check = {"name": self.task.check_name, "head_sha": self.task.head_sha, "external_id": self.task.marker("check")}
        answer = await self.repository.request("POST", "/check-runs", body=check | self._state())
        return _found(self.kind, answer.json())

    async def complete(self, check: PublishedObject) -> None:
        """Safe to repeat, because it sends no annotations, which GitHub would append."""
        await self.repository.request("PATCH", f"/check-runs/{check.github_id}", body=self._state())

    def _state(self) -> dict[str, Any]:
        if self.verdict is None:
            return {"status": "in_progress"}
        output = {"title": self.verdict.title, "summary": self.verdict.summary}
        return {"status": "completed", "conclusion": self.verdict.conclusion, "output": output}


async def _find_marked(kind: ObjectKind.ValueType, repository: Repository, path: str, marker: str) -> Found | None:
    async with aclosing(repository.items(path)) as items:
        async for item in items:
            # Anyone can copy a marker, so only the App's own objects count.
            is_ours = (item["user"] or {}).get("login") == repository.app_login
            if is_ours and bodies.carries(item.get("body") or "", marker):
                return _found(kind, item)
    return None


def _found(kind: ObjectKind.ValueType, item: Any) -> Found:
    published = PublishedObject(kind=kind, github_id=item["id"], url=item["html_url"])
    return Found(published, completed=item.get("status") == "completed")

"""Comments and checks: how each is found again, created and edited."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from wakeline.type.v1 import receipt_pb2
from wakeline.type.v1.receipt_pb2 import ObjectKind, PublishedObject
from wakeline_github_publisher.entities import write
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.entities.write import Rank
from wakeline_github_publisher.github.repository import Repository
from wakeline_github_publisher.publishing import rendering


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
        """Safe to repeat."""


@dataclass(frozen=True, slots=True)
class Comment:
    """On the conversation, or in a review thread. Its marker also tells its rank."""

    repository: Repository
    task: Task
    slot: str
    body: str
    rank: Rank
    thread_id: int = 0

    @property
    def version(self) -> str:
        return write.version(self.rank, self.body)

    async def find(self) -> Found | None:
        ranks = {self._marker(rank): rank for rank in Rank}
        path = f"/{'pulls' if self.thread_id else 'issues'}/{self.task.number}/comments"
        marked = [
            (item, ranks.get(rendering.marker_of(item["body"]))) for item in await self.repository.own_items(path)
        ]
        found = [Found(published(self._kind, item), rank) for item, rank in marked if rank]
        return max(found, key=lambda each: each.rank, default=None)

    async def create(self) -> Found:
        number = self.task.number
        path = f"/pulls/{number}/comments/{self.thread_id}/replies" if self.thread_id else f"/issues/{number}/comments"
        answer = await self.repository.request("POST", path, body=self._content())
        return Found(published(self._kind, answer.json()), self.rank)

    async def edit(self, existing: PublishedObject) -> None:
        await self.repository.request("PATCH", comment_path(existing.github_id, self.thread_id), body=self._content())

    @property
    def _kind(self) -> ObjectKind.ValueType:
        return receipt_pb2.OBJECT_KIND_SUMMARY if self.slot == write.SUMMARY else receipt_pb2.OBJECT_KIND_COMMENT

    def _content(self) -> dict[str, str]:
        return {"body": rendering.marked(self.body, self._marker(self.rank))}

    def _marker(self, rank: Rank) -> str:
        return comment_marker(self.task, self.slot, rank)


@dataclass(frozen=True, slots=True)
class Check:
    """In progress, unless it has a verdict. Its marker is its `external_id`."""

    repository: Repository
    task: Task
    links: rendering.Links
    verdict: rendering.Verdict | None = None
    rank: Rank = Rank.PROGRESS
    slot: str = write.CHECK

    @property
    def version(self) -> str:
        return write.version(self.rank, self.verdict)

    async def find(self) -> Found | None:
        app_id = self.repository.installation.settings.app_id
        # By default GitHub lists only the latest check of a name, which may be another pull request's.
        query: dict[str, str | int] = {"check_name": self.task.check_name, "app_id": app_id, "filter": "all"}
        checks = self.repository.items(f"/commits/{self.task.head_sha}/check-runs", query, within="check_runs")
        ours = [check async for check in checks if check["external_id"] == self.task.marker("check")]
        if not ours:
            return None
        if ours[0]["status"] != "completed":
            rank = Rank.PROGRESS
        else:
            rank = Rank.FAILURE if ours[0]["output"]["title"] == rendering.INCOMPLETE else Rank.VERDICT
        return Found(published(receipt_pb2.OBJECT_KIND_CHECK, ours[0]), rank)

    async def create(self) -> Found:
        check = {"name": self.task.check_name, "head_sha": self.task.head_sha, "external_id": self.task.marker("check")}
        answer = await self.repository.request("POST", "/check-runs", body=check | self._state())
        return Found(published(receipt_pb2.OBJECT_KIND_CHECK, answer.json()), self.rank)

    async def edit(self, existing: PublishedObject) -> None:
        # It sends no annotations, which GitHub would append on a repeat.
        await self.repository.request("PATCH", f"/check-runs/{existing.github_id}", body=self._state())

    def _state(self) -> dict[str, Any]:
        details = {"details_url": url} if (url := self.links.run(self.task)) else {}
        if self.verdict is None:
            return {"status": "in_progress", **details}
        output = {"title": self.verdict.title, "summary": self.verdict.summary}
        return {"status": "completed", "conclusion": self.verdict.conclusion, "output": output, **details}


def comment_marker(task: Task, slot: str, rank: Rank) -> str:
    return (
        task.marker("summary")
        if rank is Rank.VERDICT and slot == write.SUMMARY
        else task.marker("comment", slot, rank.name)
    )


def comment_path(comment_id: int, thread_id: int) -> str:
    return f"/{'pulls' if thread_id else 'issues'}/comments/{comment_id}"


def published(kind: ObjectKind.ValueType, item: Any) -> PublishedObject:
    return PublishedObject(kind=kind, github_id=item["id"], url=item.get("html_url", ""))

"""The writes around a result: the reaction, what a run left open, and duplicates."""

import contextlib
from dataclasses import dataclass, replace
from functools import partial

from wakeline.publisher.v1 import task_pb2
from wakeline.type.v1.receipt_pb2 import OBJECT_KIND_REACTION, Receipt
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher.entities import write
from wakeline_github_publisher.entities.task import NEEDS_NO_VERDICT, Task
from wakeline_github_publisher.entities.write import Rank
from wakeline_github_publisher.github.errors import GitHubRefused, unless_missing
from wakeline_github_publisher.github.repository import Repository
from wakeline_github_publisher.publishing import rendering
from wakeline_github_publisher.publishing.comments_and_checks import (
    Check,
    Comment,
    comment_marker,
    comment_path,
    published,
)
from wakeline_github_publisher.publishing.idempotent_writer import Deleted, Ledger
from wakeline_github_publisher.publishing.reviews import Review, Reviews
from wakeline_github_publisher.store import activity_log, queue, threads


@dataclass(frozen=True, slots=True)
class Tidying:
    lease: Lease
    task: Task
    repository: Repository
    ledger: Ledger
    links: rendering.Links

    async def react(self) -> None:
        """GitHub keeps one reaction of a kind for each user, so a repeat only gives its id again."""
        await self.ledger.save(replace(self.ledger[write.REACTION], sends=1))
        send = partial(self.repository.request, "POST", self._reactions, body={"content": "eyes"})
        reaction = published(OBJECT_KIND_REACTION, (await self.ledger.act("reaction", send)).json())
        await self.ledger.save(replace(self.ledger[write.REACTION], published=Receipt(objects=[reaction])))

    async def clean_up(self, conclusion: str) -> None:
        task = self.task
        if task.status in (task_pb2.TASK_STATUS_FAILED, task_pb2.TASK_STATUS_CANCELLED):
            notice = rendering.failure(task, self.links)
            if conclusion:
                title = rendering.SUPERSEDED if task.reason == "superseded" else rendering.INCOMPLETE
                if task.reason == "superseded":
                    # It has the same name as the later review's check, and must not contradict it.
                    async with self.lease.transaction() as tx:
                        conclusion = await queue.standing_conclusion(tx, task) or conclusion
                check = Check(
                    self.repository,
                    task,
                    self.links,
                    rendering.Verdict(conclusion, title, notice),
                    Rank.FAILURE,
                )
                # A commit that nobody waits on needs no check of its own, only not to be left with one that spins.
                await self.ledger.put(check, create=task.reason not in NEEDS_NO_VERDICT)
            for thread_id in {0, task.thread_id}:
                if (slot := write.progress_slot(thread_id)) in self.ledger.slots:
                    with contextlib.suppress(Deleted):
                        await self.ledger.put(
                            Comment(self.repository, task, slot, notice, Rank.FAILURE, thread_id), create=False
                        )
        await self._remove_reaction()

    async def sweep(self) -> None:
        """Keeps the object that the receipt names. A review cannot be deleted, so a second one is reported."""
        resent = [self.ledger[slot] for slot in self.ledger.slots if self.ledger[slot].sends > 1]
        kept = {each.object.github_id for each in resent if each.object}
        comments = {comment_marker(self.task, each.slot, rank) for each in resent if each.object for rank in Rank}
        for place in ("issues",) if self.task.is_on_issue else ("issues", "pulls"):
            for item in await self.repository.own_items(f"/{place}/{self.task.number}/comments"):
                if rendering.marker_of(item["body"]) in comments and item["id"] not in kept:
                    await self._delete(f"/{place}/comments/{item['id']}", "delete duplicate comment")
                    await self._note("duplicate_comment_deleted", item["html_url"])
        if self.task.is_on_issue:
            return
        reviews = Reviews(self.repository, self.task, self.links)
        if ours := self.ledger[write.REVIEW].object:
            # The threads that GitHub did not yet list when they were published.
            listed = [thread.github_id for thread in await reviews.threads(ours.github_id)]
            async with self.lease.transaction() as tx:
                await threads.add_missing(tx, self.task, listed)
        markers = {Review(reviews, each.slot).marker for each in resent if each.object}
        for review in await reviews.own():
            if rendering.marker_of(review["body"]) in markers and review["id"] not in kept:
                await self._note("duplicate_review", review["html_url"])

    @property
    def _reactions(self) -> str:
        return f"{comment_path(self.task.comment_id, self.task.thread_id)}/reactions"

    async def _remove_reaction(self) -> None:
        known = self.ledger[write.REACTION]
        if known.sends and not known.object:
            # Its answer was lost, and reacting again is the only way to learn its id.
            with contextlib.suppress(GitHubRefused):
                await self.react()
        if reaction := self.ledger[write.REACTION].object:
            await self._delete(f"{self._reactions}/{reaction.github_id}", "remove reaction")

    async def _delete(self, path: str, what: str) -> None:
        with unless_missing():
            await self.ledger.act(what, partial(self.repository.request, "DELETE", path))

    async def _note(self, action: str, url: str) -> None:
        async with self.lease.transaction() as tx:
            await activity_log.note(tx, self.task, action, url)

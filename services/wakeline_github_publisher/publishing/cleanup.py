"""Adds and removes a task's reaction, closes a failed task's check and comments, and sweeps for duplicates."""

import contextlib
from dataclasses import dataclass, replace
from functools import partial

from wakeline.publisher.v1 import task_pb2
from wakeline.type.v1.receipt_pb2 import OBJECT_KIND_REACTION, Receipt
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher.entities import github_write, markers
from wakeline_github_publisher.entities.github_write import Rank
from wakeline_github_publisher.entities.task import OBSOLETE_REASONS, Task
from wakeline_github_publisher.github.errors import GitHubRefused, ignore_not_found
from wakeline_github_publisher.github.repository_client import Repository
from wakeline_github_publisher.publishing import rendering
from wakeline_github_publisher.publishing.github_objects import (
    Check,
    Comment,
    Review,
    Reviews,
    comment_marker,
    comment_path,
    published,
)
from wakeline_github_publisher.publishing.idempotent_writer import IdempotentWriter
from wakeline_github_publisher.publishing.retry_policy import CommentDeleted
from wakeline_github_publisher.store import activity_log, threads
from wakeline_github_publisher.store.queries import publications


@dataclass(frozen=True, slots=True)
class Cleanup:
    lease: Lease
    task: Task
    repository: Repository
    writer: IdempotentWriter
    links: rendering.Links

    async def add_reaction(self) -> None:
        """Adds the "eyes" reaction to the triggering comment. GitHub treats a repeat as the same reaction."""
        await self.writer.save(replace(self.writer[github_write.REACTION], sends=1))
        send = partial(self.repository.request, "POST", self._reactions, body={"content": "eyes"})
        reaction = published(OBJECT_KIND_REACTION, (await self.writer.send_repeatable("reaction", send)).json())
        await self.writer.save(replace(self.writer[github_write.REACTION], published=Receipt(objects=[reaction])))

    async def clean_up(self, conclusion: str) -> None:
        task = self.task
        if task.status in (task_pb2.TASK_STATUS_FAILED, task_pb2.TASK_STATUS_CANCELLED):
            notice = rendering.failure_notice(task, self.links)
            if conclusion:
                title = rendering.failure_title(task)
                if task.reason == "superseded":
                    # This check has the same name as the later review's check, and must not contradict it.
                    async with self.lease.transaction() as tx:
                        conclusion = await publications.latest_conclusion(tx, task) or conclusion
                check = Check(
                    self.repository, task, self.links, rendering.Verdict(conclusion, title, notice), Rank.FAILURE
                )
                # An obsolete commit needs no new check, but an existing one must not stay in progress.
                await self.writer.upsert(check, create=task.reason not in OBSOLETE_REASONS)
            for thread_id in {0, task.thread_id}:
                if (slot := github_write.progress_slot(thread_id)) in self.writer.by_slot:
                    with contextlib.suppress(CommentDeleted):
                        await self.writer.upsert(
                            Comment(self.repository, task, slot, notice, Rank.FAILURE, thread_id), create=False
                        )
        await self._remove_reaction()

    async def sweep(self) -> None:
        """Deletes duplicate comments that a resend created. A duplicate review cannot be deleted, and is logged."""
        resent = [each for each in self.writer.by_slot.values() if each.sends > 1]
        kept = {each.object.github_id for each in resent if each.object}
        comments = {comment_marker(self.task, each.slot, rank) for each in resent if each.object for rank in Rank}
        for place in ("issues",) if self.task.is_on_issue else ("issues", "pulls"):
            for item in await self.repository.own_items(f"/{place}/{self.task.number}/comments"):
                if markers.marker_of(item["body"]) in comments and item["id"] not in kept:
                    await self._delete(f"/{place}/comments/{item['id']}", "delete duplicate comment")
                    await self._log_activity("duplicate_comment_deleted", item["html_url"])
        if self.task.is_on_issue:
            return
        reviews = Reviews(self.repository, self.task, self.links)
        if ours := self.writer[github_write.REVIEW].object:
            # Record the threads that GitHub did not list yet when the review was published.
            listed = [thread.github_id for thread in await reviews.threads(ours.github_id)]
            async with self.lease.transaction() as tx:
                await threads.add_missing(tx, self.task, listed)
        resent_reviews = {Review(reviews, each.slot).marker for each in resent if each.object}
        for review in await reviews.list_own():
            if markers.marker_of(review["body"]) in resent_reviews and review["id"] not in kept:
                await self._log_activity("duplicate_review", review["html_url"])

    @property
    def _reactions(self) -> str:
        return f"{comment_path(self.task.comment_id, self.task.thread_id)}/reactions"

    async def _remove_reaction(self) -> None:
        known = self.writer[github_write.REACTION]
        if known.sends and not known.object:
            # The response was lost, and adding the reaction again is the only way to learn its id.
            with contextlib.suppress(GitHubRefused):
                await self.add_reaction()
        if reaction := self.writer[github_write.REACTION].object:
            await self._delete(f"{self._reactions}/{reaction.github_id}", "remove reaction")

    async def _delete(self, path: str, description: str) -> None:
        with ignore_not_found():
            await self.writer.send_repeatable(description, partial(self.repository.request, "DELETE", path))

    async def _log_activity(self, action: str, url: str) -> None:
        async with self.lease.transaction() as tx:
            await activity_log.record(tx, self.task, action, url)

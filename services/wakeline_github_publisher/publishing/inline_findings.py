"""Posts an assessment's findings as inline review comments, and closes the threads of findings that were fixed."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from wakeline.publisher.v1.assessment_pb2 import Finding
from wakeline.type.v1.receipt_pb2 import Receipt
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher.entities import github_write, markers
from wakeline_github_publisher.entities.review_thread import Discussion
from wakeline_github_publisher.github import review_threads
from wakeline_github_publisher.github.errors import AccessWithdrawn, GitHubRefused, QueryFailed, ignore_not_found
from wakeline_github_publisher.publishing import rendering
from wakeline_github_publisher.publishing.assessment_rules import MAX_INLINE_FINDINGS
from wakeline_github_publisher.publishing.github_objects import Comment, Review, Reviews, Thread, finding_object
from wakeline_github_publisher.publishing.idempotent_writer import IdempotentWriter
from wakeline_github_publisher.publishing.rendering import Placement
from wakeline_github_publisher.publishing.retry_policy import WriteRejected
from wakeline_github_publisher.store import threads

# After GitHub has rejected this many reviews, all the findings go into the summary instead.
_MAX_REJECTED_REVIEWS = 2


@dataclass(frozen=True, slots=True)
class InlineFindings:
    lease: Lease
    writer: IdempotentWriter
    reviews: Reviews

    async def earlier_threads(self) -> dict[str, Thread]:
        """Returns the reviewer's open threads from other reviews. Asks GitHub: a restored database may lack some."""
        ours = (await self.writer.find_existing(Review(self.reviews, github_write.REVIEW))).object
        others = {review["id"] for review in await self.reviews.list_own() if review["state"] != "PENDING"}
        others -= {ours.github_id if ours else 0}
        found = [thread for thread in await self.reviews.threads() if thread.review_id in others] if others else []
        async with self.lease.transaction() as tx:
            done = await threads.resolved(tx, self.reviews.task, [thread.github_id for thread in found])
        if found and self.reviews.repository.installation.is_job:
            done |= await review_threads.closed_by_jobs(self.reviews.repository, self.reviews.task.number)
        return {thread.marker: thread for thread in found if thread.github_id not in done}

    async def publish(self, findings: Sequence[Finding], earlier: dict[str, Thread], *, inline: bool) -> Placement:
        task = self.reviews.task
        carried = [(each, earlier[marker]) for each in findings if (marker := task.finding_marker(each.key)) in earlier]
        new = [each for each in findings if task.finding_marker(each.key) not in earlier]
        in_diff = [each for each in new if not each.outside_diff]
        posted = await self._post_review(in_diff[:MAX_INLINE_FINDINGS] if inline else [])

        known = self.writer[github_write.REVIEW]
        objects = [finding_object(finding, thread) for finding, thread in carried]
        if known.object:
            listed = await self._threads_of(known.object.github_id)
            if self.reviews.repository.installation.is_job and not known.sends:
                # An earlier job posted the review, and only its threads show which findings GitHub took inline.
                posted = [each for each in posted if task.finding_marker(each.key) in listed]
            if len(listed) < len(posted):
                await self.writer.schedule_sweep()
            # A finding whose thread GitHub does not list yet gets the review's own URL.
            own = [finding_object(each, listed.get(task.finding_marker(each.key)), known.object.url) for each in posted]
            objects = [known.object, *own, *objects]
        if objects:
            await self.writer.save(replace(known, published=Receipt(objects=objects)))
            async with self.lease.transaction() as tx:
                ids = {each.github_id for each in objects if each.finding_key and each.github_id}
                await threads.save(tx, task, ids, resolved=False)
        others = [each for each in new if each not in posted]
        thread_urls = {each.finding_key: each.url for each in objects if each.finding_key}
        return Placement(posted, [finding for finding, _ in carried], others, thread_urls)

    async def close_fixed_threads(
        self, fixed: Sequence[Thread], discussion: Discussion | None, *, may_resolve: bool
    ) -> None:
        """Resolves or answers the threads of findings that a review omits. A rejected finding's is left alone."""
        repository, task = self.reviews.repository, self.reviews.task
        listed = {each.comment_id: each for each in (discussion.threads if discussion else ())}
        for thread in fixed:
            known = listed.get(thread.github_id)
            if known and known.is_rejected():
                continue
            is_resolved = (
                known is not None and may_resolve and (known.is_resolved or await self._resolve(known.node_id))
            )
            # The reply is also how a later job knows that the thread is closed.
            if not is_resolved or repository.installation.is_job:
                slot = f"fixed:{thread.github_id}"
                reply = Comment(repository, task, slot, markers.FIXED, github_write.Rank.ANSWER, thread.github_id)
                # A locked or deleted thread must not stop the check from getting its conclusion.
                with contextlib.suppress(GitHubRefused, WriteRejected):
                    await self.writer.create_once(reply)
            async with self.lease.transaction() as tx:
                await threads.save(tx, task, [thread.github_id], resolved=True)

    async def discard_pending(self) -> None:
        """Deletes any pending review that the App left behind, because it makes GitHub refuse the App's next review."""
        for review_id in await self.reviews.pending_ids():
            await self._discard(review_id)

    async def _threads_of(self, review_id: int) -> dict[str, Thread]:
        # A review that was only just created may not be found yet.
        with ignore_not_found():
            return {thread.marker: thread for thread in await self.reviews.threads(review_id)}
        return {}

    async def _resolve(self, node_id: str) -> bool:
        try:
            resolve = partial(review_threads.resolve, self.reviews.repository, node_id)
            await self.writer.send_repeatable("resolve thread", resolve)
        except (GitHubRefused, AccessWithdrawn, QueryFailed):
            return False
        return True

    async def _post_review(self, findings: Sequence[Finding]) -> list[Finding]:
        """Posts one review with the findings whose line anchors GitHub accepts, and returns those findings."""
        while True:
            known = self.writer[github_write.REVIEW]
            wanted = [finding for finding in findings if finding.key not in known.refused_keys]
            if known.object or not wanted:
                return wanted if known.object else []
            if not known.rejected:
                await self.discard_pending()
                body = rendering.review_body(self.reviews.task, len(wanted))
                await self.writer.create_once(Review(self.reviews, github_write.REVIEW, body, findings=wanted))
                return wanted
            # GitHub fails a whole review for one anchor, and does not say which.
            refused = wanted if known.sends >= _MAX_REJECTED_REVIEWS else await self._find_refused(wanted)
            keys = [*known.refused_keys, *(finding.key for finding in refused)]
            await self.writer.save(replace(known, refused_keys=keys, rejected=False, settle_time=None))

    async def _find_refused(self, findings: Sequence[Finding]) -> list[Finding]:
        """Finds the findings whose line anchors GitHub refuses, by bisecting with invisible draft reviews."""
        self.reviews.clear_cache()
        await self.discard_pending()
        try:
            draft_id = await self.writer.send_repeatable("draft review", partial(self.reviews.create_draft, findings))
        except GitHubRefused as refusal:
            if refusal.status_code != 422:
                raise
            if len(findings) == 1:
                return list(findings)
            half = len(findings) // 2
            return [*await self._find_refused(findings[:half]), *await self._find_refused(findings[half:])]
        await self._discard(draft_id)
        return []

    async def _discard(self, review_id: int) -> None:
        with ignore_not_found():
            await self.writer.send_repeatable("discard pending review", partial(self.reviews.discard, review_id))

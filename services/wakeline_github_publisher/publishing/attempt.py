"""Makes one attempt to publish a publication to GitHub, resuming after the writes of earlier attempts."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from wakeline.publisher.v1 import service_pb2
from wakeline.publisher.v1.assessment_pb2 import Assessment, Finding
from wakeline.publisher.v1.connection_pb2 import CiJob
from wakeline.type.v1 import receipt_pb2
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher.entities import github_write
from wakeline_github_publisher.entities.github_write import Rank
from wakeline_github_publisher.entities.publication import Publication
from wakeline_github_publisher.entities.task import PASSING_CONCLUSIONS, Task, Tool
from wakeline_github_publisher.errors import Superseded
from wakeline_github_publisher.github import pull_requests
from wakeline_github_publisher.github.repository_client import Repository
from wakeline_github_publisher.publishing import dismissal, earlier_jobs, rendering
from wakeline_github_publisher.publishing.assessment_rules import publishable_findings, withheld
from wakeline_github_publisher.publishing.cleanup import Cleanup
from wakeline_github_publisher.publishing.github_objects import Check, Comment, Review, Reviews
from wakeline_github_publisher.publishing.idempotent_writer import IdempotentWriter
from wakeline_github_publisher.publishing.inline_findings import InlineFindings
from wakeline_github_publisher.publishing.merge_group_check import MergeGroupCheck
from wakeline_github_publisher.publishing.redaction import redacted_request
from wakeline_github_publisher.publishing.retry_policy import OutcomeUnknown
from wakeline_github_publisher.store import writes
from wakeline_github_publisher.store.queries import publications
from wakeline_github_publisher.tasks.authorization import Authorization


@dataclass(frozen=True, slots=True)
class Attempt:
    lease: Lease
    publication: Publication
    # A snapshot from the start of the attempt. The writer checks its preconditions again before each write.
    authorization: Authorization
    task: Task
    repository: Repository
    writer: IdempotentWriter
    links: rendering.Links

    async def run(self) -> None:
        cleanup = Cleanup(self.lease, self.task, self.repository, self.writer, self.links)
        job = self.authorization.connection.job
        # A job shows its own progress and failure, and would leave a check in progress for ever if it were killed.
        if job and (job.read_only or self.publication.kind == receipt_pb2.PUBLICATION_KIND_CHECK_START):
            return
        match self.publication.kind:
            case receipt_pb2.PUBLICATION_KIND_CHECK_START:
                await self.writer.create_once(Check(self.repository, self.task, self.links))
            case receipt_pb2.PUBLICATION_KIND_ASSESSMENT:
                await self._publish_assessment((await self._redacted_request()).assessment)
            case receipt_pb2.PUBLICATION_KIND_COMMENT:
                await self._publish_comment(await self._redacted_request())
            case receipt_pb2.PUBLICATION_KIND_FORMAL_REVIEW:
                await self._publish_formal_review(await self._redacted_request())
            case receipt_pb2.PUBLICATION_KIND_REACTION:
                await cleanup.add_reaction()
            case receipt_pb2.PUBLICATION_KIND_CLEANUP:
                await cleanup.clean_up("" if job else self.publication.conclusion)
            case receipt_pb2.PUBLICATION_KIND_SWEEP:
                await cleanup.sweep()
            case receipt_pb2.PUBLICATION_KIND_MERGE_GROUP:
                connection = self.authorization.connection
                check = MergeGroupCheck(self.lease, connection, self.task, self.repository, self.writer, self.links)
                await check.publish(self.publication)

    async def _redacted_request(self) -> Any:
        """Redacts the stored request again, in case an older release that knew fewer kinds of secret stored it."""
        return await asyncio.to_thread(redacted_request, self.publication.request)

    async def _publish_assessment(self, assessment: Assessment) -> None:
        # The review goes first, because the summary takes in the findings that could not go inline.
        # The check is concluded last, because people take it to mean that the rest is there.
        task, policy, ignored = self.task, self.authorization.policy, self.authorization.ignored
        # Paths that the task's policy snapshot ignores were refused at submission, so only newer globs need this.
        has_new_globs = list(policy.ignored_paths) != list(task.policy.ignored_paths)
        hidden = (
            ignored.names(await pull_requests.changed_files(self.repository, task.number)) if has_new_globs else set()
        )
        withheld_reasons = withheld(assessment, policy, ignored, hidden)
        if withheld_reasons != self.publication.withheld:
            async with self.lease.transaction() as tx:
                await publications.update(tx, self.publication, withheld=withheld_reasons)
        findings = InlineFindings(self.lease, self.writer, Reviews(self.repository, task, self.links))
        await self._wait_until_earlier_reviews_are_listed(findings.reviews)
        earlier = await findings.earlier_threads()
        publishable, job = publishable_findings(assessment, withheld_reasons), self.authorization.connection.job
        if job:
            await self._store_before_posting(job, assessment, publishable)
        elif not self.publication.run_id:
            # A verdict that is carried over has its summary and threads already. Only the check is missing.
            placed = await findings.publish(publishable, earlier, inline=False)
            verdict = rendering.check_verdict(task, assessment, self.publication.conclusion, self.links, placed.others)
            await self._conclude(verdict, note=rendering.carried_over_notice(task))
            return
        placed = await findings.publish(publishable, earlier, inline=policy.publish_inline)

        if policy.publish_summary:
            summary = rendering.summary(task, assessment, placed, self.links)
            await self.writer.upsert(Comment(self.repository, task, github_write.SUMMARY, summary, Rank.VERDICT))
        elif self.writer[github_write.SUMMARY].object and self.writer[github_write.SUMMARY].rank < Rank.ANSWER:
            pointer = rendering.see_check_notice(task, self.links)
            await self.writer.upsert(Comment(self.repository, task, github_write.SUMMARY, pointer, Rank.VERDICT))

        if assessment.complete and policy.publish_inline:
            reported = {task.finding_marker(finding.key) for finding in assessment.findings}
            fixed = [each for marker, each in earlier.items() if marker not in reported and not ignored.path(each.path)]
            # A job's permissions are unknown, so it tries.
            may_resolve = bool(job) or self.authorization.connection.permissions.get("contents") == "write"
            await findings.close_fixed_threads(fixed, may_resolve=may_resolve)

        unplaced = () if policy.publish_summary else placed.others
        verdict = rendering.check_verdict(task, assessment, self.publication.conclusion, self.links, unplaced)
        text = earlier_jobs.check_text(job, assessment, publishable, is_posted=True) if job else ""
        # An advisory reviewer's conclusion is the same whatever it found, so the score decides.
        is_clean = verdict.conclusion in PASSING_CONCLUSIONS and assessment.score >= task.policy.passing_score
        requests = dismissal.Dismissal(self.lease, self.authorization.connection, self.writer, findings.reviews)
        still_blocks = is_clean and not await requests.dismiss_all()
        await self._conclude(verdict, note=dismissal.REFUSED if still_blocks else "", text=text)

    async def _store_before_posting(self, job: CiJob, assessment: Assessment, findings: Sequence[Finding]) -> None:
        """Creates a job's check first, so that if the job is killed, its re-run posts the rest of the same review."""
        if text := earlier_jobs.check_text(job, assessment, findings, is_posted=False):
            verdict = rendering.check_verdict(self.task, assessment, self.publication.conclusion, self.links, findings)
            check = Check(self.repository, self.task, self.links, rendering.unposted(verdict), Rank.PROGRESS, text=text)
            await self.writer.create_once(check)

    async def _wait_until_earlier_reviews_are_listed(self, reviews: Reviews) -> None:
        """Waits out GitHub's lag, or findings would get a second thread and a request for changes would be missed."""
        settle_time = self.publication.create_time + self.writer.settle_window
        if self.writer.began < settle_time:
            async with self.lease.transaction() as tx:
                posted = await writes.earlier_review_ids(tx, self.task)
            if posted - {review["id"] for review in await reviews.list_own()}:
                raise OutcomeUnknown(settle_time, failed=False)

    async def _conclude(self, verdict: rendering.Verdict, *, note: str, text: str = "") -> None:
        verdict = replace(verdict, summary=f"{note}\n\n{verdict.summary}") if note else verdict
        await self.writer.upsert(Check(self.repository, self.task, self.links, verdict, Rank.VERDICT, text=text))

    async def _publish_comment(self, request: service_pb2.CommentRequest | service_pb2.UpdateCommentRequest) -> None:
        rank = Rank.ANSWER if request.phase == service_pb2.PHASE_FINAL else Rank.PROGRESS
        publication = self.publication
        comment = Comment(
            self.repository,
            self.task,
            publication.slot,
            rendering.plain_comment(request.body),
            rank,
            publication.thread_id,
        )
        # An update never creates the comment, whose own call may have been rejected.
        written = await self.writer.upsert(comment, create=publication.tool == Tool.COMMENT)
        if written.object is None:
            raise Superseded("The comment to be updated was not posted.")
        if written.rank > rank:
            raise Superseded("The comment already has a more final text.")

    async def _publish_formal_review(self, request: service_pb2.SubmitFormalReviewRequest) -> None:
        reviews = Reviews(self.repository, self.task, self.links)
        event = "APPROVE" if request.decision == service_pb2.DECISION_APPROVE else "REQUEST_CHANGES"
        review = Review(reviews, self.publication.slot, rendering.plain_comment(request.body), event)
        if not (await self.writer.find_existing(review)).object:
            await InlineFindings(self.lease, self.writer, reviews).discard_pending()
            await self.writer.create_once(review)

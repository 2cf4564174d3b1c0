"""Publishes an assessment's findings, summary and check, and later changes that check's conclusion."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from wakeline._scores import without_findings
from wakeline.publisher.v1.assessment_pb2 import Assessment, Finding
from wakeline.publisher.v1.connection_pb2 import CiJob
from wakeline.type.v1 import receipt_pb2
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher.entities import github_write
from wakeline_github_publisher.entities.github_write import Rank
from wakeline_github_publisher.entities.publication import Publication
from wakeline_github_publisher.entities.review_thread import ReviewThread
from wakeline_github_publisher.entities.task import PASSING_CONCLUSIONS, Task
from wakeline_github_publisher.errors import Superseded
from wakeline_github_publisher.github import pull_requests
from wakeline_github_publisher.github.repository_client import Repository
from wakeline_github_publisher.outcomes import records
from wakeline_github_publisher.outcomes.discussion_reader import LASTING_ERRORS, TEMPORARY_ERRORS, DiscussionReader
from wakeline_github_publisher.outcomes.rejections import Rejections
from wakeline_github_publisher.publishing import assessment_rules, dismissal, earlier_jobs, rendering
from wakeline_github_publisher.publishing.assessment_rules import publishable_findings, rejected_keys, withheld
from wakeline_github_publisher.publishing.github_objects import Check, Comment, Reviews, Thread
from wakeline_github_publisher.publishing.idempotent_writer import IdempotentWriter
from wakeline_github_publisher.publishing.inline_findings import InlineFindings
from wakeline_github_publisher.publishing.redaction import redacted_request
from wakeline_github_publisher.publishing.retry_policy import OutcomeUnknown
from wakeline_github_publisher.store import findings as finding_store
from wakeline_github_publisher.store import review_history, writes
from wakeline_github_publisher.store.queries import publications
from wakeline_github_publisher.tasks.authorization import Authorization

_ATTEMPTS_TO_READ_REJECTIONS = 3


@dataclass(frozen=True, slots=True)
class VerdictWriter:
    lease: Lease
    publication: Publication
    authorization: Authorization
    task: Task
    repository: Repository
    writer: IdempotentWriter
    links: rendering.Links

    async def run(self) -> None:
        if self.publication.kind == receipt_pb2.PUBLICATION_KIND_CHECK_UPDATE:
            await self._update_check()
        else:
            await self._publish_assessment(await _redacted_assessment(self.publication))

    async def _publish_assessment(self, assessment: Assessment) -> None:
        # The review goes first, because the summary takes in the findings that could not go inline.
        # The check is concluded last, because people take it to mean that the rest is there.
        task, policy, job = self.task, self.authorization.policy, self.authorization.connection.job
        findings = InlineFindings(self.lease, self.writer, Reviews(self.repository, task, self.links))
        await self._wait_until_earlier_reviews_are_listed(findings.reviews)
        earlier = await findings.earlier_threads()
        rejections = await self._read_rejections(earlier.values())
        repeats, reused = await self._apply(rejections, assessment) if rejections else ({}, set())
        # A rejected thread is no place for another finding, which nobody would see there or be able to reject.
        earlier = {marker: thread for marker, thread in earlier.items() if thread.github_id not in reused}
        publication = await self._decide(assessment, repeats)
        standing, publishable = (
            without_findings(assessment, repeats),
            publishable_findings(assessment, publication.withheld),
        )
        note = rendering.rejections_notice(assessment, standing)
        # A verdict that is carried over has its summary and threads already. Only the check is missing.
        is_carried_over = not (job or publication.run_id)
        if job:
            await self._store_before_posting(job, standing, publication.conclusion, publishable)
        placed = await findings.publish(publishable, earlier, inline=policy.publish_inline and not is_carried_over)
        if not is_carried_over:
            await self._publish_summary(standing, placed, note)
        if assessment.complete and policy.publish_inline and not is_carried_over:
            reported = {task.finding_marker(finding.key) for finding in assessment.findings}
            ignored = self.authorization.ignored
            fixed = [each for marker, each in earlier.items() if marker not in reported and not ignored.path(each.path)]
            # A job's permissions are unknown, so it tries.
            may_resolve = bool(job) or self.authorization.connection.permissions.get("contents") == "write"
            discussion = rejections.discussion if rejections else None
            await findings.close_fixed_threads(fixed, discussion, may_resolve=may_resolve)
        if not job:
            await self._record(assessment, publishable, placed, repeats)

        unplaced = () if policy.publish_summary and not is_carried_over else placed.others
        verdict = rendering.check_verdict(task, standing, publication.conclusion, self.links, unplaced)
        text = earlier_jobs.check_text(job, standing, publishable, is_posted=True) if job else ""
        origin = rendering.carried_over_notice(task) if is_carried_over else ""
        await self._conclude(verdict, standing, findings.reviews, notes=[origin, note], text=text)

    async def _read_rejections(self, open_threads: Collection[Thread]) -> Rejections | None:
        """Returns what maintainers have decided in earlier reviews' threads, or None if GitHub does not say."""
        if not open_threads:
            return None
        try:
            return await DiscussionReader(self.lease.transaction, self.repository, self.task).rejections()
        except LASTING_ERRORS:
            return None
        except TEMPORARY_ERRORS:
            # The review waits a little, and only where a rejection is likely. A later read corrects the check.
            async with self.lease.transaction() as tx:
                is_likely = await finding_store.has_rejected(tx, self.task)
            is_likely |= any(thread.has_thumbs_down for thread in open_threads)
            if is_likely and self.publication.attempts < _ATTEMPTS_TO_READ_REJECTIONS:
                raise
            return None

    async def _apply(self, rejections: Rejections, assessment: Assessment) -> tuple[dict[str, ReviewThread], set[int]]:
        """Returns the thread that each repeat repeats, and the ids of rejected threads whose key is reused."""
        async with self.lease.transaction() as tx:
            thread_ids = await review_history.thread_ids(tx, self.task, self.publication)
        repeats = await asyncio.to_thread(rejections.repeated_in, assessment, thread_ids)
        if reused := await asyncio.to_thread(rejections.with_reused_keys, assessment, repeats):
            async with self.lease.transaction() as tx:
                await records.free_keys(tx, self.task.subject, reused)
        return repeats, {thread.comment_id for thread in reused}

    async def _decide(self, assessment: Assessment, rejected: Collection[str]) -> Publication:
        """Stores which findings are withheld now, and the conclusion that the others give."""
        task, publication = self.task, self.publication
        policy, ignored = self.authorization.policy, self.authorization.ignored
        # Paths that the task's policy snapshot ignores were refused at submission, so only newer globs need this.
        has_new_globs = list(policy.ignored_paths) != list(task.policy.ignored_paths)
        hidden = (
            ignored.names(await pull_requests.changed_files(self.repository, task.number)) if has_new_globs else set()
        )
        reasons, conclusion = withheld(assessment, policy, ignored, hidden, rejected), publication.conclusion
        if rejected or rejected_keys(assessment, publication.withheld):
            conclusion = assessment_rules.conclusion(without_findings(assessment, rejected), task.policy)
        if (reasons, conclusion) == (publication.withheld, publication.conclusion):
            return publication
        async with self.lease.transaction() as tx:
            return await publications.update(tx, publication, withheld=reasons, conclusion=conclusion)

    async def _publish_summary(self, assessment: Assessment, placed: rendering.Placement, note: str) -> None:
        task, known = self.task, self.writer[github_write.SUMMARY]
        if self.authorization.policy.publish_summary:
            text = rendering.summary(task, assessment, placed, self.links, note)
        elif known.object and known.rank < Rank.ANSWER:
            text = rendering.see_check_notice(task, self.links)
        else:
            return
        await self.writer.upsert(Comment(self.repository, task, github_write.SUMMARY, text, Rank.VERDICT))

    async def _record(
        self,
        assessment: Assessment,
        published: Sequence[Finding],
        placed: rendering.Placement,
        repeats: Mapping[str, ReviewThread],
    ) -> None:
        publication, run = self.publication, self.authorization.attachment
        keys = (finding.key for finding in assessment.findings)
        review = records.PublishedReview(
            task=self.task,
            publication=publication,
            model=run.model if run else "",
            published=published,
            excerpts=dict(zip(keys, assessment_rules.read_excerpts(publication.excerpts), strict=False)),
            thread_urls=placed.thread_urls,
            repeats=repeats,
            reported=assessment.findings if assessment.complete and run else None,
            is_ignored=self.authorization.ignored.path,
        )
        async with self.lease.transaction() as tx:
            await records.record_review(tx, review)

    async def _update_check(self) -> None:
        """Gives a published review's check the conclusion that follows from a later change of its rejections."""
        update, task = self.publication, self.task
        async with self.lease.transaction() as tx:
            reviewed = await review_history.assessment_of(tx, update)
            latest = await review_history.latest_check_update(tx, update)
        if reviewed is None or latest is None or latest.publication_id != update.publication_id:
            raise Superseded("The rejected findings have changed again.")
        assessment = await _redacted_assessment(reviewed)
        standing = without_findings(assessment, rejected_keys(assessment, update.withheld))
        with_threads = {each.finding_key for each in self.writer[github_write.REVIEW].published.objects}
        unplaced = [each for each in publishable_findings(assessment, update.withheld) if each.key not in with_threads]
        has_summary = self.authorization.policy.publish_summary and reviewed.run_id
        verdict = rendering.check_verdict(
            task, standing, update.conclusion, self.links, () if has_summary else unplaced
        )
        origin = "" if reviewed.run_id else rendering.carried_over_notice(task)
        notes = [origin, rendering.rejections_notice(assessment, standing)]
        await self._conclude(verdict, standing, Reviews(self.repository, task, self.links), notes=notes)
        async with self.lease.transaction() as tx:
            # A merge group takes its verdict from the assessment's publication.
            await publications.update(tx, reviewed, conclusion=update.conclusion)

    async def _store_before_posting(
        self, job: CiJob, assessment: Assessment, conclusion: str, findings: Sequence[Finding]
    ) -> None:
        """Creates a job's check first, so that if the job is killed, its re-run posts the rest of the same review."""
        if text := earlier_jobs.check_text(job, assessment, findings, is_posted=False):
            verdict = rendering.check_verdict(self.task, assessment, conclusion, self.links, findings)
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

    async def _conclude(
        self,
        verdict: rendering.Verdict,
        assessment: Assessment,
        reviews: Reviews,
        *,
        notes: Sequence[str],
        text: str = "",
    ) -> None:
        # An advisory reviewer's conclusion is the same whatever it found, so the score decides.
        is_clean = verdict.conclusion in PASSING_CONCLUSIONS and assessment.score >= self.task.policy.passing_score
        requests = dismissal.Dismissal(self.lease, self.authorization.connection, self.writer, reviews)
        if is_clean and not await requests.dismiss_all():
            notes = [dismissal.REFUSED, *notes]
        verdict = replace(verdict, summary="\n\n".join([*filter(None, notes), verdict.summary]))
        await self.writer.upsert(Check(self.repository, self.task, self.links, verdict, Rank.VERDICT, text=text))


async def _redacted_assessment(publication: Publication) -> Assessment:
    """Redacts a stored assessment again, in case an older release that knew fewer kinds of secret stored it."""
    assessment: Assessment = (await asyncio.to_thread(redacted_request, publication.request)).assessment
    return assessment

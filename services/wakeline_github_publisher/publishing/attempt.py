"""Makes one attempt to publish a publication to GitHub, resuming after the writes of earlier attempts."""

import asyncio
from dataclasses import dataclass
from typing import Any

from wakeline._scores import without_findings
from wakeline.publisher.v1 import service_pb2
from wakeline.publisher.v1.assessment_pb2 import Assessment
from wakeline.type.v1 import receipt_pb2
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher.entities.github_write import Rank
from wakeline_github_publisher.entities.publication import Publication
from wakeline_github_publisher.entities.task import Task, Tool
from wakeline_github_publisher.errors import Superseded
from wakeline_github_publisher.github.repository_client import Repository
from wakeline_github_publisher.publishing import rendering
from wakeline_github_publisher.publishing.assessment_rules import rejected_keys
from wakeline_github_publisher.publishing.cleanup import Cleanup
from wakeline_github_publisher.publishing.github_objects import Check, Comment, Review, Reviews
from wakeline_github_publisher.publishing.idempotent_writer import IdempotentWriter
from wakeline_github_publisher.publishing.inline_findings import InlineFindings
from wakeline_github_publisher.publishing.merge_group_check import MergeGroupCheck
from wakeline_github_publisher.publishing.redaction import redacted_request
from wakeline_github_publisher.publishing.verdict_writer import VerdictWriter
from wakeline_github_publisher.store import review_history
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
            case receipt_pb2.PUBLICATION_KIND_ASSESSMENT | receipt_pb2.PUBLICATION_KIND_CHECK_UPDATE:
                await VerdictWriter(
                    self.lease,
                    self.publication,
                    self.authorization,
                    self.task,
                    self.repository,
                    self.writer,
                    self.links,
                ).run()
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
            if request.decision != service_pb2.DECISION_APPROVE:
                await self._require_standing_objection()
            await InlineFindings(self.lease, self.writer, reviews).discard_pending()
            await self.writer.create_once(review)

    async def _require_standing_objection(self) -> None:
        """Stops a request for changes if the run's review passes once its rejected findings are left out."""
        async with self.lease.transaction() as tx:
            reviewed = await review_history.assessment_of(tx, self.publication)
        assessment = reviewed.request.assessment if reviewed else Assessment()
        rejected = rejected_keys(assessment, reviewed.withheld if reviewed else b"")
        if rejected and without_findings(assessment, rejected).score >= self.task.policy.passing_score:
            raise Superseded("Maintainers have rejected the findings that it requests changes for.")

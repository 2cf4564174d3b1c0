"""One attempt at a publication. It goes on from whatever earlier attempts achieved."""

import asyncio
from dataclasses import dataclass
from typing import Any

from wakeline.publisher.v1 import service_pb2
from wakeline.publisher.v1.assessment_pb2 import Assessment
from wakeline.type.v1 import receipt_pb2
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher.entities import write
from wakeline_github_publisher.entities.publication import Publication
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.entities.tool import Tool
from wakeline_github_publisher.entities.write import Rank
from wakeline_github_publisher.errors import Superseded
from wakeline_github_publisher.github import pull_requests
from wakeline_github_publisher.github.repository import Repository
from wakeline_github_publisher.publishing import rendering
from wakeline_github_publisher.publishing.assessment import to_publish, withheld
from wakeline_github_publisher.publishing.cleanup import Tidying
from wakeline_github_publisher.publishing.comments_and_checks import Check, Comment
from wakeline_github_publisher.publishing.idempotent_writer import Ledger
from wakeline_github_publisher.publishing.inline_findings import Findings
from wakeline_github_publisher.publishing.redaction import redacted_request
from wakeline_github_publisher.publishing.reviews import Review, Reviews
from wakeline_github_publisher.store.records import publications
from wakeline_github_publisher.tasks.authorization import Authority


@dataclass(frozen=True, slots=True)
class Attempt:
    lease: Lease
    publication: Publication
    # As it stood when the attempt began. The ledger's guard asks again before each write.
    standing: Authority
    task: Task
    repository: Repository
    ledger: Ledger
    links: rendering.Links

    async def run(self) -> None:
        tidying = Tidying(self.lease, self.task, self.repository, self.ledger, self.links)
        match self.publication.kind:
            case receipt_pb2.PUBLICATION_KIND_CHECK_START:
                await self.ledger.once(Check(self.repository, self.task, self.links))
            case receipt_pb2.PUBLICATION_KIND_ASSESSMENT:
                await self._assessment((await self._request()).assessment)
            case receipt_pb2.PUBLICATION_KIND_COMMENT:
                await self._comment(await self._request())
            case receipt_pb2.PUBLICATION_KIND_FORMAL_REVIEW:
                await self._formal_review(await self._request())
            case receipt_pb2.PUBLICATION_KIND_REACTION:
                await tidying.react()
            case receipt_pb2.PUBLICATION_KIND_CLEANUP:
                await tidying.clean_up(self.publication.conclusion)
            case receipt_pb2.PUBLICATION_KIND_SWEEP:
                await tidying.sweep()

    async def _request(self) -> Any:
        """Redacted again, because it may have been stored by a release that knew fewer kinds of secret."""
        return await asyncio.to_thread(redacted_request, self.publication.request)

    async def _assessment(self, assessment: Assessment) -> None:
        # The review goes first, because the summary takes in the findings that could not go inline.
        # The check goes last, because people take it to mean that the rest is there.
        task, policy, ignored = self.task, self.standing.policy, self.standing.ignored
        # What the snapshot ignores was refused at submission. Only a newer glob can match a rename's old name.
        has_new_globs = list(policy.ignored_paths) != list(task.policy.ignored_paths)
        hidden = (
            ignored.names(await pull_requests.changed_files(self.repository, task.number)) if has_new_globs else set()
        )
        kept_back = withheld(assessment, policy, ignored, hidden)
        if kept_back != self.publication.withheld:
            async with self.lease.transaction() as tx:
                await publications.update(tx, self.publication, withheld=kept_back)
        findings = Findings(self.lease, self.ledger, Reviews(self.repository, task, self.links))
        earlier = await findings.earlier_threads()
        placed = await findings.place(to_publish(assessment, kept_back), earlier, inline=policy.publish_inline)

        if policy.publish_summary:
            summary = rendering.summary(task, assessment, placed, self.links)
            await self.ledger.put(Comment(self.repository, task, write.SUMMARY, summary, Rank.VERDICT))
        elif self.ledger[write.SUMMARY].object and self.ledger[write.SUMMARY].rank < Rank.ANSWER:
            pointer = rendering.pointer_to_check(task, self.links)
            await self.ledger.put(Comment(self.repository, task, write.SUMMARY, pointer, Rank.VERDICT))

        if assessment.complete and policy.publish_inline:
            reported = {task.finding_marker(finding.key) for finding in assessment.findings}
            fixed = [each for marker, each in earlier.items() if marker not in reported and not ignored.path(each.path)]
            await findings.close(fixed, may_resolve=self.standing.connection.permissions.get("contents") == "write")

        homeless = () if policy.publish_summary else placed.others
        verdict = rendering.assessed(task, assessment, self.publication.conclusion, self.links, homeless)
        await self.ledger.put(Check(self.repository, task, self.links, verdict, Rank.VERDICT))

    async def _comment(self, request: service_pb2.CommentRequest | service_pb2.UpdateCommentRequest) -> None:
        rank = Rank.ANSWER if request.phase == service_pb2.PHASE_FINAL else Rank.PROGRESS
        publication = self.publication
        comment = Comment(
            self.repository, self.task, publication.slot, rendering.prose(request.body), rank, publication.thread_id
        )
        # An update must not post what the comment itself was never allowed to.
        written = await self.ledger.put(comment, create=publication.tool == Tool.COMMENT)
        if written.object is None:
            raise Superseded("The comment that it updates was not posted.")
        if written.rank > rank:
            raise Superseded("The comment already has a more final text.")

    async def _formal_review(self, request: service_pb2.SubmitFormalReviewRequest) -> None:
        reviews = Reviews(self.repository, self.task, self.links)
        event = "APPROVE" if request.decision == service_pb2.DECISION_APPROVE else "REQUEST_CHANGES"
        review = Review(reviews, self.publication.slot, rendering.prose(request.body), event)
        if not (await self.ledger.look(review)).object:
            await Findings(self.lease, self.ledger, reviews).discard_pending()
            await self.ledger.once(review)

"""One attempt at a publication. It goes on from whatever earlier attempts achieved."""

from dataclasses import dataclass, replace

from wakeline.publisher.v1.assessment_pb2 import Assessment, Finding
from wakeline.type.v1 import receipt_pb2
from wakeline_github_publisher.domain import bodies
from wakeline_github_publisher.domain.assessment import MAX_INLINE_FINDINGS, to_publish
from wakeline_github_publisher.domain.connection import Connection
from wakeline_github_publisher.domain.errors import StaleHead
from wakeline_github_publisher.domain.publication import Publication, Write
from wakeline_github_publisher.domain.task import Task
from wakeline_github_publisher.github import reads
from wakeline_github_publisher.github.errors import AccessWithdrawn
from wakeline_github_publisher.github.objects import Check, Review, Summary
from wakeline_github_publisher.github.repository import Repository
from wakeline_github_publisher.usecases.once import Ledger, Rejected


@dataclass(frozen=True, slots=True)
class Attempt:
    publication: Publication
    task: Task
    connection: Connection
    repository: Repository
    ledger: Ledger

    async def run(self) -> None:
        if self.publication.kind == receipt_pb2.PUBLICATION_KIND_CHECK_CLOSE:
            await self._close_check()
            return
        await self._check_authority()
        if self.publication.assessment is None:
            await self.ledger.once(Check(self.repository, self.task))
        else:
            await self._publish(self.publication.assessment)

    async def _check_authority(self) -> None:
        reviewers = {reviewer.name for reviewer in self.connection.settings.reviewers}
        if not self.connection.covers(self.task.repository_id) or self.task.reviewer not in reviewers:
            raise AccessWithdrawn("The connection no longer has this repository or this reviewer.")
        if (await reads.pull(self.repository, self.task.number)).head_sha != self.task.head_sha:
            raise StaleHead

    async def _publish(self, assessment: Assessment) -> None:
        # The review goes first, because the summary takes in the findings that could not go inline.
        # The check goes last, because people take it to mean that the rest is there.
        findings = to_publish(assessment, self.task.policy)
        inline = await self._publish_inline(findings[:MAX_INLINE_FINDINGS])
        body = bodies.summary_comment(self.task, assessment, inline, findings[inline:])
        await self.ledger.once(Summary(self.repository, self.task, body))
        check = Check(self.repository, self.task, bodies.assessed(self.task, assessment, self.publication.conclusion))
        await self._complete(check, await self.ledger.once(check))

    async def _publish_inline(self, findings: list[Finding]) -> int:
        if not findings:
            return 0
        review = Review(self.repository, self.task, findings)
        try:
            write = await self.ledger.once(review)
        except Rejected:
            return 0
        if write.object and len(write.published.objects) == 1:
            await self.ledger.save(write.found(write.object, *await review.inline_findings(write.object)))
        return len(findings)

    async def _close_check(self) -> None:
        check = Check(self.repository, self.task, bodies.not_assessed(self.task, self.publication.conclusion))
        # A commit that was replaced needs no check of its own, only not to be left with one that spins.
        replaced = self.task.reason == "stale_head"
        await self._complete(check, await (self.ledger.look(check) if replaced else self.ledger.once(check)))

    async def _complete(self, check: Check, write: Write) -> None:
        # One that is complete already was published before a backup was restored, and stands.
        if write.object and not write.completed:
            await check.complete(write.object)
            await self.ledger.save(replace(write, completed=True))

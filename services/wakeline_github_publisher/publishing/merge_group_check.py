"""Gives a merge group's commit the reviewer's check, from the reviews of the pull requests in the group."""

import json
from dataclasses import asdict, dataclass, replace

from wakeline.publisher.v1 import policy_pb2
from wakeline_chassis.work.lease import Lease
from wakeline_github_publisher.entities import github_write
from wakeline_github_publisher.entities.connection import Connection
from wakeline_github_publisher.entities.github_write import Rank
from wakeline_github_publisher.entities.publication import Publication
from wakeline_github_publisher.entities.reported_state import SUSPECTED_LAG
from wakeline_github_publisher.entities.task import GROUP_DESTROYED, UNFINISHED_STATUSES, Task, pull_request_subject
from wakeline_github_publisher.github import merge_queue, pull_requests
from wakeline_github_publisher.github.errors import AccessWithdrawn, GitHubRefused
from wakeline_github_publisher.github.merge_queue import QueuedPull
from wakeline_github_publisher.github.repository_client import Repository
from wakeline_github_publisher.publishing import merge_group_rules as rules
from wakeline_github_publisher.publishing.github_objects import Check
from wakeline_github_publisher.publishing.idempotent_writer import IdempotentWriter
from wakeline_github_publisher.publishing.rendering import Links, Verdict
from wakeline_github_publisher.publishing.retry_policy import AwaitingReviews, GroupDestroyed
from wakeline_github_publisher.store import account_links, review_history
from wakeline_github_publisher.store.queries import deliveries, publications
from wakeline_github_publisher.tasks.admission import TaskCandidate, TaskTrigger


@dataclass(frozen=True, slots=True)
class MergeGroupCheck:
    lease: Lease
    connection: Connection
    task: Task
    repository: Repository
    writer: IdempotentWriter
    links: Links

    async def publish(self, publication: Publication) -> None:
        # The verdict is stored before it is sent. The queue may merge the group at once, and a retry must not differ.
        if publication.conclusion:
            verdict = Verdict(**json.loads(publication.arguments))
        else:
            verdict = await self._decide()
            async with self.lease.transaction() as tx:
                stored = json.dumps(asdict(verdict)).encode()
                await publications.update(tx, publication, conclusion=verdict.conclusion, arguments=stored)
        verdict = replace(verdict, summary=f"{verdict.summary}\n\n{self.links.footer(self.task)}")
        await self.writer.upsert(Check(self.repository, self.task, self.links, verdict, Rank.VERDICT))

    async def _decide(self) -> Verdict:
        task = self.task
        if task.reason == GROUP_DESTROYED:
            raise GroupDestroyed
        try:
            queued = await merge_queue.group_members(self.repository, task.base_ref, task.head_sha)
        except (AccessWithdrawn, GitHubRefused):
            return rules.QUEUE_UNREADABLE
        if not queued:
            if github_write.CHECK in self.writer.by_slot or self.writer.began - task.create_time > SUSPECTED_LAG:
                raise GroupDestroyed
            raise AwaitingReviews("GitHub does not list the group in its merge queue yet.")
        members = [rules.Member(*pull, await self._state(pull)) for pull in queued]
        if verdict := rules.verdict(members):
            return verdict
        await self.writer.create_once(Check(self.repository, task, self.links))
        running = ", ".join(f"#{member.number}" for member in members if member.state == rules.RUNNING)
        raise AwaitingReviews(f"The group waits for the review of {running}.")

    async def _state(self, queued: QueuedPull) -> str:
        task = self.task
        reviewing = review_history.Reviewing(task.connection_id, task.reviewer, task.repository_id, queued.number)
        subject = pull_request_subject(task.connection_id, task.repository_id, queued.number)
        # The reads go in the order in which a review advances, so that none slips between two of them.
        async with self.lease.transaction() as tx:
            may_start = await deliveries.pending_ids(tx, subject)
            of_head = await review_history.tasks_of_head(tx, reviewing, queued.head_sha)
            verdict = await review_history.latest_verdict(tx, reviewing, queued.head_sha)
        if any(each.expects_review and each.status in UNFINISHED_STATUSES for each in of_head):
            return rules.RUNNING
        if verdict and verdict.base_ref in ("", task.base_ref):
            return verdict.conclusion
        if may_start:
            return rules.RUNNING
        return rules.EXCLUDED if not verdict and await self._is_excluded(queued.number) else rules.MISSING

    async def _is_excluded(self, number: int) -> bool:
        """Returns whether the policy leaves a pull request without an automatic review."""
        task, reviewer = self.task, self.connection.reviewer(self.task.reviewer)
        pull = await pull_requests.pull(self.repository, number)
        if reviewer is None or pull.author.login == self.connection.app_login:
            return True
        async with self.lease.transaction() as tx:
            user = await account_links.user(tx, task.connection_id, pull.author.account_id)
        permission = await pull_requests.permission(self.repository, pull.author)
        triggers = (
            TaskTrigger(task.repository_id, task.repository, number, kind)
            for kind in (policy_pb2.TRIGGER_OPENED, policy_pb2.TRIGGER_SYNCHRONIZE)
        )
        candidates = (TaskCandidate(self.connection, trigger, pull, pull.author, user) for trigger in triggers)
        return any(candidate.refusal(reviewer, permission) for candidate in candidates)

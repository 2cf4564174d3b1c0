"""Reads from GitHub what maintainers have done in the threads of a pull request's findings, and records it."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain, zip_longest

from wakeline_chassis.database.transaction import Transaction
from wakeline_github_publisher.entities.pull_request import Person
from wakeline_github_publisher.entities.review_thread import Discussion, ReviewThread
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.errors import FileTooLarge
from wakeline_github_publisher.github import pull_requests, review_threads
from wakeline_github_publisher.github.errors import GitHubRefused, GitHubUnavailable, ListTooLong, RateLimited
from wakeline_github_publisher.github.repository_client import Repository
from wakeline_github_publisher.outcomes import polling, records
from wakeline_github_publisher.outcomes.rejections import Rejections
from wakeline_github_publisher.store import threads

Transactions = Callable[[], AbstractAsyncContextManager[Transaction]]

# The errors of a read that may pass, and those that would come again.
TEMPORARY_ERRORS = (GitHubUnavailable, RateLimited)
LASTING_ERRORS = (GitHubRefused, ListTooLong, FileTooLarge)


@dataclass
class DiscussionReader:
    transaction: Transactions
    repository: Repository
    task: Task
    # How many requests it has sent to GitHub.
    requests: int = 0
    # When its latest read began.
    read_time: datetime | None = None

    async def read(self) -> Discussion:
        """Returns the App's threads, with only the thumbs and resolutions of people who have write access."""
        async with self.transaction() as tx:
            self.read_time = began = tx.now
        found = await review_threads.discussion(self.repository, self.task.number, self.count_request)
        # Whoever resolves a thread that a review has closed is only tidying up.
        closed = await self._closed_by_reviews([thread.comment_id for thread in found.threads if thread.resolved_by])
        listed = [replace(each, resolved_by=None) if each.comment_id in closed else each for each in found.threads]
        may_write = await self._check_access(listed)
        discussion = replace(found, threads=[_of_maintainers(thread, may_write) for thread in listed])
        async with self.transaction() as tx:
            await records.record_discussion(tx, self.task.subject, discussion, began)
        return discussion

    async def rejections(self) -> Rejections:
        return Rejections(self.task, await self.read(), self.repository.installation.is_job)

    async def rejections_if_readable(self) -> Rejections | None:
        with suppress(*TEMPORARY_ERRORS, *LASTING_ERRORS):
            return await self.rejections()
        return None

    def count_request(self) -> None:
        self.requests += 1

    async def _closed_by_reviews(self, comment_ids: list[int]) -> set[int]:
        if not comment_ids:
            return set()
        if self.repository.installation.is_job:
            return await review_threads.closed_by_jobs(self.repository, self.task.number)
        async with self.transaction() as tx:
            return await threads.resolved(tx, self.task, comment_ids)

    async def _check_access(self, listed: list[ReviewThread]) -> dict[Person, bool]:
        # Only an author or a maintainer can resolve a thread, so they come before any crowd of passers-by. The lists of
        # thumbs then take turns, so that a crowd in one does not use up the checks of the others.
        resolvers = [thread.resolved_by for thread in listed]
        thumbs = zip_longest(*(each.thumbs_down for each in listed), *(each.thumbs_up for each in listed))
        people = list(dict.fromkeys(filter(None, chain(resolvers, *thumbs))))
        return {person: await self._may_write(person) for person in people[: polling.MAX_PEOPLE]}

    async def _may_write(self, person: Person) -> bool:
        permission = pull_requests.recent_permission(self.repository, person)
        if permission is None:
            self.count_request()
            permission = await pull_requests.permission(self.repository, person)
        return permission in ("admin", "write")


def _of_maintainers(thread: ReviewThread, may_write: Mapping[Person, bool]) -> ReviewThread:
    def among(people: Iterable[Person]) -> list[Person]:
        return [person for person in people if may_write.get(person)]

    return replace(
        thread,
        resolved_by=thread.resolved_by if thread.resolved_by and may_write.get(thread.resolved_by) else None,
        thumbs_up=among(thread.thumbs_up),
        thumbs_down=among(thread.thumbs_down),
        can_silence=thread.can_silence and all(person in may_write for person in thread.thumbs_up),
    )
